"""What weakens a choice for an unlabelled target, a sentence each, with its kind."""

from collections.abc import Iterator, Mapping

import numpy as np

from rankshift.report.words import count, listing, metric_name
from rankshift.tools.choose.answers import CANT_TELL, OTHER
from rankshift.tools.choose.estimates import Estimates
from rankshift.tools.choose.imputation import Imputation
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.scoring import CHOICE_FORMULAS, is_yes_no
from rankshift.tools.choose.vote import MIN_FAMILIES, Vote

Caveat = tuple[str, str]


def vote_caveats(pool: Pool, vote: Vote) -> Iterator[Caveat]:
    voters, models = vote.voters, np.array(pool.models, object)
    if not vote.can_rank:
        yield (
            "few_models",
            f"There is no ranking without labels: it takes {MIN_FAMILIES} distinct models, and "
            f"there {'is only one' if len(voters.families) == 1 else 'are only two'}. Seeds, "
            "folds, near copies and ensembles don't count, and where two models disagree, nothing "
            "tells which is right.",
        )
    for family in voters.families:
        if len(copies := models[voters.family == family]) > 1:
            yield "voters", f"{listing(copies)} decide nearly alike, so they share one vote."
    if voters.is_average.any() and vote.can_rank:
        yield (
            "ensembles",
            f"Ensembles have no vote, but agreement flatters them, as they are made of the voters: "
            f"{listing(models[voters.is_average])}.",
        )


def answer_caveats(
    pool: Pool,
    request: Request,
    answers: Mapping[str, str],
    imputation: Imputation,
    estimates: Estimates,
) -> Iterator[Caveat]:
    given, asked = list(answers.values()), len(request.asked)
    blank, unsure = asked - len(given), given.count(CANT_TELL)
    if blank or unsure:
        numbers = {"unanswered": blank, '"can\'t tell"': unsure}
        kinds = [f"{number:,} {kind}" for kind, number in numbers.items() if number]
        yield (
            "unanswered",
            f"Of the {count(asked, 'item')} asked for, {blank + unsure:,} have no label "
            f"({listing(kinds)}). That may bias the result, if they differ from the others, as "
            "hard ones do.",
        )
    if other := given.count(OTHER):
        yield (
            "input",
            f"{count(other, 'answer')} lie outside the classes. Such items aren't scored.",
        )
    name = metric_name(estimates.metric)
    unseen = np.array(pool.classes, object)[
        (imputation.likely & ~imputation.seen)[: len(pool.classes)]
    ]
    if not np.isfinite(estimates.values).any():
        yield "unseen_classes", f"The answers have too few classes to give {name}."
    elif (
        len(unseen) and CHOICE_FORMULAS[estimates.metric].macro and not is_yes_no(estimates.metric)
    ):
        yield (
            "unseen_classes",
            f"The answers have no example of {listing(unseen, 8)}, so there {name} takes the "
            "models' word. The intervals also cover the case that this site has none.",
        )
    if not pool.has_groups:
        yield "no_groups", "No patients or videos are named, so the intervals may be too narrow."
