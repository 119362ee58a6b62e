"""Whether the answers can adapt a model, and what weakens them."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from scipy.special import bdtr, bdtrc

from rankshift.analysis.facts import Caveat
from rankshift.errors import InputError, option
from rankshift.report.words import count, metric_name
from rankshift.stats.tallies import Ints, Mask
from rankshift.stats.yes_no import YES_NO_FORMULAS
from rankshift.tools.adapt import caveats
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import Site
from rankshift.tools.choose.analysis import check_metric

MIN_ANSWERS, MIN_GROUPS = 20, 3
BY_CHANCE = 0.001  # that a random sample is called unlike its site


def check_question(site: Site, options: AdaptOptions) -> None:
    for metric in dict.fromkeys([*options.asked_metrics, *["auroc"] * bool(options.sensitivity)]):
        # Bare labels have no order, but their decisions have a sensitivity.
        if metric not in YES_NO_FORMULAS or YES_NO_FORMULAS[metric].of_scores:
            check_metric(site.pool, metric)
    if site.classes.positive and len(site.classes.read) > 2 and site.pool.view.grades:
        raise InputError(
            f"{metric_name('quadratic_kappa')} is for all grades, and this is a yes-or-no question"
            f"\n  Leave out {option('--positive')} and {option('--negative')}, or that metric."
        )


def check_answers(site: Site) -> None:
    answers, more = site.answers, f"`choose` with {option('--ask')} picks frames to label."
    if len(answers.rows) < MIN_ANSWERS:
        raise InputError(
            f"{count(len(answers.rows), 'answer')} with a class can't adapt a model and show the "
            f"gain\n  It takes {MIN_ANSWERS}, and about 100 do well. {more}"
        )
    if len(seen := np.unique(answers.labels)) < 2:
        raise InputError(
            f"all {len(answers.rows):,} answers are {site.classes.names[seen[0]]}, so nothing "
            f"shows how to tell the classes apart\n  Label more, until others occur. {more}"
        )
    if (groups := site.answered_groups) < MIN_GROUPS:
        unit = site.group if site.pool.has_groups else "distinct image"
        raise InputError(
            f"all answers come from {count(groups, unit)}, so no gain can be shown on "
            f"others\n  Label frames of at least {MIN_GROUPS}, and better of 20 or more."
        )


def answer_caveats(site: Site, votes: Ints, likely: Mask, is_sample: bool) -> Iterator[Caveat]:
    """`votes` (items,) are the models' joint calls, and `likely` the classes that the site seems
    to have. `is_sample`: the answers are taken for a random one."""
    answers, names = site.answers, site.classes.names
    unseen = likely[: len(names)] & (np.bincount(answers.labels, None, len(names)) == 0)
    if unseen.any():
        yield caveats.NoExample(list(compress(names, unseen)))
    if is_sample and len(rows := site.labelled.rows) < site.pool.size:
        shares = np.bincount(votes, None, len(names)) / len(votes)
        counts = np.bincount(votes[rows], None, len(names))
        tails = np.minimum(bdtr(counts, len(rows), shares), bdtrc(counts - 1, len(rows), shares))
        if tails[odd := tails.argmin()] < BY_CHANCE / (2 * len(names)):
            yield caveats.UnlikeTheSite(names[odd], counts[odd] / len(rows), shares[odd])
        else:
            yield caveats.TakenAsRandom()
