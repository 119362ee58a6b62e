"""What needs no labels: the models' vote, their ranking by agreement, and signs of shift."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from rankshift.analysis.signs import Calls, beside_home, mean_signs
from rankshift.stats.ranks import winners
from rankshift.stats.sampling import group_totals
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.vote import Voters, find_voters, majority, sharpen
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.scoring import (
    CHOICE_FORMULAS,
    SoftLabels,
    is_yes_no,
    projection,
    score,
    score_and_gradient,
)

SAMPLE_ENTRIES = 100_000  # items times classes, on which the models are compared with each other
MIN_FAMILIES = 3
DRAWS = 2000
TIE_DIGITS = 12
TOO_FEW = "(too few distinct models)"


@dataclass(frozen=True)
class Vote:
    voters: Voters
    mean: Floats  # (items, classes): the weighted mean of the models' probabilities
    sample: Ints  # items, all of them unless there are very many
    sampled: Floats  # (models, sample, classes): each model's probabilities

    @property
    def can_rank(self) -> bool:
        """Of two models that disagree, nothing tells which is right."""
        return len(self.voters.families) >= MIN_FAMILIES

    @cached_property
    def top_class(self) -> Ints:
        return self.mean.argmax(axis=1)


def take_vote(pool: Pool) -> Vote:
    size = min(pool.size, max(SAMPLE_ENTRIES // len(pool.classes), 1000))
    sample = np.sort(np.random.default_rng(0).permutation(pool.size)[:size])
    few = pool.at(sample)
    sampled = np.stack([few.probabilities(model) for model in pool.models])
    is_ensemble = np.array([model in pool.ensembles for model in pool.models])
    voters = find_voters(sampled, is_ensemble & ~is_ensemble.all())
    mean = np.zeros((pool.size, len(pool.classes)))
    for model, weight in zip(pool.models, voters.weights, strict=True):
        if weight:
            mean += weight * pool.probabilities(model)
    return Vote(voters, mean, sample, sampled)


def ranks_of(values: Floats) -> Floats:
    """Along the last axis: 1 is best, ties share the mean rank, and NaN has none."""
    return rankdata(-np.round(values, TIE_DIGITS), axis=-1, nan_policy="omit")


def is_by_majority(metric: str) -> bool:
    """A metric of scores takes the mean probabilities: a rare class may win no majority at all."""
    return not CHOICE_FORMULAS[metric].of_scores


def vote_shares(voters: Voters, metric: str) -> Floats:
    return voters.votes if is_by_majority(metric) else voters.weights


def vote_labels(pool: Pool, vote: Vote, metric: str) -> SoftLabels:
    """The vote as labels. It is taken on the metric's own classes, such as yes and no."""
    if not is_by_majority(metric):
        return _as_labels(vote.mean @ projection(pool, metric), metric)
    voting = zip(pool.models, vote.voters.votes, strict=True)
    ballots = (share * _ballot(pool, model, metric) for model, share in voting if share)
    return _as_labels(np.asarray(sum(ballots)), metric)


def _ballot(pool: Pool, model: str, metric: str) -> Floats:
    """A model's say on each item: shape (items, the metric's classes)."""
    sides = projection(pool, metric)
    if not is_by_majority(metric):
        return pool.probabilities(model) @ sides
    # The last row is for a label outside the classes.
    marks = np.eye(sides.shape[1] + 1, sides.shape[1])
    return np.mean([marks[cell.decisions(is_yes_no(metric))] for cell in pool.cells(model)], axis=0)


def _as_labels(votes: Floats, metric: str) -> SoftLabels:
    return SoftLabels(majority(votes) if is_by_majority(metric) else sharpen(votes))


def rank_by_agreement(pool: Pool, vote: Vote, metric: str, seed: int) -> pd.DataFrame:
    """The columns of `Choice.stability`, with a row per model in the pool's order."""
    labels = vote_labels(pool, vote, metric)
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
    ballots = np.stack([_ballot(few, model, metric) for model in pool.models])
    every = vote_shares(voters, metric)
    shares = [every, *(voters.without(family, every) for family in voters.families)]
    labels = [_as_labels(np.tensordot(some, ballots, 1), metric) for some in shares]
    values = np.column_stack([score(few, model, metric, labels) for model in pool.models])
    return values[1:] - values[0]


def _spread(name: str, draws: Floats, tail: float) -> dict[str, Floats]:
    """From `draws` (draws, models): the share that each model wins, and the range of its ranks."""
    draws = np.nan_to_num(draws.round(TIE_DIGITS), nan=-np.inf)
    low, high = np.quantile(ranks_of(draws), [tail, 1 - tail], axis=0, method="nearest")
    first = winners(draws).mean(axis=0)
    return {f"first_{name}": first, f"rank_low_{name}": low, f"rank_high_{name}": high}


def track_record(
    pools: Iterable[Pool], scores: pd.DataFrame, metric: str, home: str | None
) -> pd.DataFrame:
    """`scores` has each model's true score (rows) on each target (columns)."""
    rows: list[tuple[str, str, str, str, float, float]] = []
    for pool in pools:
        true = scores[pool.name].reindex(pool.models)
        if true.isna().any():
            continue
        criteria = {}
        if (vote := take_vote(pool)).can_rank:
            labels = [vote_labels(pool, vote, metric)]
            agreement = [score(pool, model, metric, labels)[0] for model in pool.models]
            criteria["no_labels"] = pd.Series(agreement, pool.models)
        else:
            rows.append((pool.name, metric, "no_labels", TOO_FEW, np.nan, np.nan))
        if home is not None:
            criteria["home"] = scores[home].reindex(pool.models)
        for choice, values in criteria.items():
            ranks = pd.Series(ranks_of(values.to_numpy()), pool.models)
            if ranks.notna().any():
                model = ranks.idxmin()
                varies = min(values.nunique(), true.nunique()) > 1
                rho = values.corr(true, "spearman") if varies else np.nan
                rows.append((pool.name, metric, choice, model, true.max() - true[model], rho))
        rows.append((pool.name, metric, "random", "", true.max() - true.mean(), np.nan))
    return pd.DataFrame(rows, columns=["target", "metric", "choice", "model", "regret", "spearman"])


def signs_of_shift(pool: Pool, vote: Vote, home: Pool | None) -> pd.DataFrame:
    """The columns of `Choice.shift`. Both sides have the same models, with the same weights."""
    weights = dict(zip(pool.models, vote.voters.weights, strict=True))
    shared = {model: w for model, w in weights.items() if home and model in home.models and w}
    at_home = _mean_signs(home, take_vote(home), shared) if home and shared else None
    return beside_home(_mean_signs(pool, vote, shared or weights), at_home)


def _mean_signs(pool: Pool, vote: Vote, weights: dict[str, float]) -> pd.DataFrame:
    sampled, cells = dict(zip(pool.models, vote.sampled, strict=True)), pool.view.predictions
    calls = [Calls.by_top_class(pool.classes, sampled[m], cells[m][0].labels_only) for m in weights]
    return mean_signs(calls, list(weights.values()))
