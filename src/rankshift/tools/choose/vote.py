"""What needs no labels: the models' vote, their ranking by agreement, and signs of shift."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rankshift.analysis.signs import Calls, beside_home, mean_signs
from rankshift.stats.metrics import safe_divide
from rankshift.stats.ranks import winners
from rankshift.stats.sampling import group_totals
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.vote import Voters, find_voters, majority, sharpen
from rankshift.stats.yes_no import both_sides
from rankshift.tools.choose.pool import FindingsPool, Pool
from rankshift.tools.choose.scoring import (
    ALL_FORMULAS,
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
    of_findings: bool = False  # in place of classes

    @property
    def can_rank(self) -> bool:
        """Of two models that disagree, nothing tells which is right."""
        return len(self.voters.families) >= MIN_FAMILIES

    @cached_property
    def top_class(self) -> Ints:
        """Of findings, the one that stands out most from its usual score."""
        mean = self.mean
        return (safe_divide(mean, mean.mean(axis=0)) if self.of_findings else mean).argmax(axis=1)

    def questions(self) -> Iterator["Vote"]:
        """For each of `Pool.questions`."""
        if not self.of_findings:
            yield self
            return
        for mean, sampled in zip(self.mean.T, np.moveaxis(self.sampled, 2, 0), strict=True):
            yield Vote(self.voters, both_sides(mean), self.sample, both_sides(sampled))


def take_vote(pool: Pool) -> Vote:
    size = min(pool.size, max(SAMPLE_ENTRIES // len(pool.classes), 1000))
    sample = np.sort(np.random.default_rng(0).permutation(pool.size)[:size])
    few = pool.at(sample)
    sampled = np.stack([few.probabilities(model).clip(0, 1) for model in pool.models])
    is_ensemble = np.array([model in pool.ensembles for model in pool.models])
    # Models are compared over all findings at once: each is a yes or a no for each item.
    decided = both_sides(sampled.reshape(len(sampled), -1)) if pool.of_findings else sampled
    voters = find_voters(decided, is_ensemble & ~is_ensemble.all())
    mean = np.zeros((pool.size, len(pool.classes)))
    for model, weight in zip(pool.models, voters.weights, strict=True):
        if weight:
            mean += weight * pool.probabilities(model).clip(0, 1)
    return Vote(voters, mean, sample, sampled, pool.of_findings)


def ranks_of(values: Floats) -> Floats:
    """Along the last axis: 1 is best, ties share the mean rank, and NaN has none."""
    from scipy.stats import rankdata  # slow to import, and `compare` loads this module too

    return rankdata(-np.round(values, TIE_DIGITS), axis=-1, nan_policy="omit")


def is_by_majority(metric: str) -> bool:
    """A metric of scores takes the mean probabilities: a rare class may win no majority at all."""
    return not ALL_FORMULAS[metric].of_scores


def vote_shares(voters: Voters, metric: str) -> Floats:
    return voters.votes if is_by_majority(metric) else voters.weights


def vote_labels(pool: Pool, vote: Vote, metric: str) -> SoftLabels:
    """The vote as labels. It is taken on the metric's own classes, such as yes and no."""
    if not is_by_majority(metric):
        return _as_labels(vote.mean @ projection(pool, metric), metric)
    voting = zip(pool.models, vote.voters.votes, strict=True)
    ballots = (share * ballot(pool, model, metric) for model, share in voting if share)
    return _as_labels(np.asarray(sum(ballots)), metric)


def ballot(pool: Pool, model: str, metric: str) -> Floats:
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
    agreement, totals, without_each = _agreement(pool, vote, metric)
    noise = np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(agreement)), totals @ totals.T, DRAWS, check_valid="ignore", method="eigh"
    )
    # Exact copies must stay tied in every draw.
    first_alike = np.argmax(np.isclose(agreement[:, None], agreement, 0, 1e-12), axis=1)
    over_groups = (agreement + noise)[:, first_alike]
    columns = {"model": pool.models, "agreement": agreement, "rank": ranks_of(agreement)}
    columns |= _spread("groups", over_groups, 0.025)
    columns |= _spread("pools", agreement + without_each, 0)
    return pd.DataFrame(columns)


def _agreement(pool: Pool, vote: Vote, metric: str) -> tuple[Floats, Floats, Floats]:
    """Each model's, its `group_totals` (models, groups), and `_without_each_family`.

    A finding that the vote gives to no item, or to all, has no part in them.
    """
    agreements, changes = [], []
    totals = np.zeros((len(pool.models), pool.groups.max() + 1), np.float32)
    for (one, its_metric), its_vote in zip(pool.questions(metric), vote.questions(), strict=True):
        labels = vote_labels(one, its_vote, its_metric)
        if pool.of_findings and not labels.counted.all():
            continue
        agreements.append(agreement := np.empty(len(pool.models)))
        for index, model in enumerate(pool.models):
            (agreement[index],), gradient = score_and_gradient(one, model, its_metric, [labels])
            influence = np.einsum("ic,ic->i", gradient, labels.values)
            totals[index] += group_totals(influence, pool.groups)
        change = _without_each_family(one, its_vote, its_metric)
        changes.append(np.nan_to_num(change) if pool.of_findings else change)
    if not agreements:
        return np.full(len(totals), np.nan), totals, np.zeros((1, len(totals)))
    return np.mean(agreements, axis=0), totals / len(agreements), np.mean(changes, axis=0)


def _without_each_family(pool: Pool, vote: Vote, metric: str) -> Floats:
    """How each agreement changes as each family loses its vote: shape (families, models)."""
    few, voters = pool.at(vote.sample), vote.voters
    ballots = np.stack([ballot(few, model, metric) for model in pool.models])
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
            criteria["no_labels"] = pd.Series(_agreement(pool, vote, metric)[0], pool.models)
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

    def calls(model: str) -> Calls:
        scores, labels_only = sampled[model], cells[model][0].labels_only
        if not isinstance(pool, FindingsPool):
            return Calls.by_top_class(pool.classes, scores, labels_only)
        ballots = [ballot(one.at(vote.sample), model, "f1")[:, 1] for one in pool.by_finding]
        called = np.column_stack(ballots) >= 0.5
        return Calls(pool.classes, None if labels_only else scores, called, of_findings=True)

    return mean_signs([*map(calls, weights)], list(weights.values()))
