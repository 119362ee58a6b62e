"""Whether any model on a target is shown to do better than a guess."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from rankshift.analysis.facts import Guessing
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats.intervals import TAIL

# The metrics that tell a model from a guess at any class balance, and a guess's score by each.
CHANCE = {"mcc": 0.0, "mauroc": 0.5, "auroc": 0.5}


def beats_guessing(
    ranking: Ranking, in_space: Sequence[Ranking], barred: Collection[str] = ()
) -> bool:
    """Whether some model surely does, allowing for their number. One class can't show it.

    The yes-or-no decisions of `barred` models don't count.
    """
    on_target = {other.metric: other for other in in_space if other.target == ranking.target}
    if (metric := _chance_metric(ranking)) is None:
        return _decides_better(on_target, barred)
    if metric not in on_target:
        return False
    estimates = on_target[metric].estimates
    low, _ = estimates.interval(tail=TAIL / len(estimates.value))
    return bool((low > CHANCE[metric]).any()) or estimates.groups < 2


def note_guessing(tables: TableBuilder, in_space: Sequence[Ranking], metric: str) -> None:
    """Warns of the targets on which no model is shown to beat guessing."""
    for ranking in in_space:
        if ranking.metric == metric and not beats_guessing(ranking, in_space):
            by = _chance_metric(ranking)
            tables.caveat(
                Guessing(ranking.view.name, by and ranking.name_of(by), target=ranking.target)
            )


def _chance_metric(ranking: Ranking) -> str | None:
    """None for yes-or-no decisions, which sensitivity and specificity judge together."""
    of_scores = ranking.view.formulas[ranking.metric].of_scores
    if ranking.view.is_yes_no:
        return "auroc" if of_scores else None
    return "mauroc" if of_scores else "mcc"


def _decides_better(on_target: Mapping[str, Ranking], barred: Collection[str]) -> bool:
    """Whether Youden's index is surely above 0, by the two intervals' lower ends combined."""
    if not {"sensitivity", "specificity"} <= on_target.keys():
        return False
    both = on_target["sensitivity"], on_target["specificity"]
    if min(ranking.estimates.groups for ranking in both) < 2:
        return True  # no interval, which the verdict says
    models = [m for m in shared_models(*(r.resampled for r in both)) if m not in barred]
    values = np.array([r.estimates.value[r.indices(models)] for r in both])
    lows = np.array([r.estimates.interval()[0][r.indices(models)] for r in both])
    widened = ndtri(TAIL / max(len(models), 1)) / ndtri(TAIL)
    return bool((values.sum(axis=0) - widened * np.hypot(*(values - lows)) > 1).any())
