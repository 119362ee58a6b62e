"""Whether the answers can adapt a model, and what weakens them."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from scipy.special import bdtr, bdtrc

from rankshift.analysis.facts import Caveat
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD
from rankshift.errors import InputError, option
from rankshift.report.words import count, metric_name
from rankshift.stats.tallies import Floats, Mask
from rankshift.stats.yes_no import YES_NO_FORMULAS
from rankshift.tools.adapt import caveats
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import Site
from rankshift.tools.choose.analysis import check_metric

MIN_ANSWERS, MIN_GROUPS = 20, 3
BY_CHANCE = 0.001  # that a random sample is called unlike its site


def check_question(site: Site, options: AdaptOptions) -> None:
    of_findings = site.pool.of_findings
    of_order = ["mauroc" if of_findings else "auroc"] * bool(options.sensitivity)
    for metric in dict.fromkeys([*options.asked_metrics, *of_order]):
        # Bare labels have no order, but their decisions have a sensitivity.
        if of_findings or metric not in YES_NO_FORMULAS or YES_NO_FORMULAS[metric].of_scores:
            check_metric(site.pool, metric, leads=metric == options.metric)
    if site.classes.positive and len(site.classes.read) > 2 and site.pool.view.grades:
        raise InputError(
            f"{metric_name('quadratic_kappa')} is for all grades, and this is a yes-or-no question"
            f"\n  Leave out {option('--positive')} and {option('--negative')}, or that metric."
        )


def check_review(options: AdaptOptions) -> None:
    """For a review without a sample of labels."""
    for flag, given in (("--sensitivity", options.sensitivity), ("--home", options.home)):
        if given is not None:
            raise InputError(
                f"{option(flag)} takes labels of a random sample, and a review has only flagged "
                f"events, none of which was missed\n  Leave it out, or get labels from `choose` "
                f"with {option('--ask')}."
            )


def check_answers(site: Site) -> None:
    answers, more = site.answers, f"`choose` with {option('--ask')} picks frames to label."
    usable = "of findings" if site.pool.of_findings else "with a class"
    if len(answers.rows) < MIN_ANSWERS:
        raise InputError(
            f"{count(len(answers.rows), 'answer')} {usable} can't adapt a model and show the "
            f"gain\n  It takes {MIN_ANSWERS}, and about 100 do well. {more}"
        )
    if answers.are_alike:
        alike = "alike" if site.pool.of_findings else site.classes.names[answers.labels[0]]
        raise InputError(
            f"all {len(answers.rows):,} answers are {alike}, so nothing shows how to tell the "
            f"{site.pool.kind} apart\n  Label more, until others occur. {more}"
        )
    if (groups := site.answered_groups) < MIN_GROUPS:
        unit = site.group if site.pool.has_groups else "distinct image"
        raise InputError(
            f"all answers come from {count(groups, unit)}, so no gain can be shown on "
            f"others\n  Label frames of at least {MIN_GROUPS}, and better of 20 or more."
        )


def unseen_classes(site: Site, likely: Mask) -> Iterator[Caveat]:
    """`likely` are the classes that the site seems to have."""
    names = site.classes.names
    unseen = likely[: len(names)] & (np.bincount(site.answers.labels, None, len(names)) == 0)
    if unseen.any():
        yield caveats.NoExample(list(compress(names, unseen)))


def sample_caveats(site: Site, vote: Floats) -> Iterator[Caveat]:
    """For answers that are taken for a random sample. `vote` has shape (items, classes)."""
    names, rows = site.classes.names, site.labelled.rows
    if len(rows) == site.pool.size:
        return
    tops = vote.argmax(axis=1)[:, None] == np.arange(len(names))
    called = vote >= DEFAULT_THRESHOLD if site.pool.of_findings else tops
    shares, counts = called.mean(axis=0), called[rows].sum(axis=0)
    tails = np.minimum(bdtr(counts, len(rows), shares), bdtrc(counts - 1, len(rows), shares))
    if tails[odd := tails.argmin()] < BY_CHANCE / (2 * len(names)):
        yield caveats.UnlikeTheSite(names[odd], counts[odd] / len(rows), shares[odd])
    else:
        yield caveats.TakenAsRandom()
