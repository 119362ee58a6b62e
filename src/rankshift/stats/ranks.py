"""Ranks, winners and regret. Models are on the last axis, and higher scores are better."""

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.intervals import TIED
from rankshift.stats.tallies import Floats, Ints


def rank_span(scores: Floats) -> tuple[Ints, Ints]:
    """The first and last rank of each model's tie, each shaped like `scores`. NaN comes last."""
    scores = np.nan_to_num(scores, nan=-2.0)
    first, last = np.ones_like(scores, dtype=np.int32), np.zeros_like(scores, dtype=np.int32)
    above, below = scores + TIED, scores - TIED
    for model in range(scores.shape[-1]):
        first += scores[..., model, None] > above
        last += scores[..., model, None] >= below
    return first, last


def ranks(scores: Floats) -> Floats:
    """Ranks of `scores` (..., models). Rank 1 is best, and tied models share the mean rank."""
    first, last = rank_span(scores)
    return (first + last) / 2


def rank_shares(draws: Floats) -> Floats:
    """The share of `draws` (draws, models) in which a model takes a rank: (models, ranks)."""
    count, models = draws.shape
    first, last = rank_span(draws)
    share = 1 / (last - first + 1)
    holds = ((first <= rank) & (rank <= last) for rank in range(1, models + 1))
    return np.stack([(share * mask).sum(axis=0) for mask in holds], axis=1) / count


def winners(scores: Floats) -> NDArray[np.bool_]:
    """A mask of the best models in `scores` (..., models). Where all are NaN, all are tied."""
    scores = np.nan_to_num(scores, nan=-2.0)
    return scores >= scores.max(axis=-1, keepdims=True) - TIED


def winner_shares(scores: Floats) -> Floats:
    """Shape (..., models): 1 / k for each of the k tied winners, and 0 for other models."""
    won = winners(scores)
    return won / won.sum(axis=-1, keepdims=True)


def gap_to_best(scores: Floats) -> Floats:
    """The regret of choosing each model: the best score minus that model's. Shape (..., models)."""
    behind = scores.max(axis=-1, keepdims=True) - scores
    return np.where(behind <= TIED, 0, behind)


def regret(selection: Floats, evaluation: Floats) -> Floats:
    """What choosing by `selection` costs on `evaluation`. Both are (..., models); returns (...)."""
    return (winner_shares(selection) * gap_to_best(evaluation)).sum(axis=-1)


def mean_score(scores: Floats) -> Floats:
    """A selection rule: from scores (targets, ..., models) to a criterion (..., models)."""
    return scores.mean(axis=0)


def mean_rank(scores: Floats) -> Floats:
    """A selection rule, like `mean_score`. Negated, so that higher is better."""
    return -ranks(scores).mean(axis=0)


def worst_regret(scores: Floats) -> Floats:
    """A selection rule, like `mean_score`. Negated, so that higher is better."""
    return -gap_to_best(scores).max(axis=0)


RULES = {"mean_score": mean_score, "mean_rank": mean_rank, "worst_regret": worst_regret}
