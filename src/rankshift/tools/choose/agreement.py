"""Ranks models by their agreement with the vote, and finds how stable that ranking is."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from rankshift.stats.ranks import winners
from rankshift.stats.survey import group_totals
from rankshift.stats.tallies import Floats
from rankshift.stats.vote import sharpen
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.scoring import SoftLabels, projection, score, score_and_gradient
from rankshift.tools.choose.vote import Vote

DRAWS = 2000
TIE_DIGITS = 12


def ranks_of(values: Floats) -> Floats:
    """Along the last axis: 1 is best, ties share the mean rank, and NaN has none."""
    return rankdata(-np.round(values, TIE_DIGITS), axis=-1, nan_policy="omit")


def vote_labels(pool: Pool, mean: Floats, metric: str) -> SoftLabels:
    """The vote as labels. It is taken on the metric's own classes, such as yes and no."""
    return SoftLabels(sharpen(mean @ projection(pool, metric)))


def rank_by_agreement(pool: Pool, vote: Vote, metric: str, seed: int) -> pd.DataFrame:
    """The columns of `Choice.stability`, with a row per model in the pool's order."""
    labels = vote_labels(pool, vote.mean, metric)
    agreement = np.empty(len(pool.models))
    totals = np.empty((len(pool.models), pool.groups.max() + 1), np.float32)
    for index, model in enumerate(pool.models):
        (agreement[index],), gradient = score_and_gradient(pool, model, metric, [labels])
        totals[index] = group_totals(np.einsum("ic,ic->i", gradient, labels.values), pool.groups)
    noise = np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(agreement)), totals @ totals.T, DRAWS, check_valid="ignore", method="eigh"
    )
    # Exact copies must stay tied in every draw.
    first_alike = np.argmax(np.isclose(agreement[:, None], agreement, 0, 1e-12), axis=1)
    over_groups = (agreement + noise)[:, first_alike]
    columns = {"model": pool.models, "agreement": agreement, "rank": ranks_of(agreement)}
    columns |= _spread("groups", over_groups, 0.025)
    columns |= _spread("pools", agreement + _without_each_family(pool, vote, metric), 0)
    return pd.DataFrame(columns)


def _without_each_family(pool: Pool, vote: Vote, metric: str) -> Floats:
    """How each agreement changes as each family loses its vote: shape (families, models)."""
    few, voters = pool.at(vote.sample), vote.voters
    weights = [voters.weights, *map(voters.without, voters.families)]
    labels = [vote_labels(pool, np.tensordot(w, vote.sampled, 1), metric) for w in weights]
    values = np.column_stack([score(few, model, metric, labels) for model in pool.models])
    return values[1:] - values[0]


def _spread(name: str, draws: Floats, tail: float) -> dict[str, Floats]:
    """From `draws` (draws, models): the share that each model wins, and the range of its ranks."""
    draws = np.nan_to_num(draws.round(TIE_DIGITS), nan=-np.inf)
    low, high = np.quantile(ranks_of(draws), [tail, 1 - tail], axis=0, method="nearest")
    first = winners(draws).mean(axis=0)
    return {f"first_{name}": first, f"rank_low_{name}": low, f"rank_high_{name}": high}
