"""Ranks, winners and regret. Models are on the last axis, and higher scores are better."""

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.intervals import TIED
from rankshift.stats.tallies import Floats, Ints


def rank_span(scores: Floats) -> tuple[Ints, Ints]:
    """The first and last place that each model shares with those tied with it. NaN comes last."""
    scores = np.nan_to_num(scores, nan=-2.0)
    first, last = np.ones_like(scores, dtype=np.int32), np.zeros_like(scores, dtype=np.int32)
    above, below = scores + TIED, scores - TIED
    for model in range(scores.shape[-1]):
        first += scores[..., model, None] > above
        last += scores[..., model, None] >= below
    return first, last


def ranks(scores: Floats) -> Floats:
    """Rank 1 is best, and tied models share the mean rank."""
    first, last = rank_span(scores)
    return (first + last) / 2


def rank_shares(draws: Floats) -> Floats:
    """The share of `draws` (draws, models) in which a model takes a rank: (models, ranks)."""
    count, models = draws.shape
    first, last = rank_span(draws)
    share = 1 / (last - first + 1)
    return (
        np.stack(
            [
                (share * ((first <= rank) & (rank <= last))).sum(axis=0)
                for rank in range(1, models + 1)
            ],
            axis=1,
        )
        / count
    )


def winners(scores: Floats) -> NDArray[np.bool_]:
    """Where no model has a score, all are tied."""
    scores = np.nan_to_num(scores, nan=-2.0)
    return scores >= scores.max(axis=-1, keepdims=True) - TIED


def choice(scores: Floats) -> Floats:
    """Each model's part in the choice: tied winners count equally."""
    won = winners(scores)
    return won / won.sum(axis=-1, keepdims=True)


def shortfall(scores: Floats) -> Floats:
    """The regret of choosing each model: the best score minus its own."""
    behind = scores.max(axis=-1, keepdims=True) - scores
    return np.where(behind <= TIED, 0, behind)


def regret(selection: Floats, evaluation: Floats) -> Floats:
    """What choosing by one set of scores costs on another, for each draw."""
    return (choice(selection) * shortfall(evaluation)).sum(axis=-1)


def mean_score(scores: Floats) -> Floats:
    """Like the next two, this turns scores (targets, ..., models) into one merit per model."""
    return scores.mean(axis=0)


def mean_rank(scores: Floats) -> Floats:
    return -ranks(scores).mean(axis=0)


def worst_regret(scores: Floats) -> Floats:
    return -shortfall(scores).max(axis=0)


RULES = {"mean_score": mean_score, "mean_rank": mean_rank, "worst_regret": worst_regret}
