"""Intervals from the cluster jackknife: for scores, and for all differences at once."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit, ndtr, stdtrit

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
TIED = 1e-12  # scores this close differ by rounding alone
SIMULATIONS = 5000  # normal vectors that estimate the max-t quantile


def jackknife_terms(left_out: Floats) -> Floats:
    """From leave-one-group-out scores (..., groups), terms whose squares sum to the variance."""
    groups = left_out.shape[-1]
    return (left_out - left_out.mean(axis=-1, keepdims=True)) * np.sqrt((groups - 1) / groups)


def effective_dof(terms: Floats) -> Floats:
    """Satterthwaite's degrees of freedom (...) of the variance, from `terms` (..., groups)."""
    groups = terms.shape[-1]
    squares = np.square(terms, dtype=np.float64)
    dof = safe_divide(2 * squares.sum(axis=-1) ** 2, groups * squares.var(axis=-1), np.inf)
    return np.minimum(dof, groups - 1)


@dataclass(frozen=True)
class Estimates:
    """Several models' scores on the same groups, with their variances. Arrays are (models,)."""

    value: Floats
    covariance: Floats  # (models, models), over groups
    dof: Floats  # degrees of freedom of each variance over groups
    groups: int
    seed_variance: Floats  # of the mean over seeds; 0 for one seed
    seeds: Ints

    @classmethod
    def from_terms(
        cls, value: Floats, terms: Floats, seed_variance: ArrayLike = 0.0, seeds: ArrayLike = 1
    ) -> Self:
        """From scores (models,) and their `jackknife_terms` (models, groups).

        `seed_variance` and `seeds` hold one value per model, or one for all.
        """
        terms = terms.astype(np.float64, copy=False)
        dof = np.array([effective_dof(row) for row in terms])
        variances, counts = np.full(len(value), seed_variance), np.full(len(value), seeds)
        return cls(value, terms @ terms.T, dof, terms.shape[1], variances, counts)

    def interval(self, minimum: float = 0.0) -> tuple[Floats, Floats]:
        """The 95% interval of scores between `minimum` and 1: low and high, each (models,).

        NaN with fewer than two groups.
        """
        if self.groups < 2:
            return np.full(len(self.value), np.nan), np.full(len(self.value), np.nan)
        group_variance = np.diag(self.covariance)
        variance = group_variance + self.seed_variance
        dof = _welch_dof(variance, group_variance**2 / self.dof + self._seed_term)
        margin = stdtrit(dof, 1 - TAIL) * np.sqrt(variance)
        # On the logit scale, as a score near a bound varies less than it would further in.
        span = 1 - minimum
        scaled = ((self.value - minimum) / span).clip(0, 1)
        logit_margin = safe_divide(margin / span, scaled * (1 - scaled))
        low, high = (
            minimum + span * expit(logit(scaled) + sign * logit_margin) for sign in (-1, 1)
        )
        return np.minimum(low, self.value), np.maximum(high, self.value)

    @cached_property
    def difference(self) -> Floats:
        """The row's score minus the column's: shape (models, models)."""
        difference = self.value[:, None] - self.value
        return np.where(np.abs(difference) <= TIED, 0, difference)

    def margin(self, families: int | None = None) -> Floats:
        """Half the width of each difference's interval: shape (models, models).

        It holds for one pair alone, or, given `families`, for all pairs at once on that many
        targets: max-t within a target (Mogstad et al. 2024), and Šidák's bound across them.
        """
        if self.groups < 2:
            return np.full(self.covariance.shape, np.nan)
        tail = TAIL
        if families is not None and len(self._max_z):
            pairs = len(self.value) * (len(self.value) - 1) / 2
            level = LEVEL ** (1 / families)
            # The simulated quantile is kept between what one pair and independent pairs need.
            simulated = ndtr(-np.quantile(self._max_z, level))
            tail = np.clip(simulated, (1 - level ** (1 / pairs)) / 2, (1 - level) / 2)
        group_term = _pairwise_variance(self.covariance) ** 2 / (self.groups - 1)
        denominator = group_term + self._seed_term + self._seed_term[:, None]
        variance = self._difference_variance
        return stdtrit(_welch_dof(variance, denominator), 1 - tail) * np.sqrt(variance)

    def beats(self, families: int = 1) -> NDArray[np.bool_]:
        """Whether the row's model is significantly better than the column's: (models, models).

        The 95% level holds for all pairs at once, on `families` targets.
        """
        return self.difference > self.margin(families)

    def rank_sets(self) -> tuple[Ints, Ints]:
        """Each model's best and worst plausible rank, each (models,), for all models at once."""
        beats = self.beats()
        return 1 + beats.sum(axis=0), len(self.value) - beats.sum(axis=1)

    @cached_property
    def _seed_term(self) -> Floats:
        """The seeds' term in the denominator of the Welch-Satterthwaite equation."""
        return safe_divide(self.seed_variance**2, self.seeds - 1.0)

    @cached_property
    def _difference_variance(self) -> Floats:
        return _pairwise_variance(self.covariance + np.diag(self.seed_variance))

    @cached_property
    def _max_z(self) -> Floats:
        """The largest standardised difference in each of many normal vectors."""
        variance = self._difference_variance
        if not variance.any():
            return np.empty(0)
        values, vectors = np.linalg.eigh(self.covariance + np.diag(self.seed_variance))
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        errors = (root @ _normals(len(values))).astype(np.float32)
        scale = safe_divide(np.ones(1), np.sqrt(variance)).astype(np.float32)
        largest = np.zeros(SIMULATIONS, dtype=np.float32)
        for model in range(1, len(values)):
            z = np.abs(errors[:model] - errors[model]) * scale[:model, model, None]
            np.maximum(largest, z.max(axis=0), out=largest)
        return largest.astype(np.float64)


@lru_cache(maxsize=4)
def _normals(rows: int) -> Floats:
    return np.random.default_rng(0).standard_normal((rows, SIMULATIONS))


def _pairwise_variance(covariance: Floats) -> Floats:
    """The variance of each pair's difference, with rounding error set to zero."""
    diagonal = np.diag(covariance)
    variance = diagonal[:, None] + diagonal - 2 * covariance
    return np.where(variance > 1e-10 * (diagonal[:, None] + diagonal), variance, 0)


def _welch_dof(variance: Floats, denominator: Floats) -> Floats:
    """Welch's degrees of freedom. `denominator` sums variance² / dof over the components."""
    return safe_divide(variance**2, denominator, 1.0)


def percentile_interval(draws: Floats, groups: int) -> tuple[Floats, Floats]:
    """The 95% interval of bootstrap draws (..., draws): low and high, each (...).

    The percentiles are widened for few groups (Hesterberg 2015). NaN with fewer than two.
    """
    if groups < 2 or not draws.shape[-1]:
        return np.full(draws.shape[:-1], np.nan), np.full(draws.shape[:-1], np.nan)
    # The Bayesian bootstrap's variance of a mean is (n - 1) / (n + 1) of the unbiased one.
    tail = ndtr(np.sqrt((groups + 1) / (groups - 1)) * stdtrit(groups - 1, TAIL))
    ordered = np.sort(draws, axis=-1)
    trimmed = int(tail * draws.shape[-1])
    return ordered[..., trimmed], ordered[..., -1 - trimmed]


def proportion_interval(
    share: float, variance: float, items: int, groups: int
) -> tuple[float, float]:
    """The 95% interval of a proportion, given its jackknife variance over groups: low and high.

    It is Wilson's, at the effective sample size (after Korn and Graubard). NaN below two groups.
    """
    if groups < 2 or not np.isfinite(share):
        return np.nan, np.nan
    item_variance = share * (1 - share)
    n = min(items, item_variance / variance) if min(item_variance, variance) > TIED else groups
    shrinkage = stdtrit(groups - 1, 1 - TAIL) ** 2 / n
    margin = np.sqrt(shrinkage * max(item_variance, 0) + shrinkage**2 / 4)
    low, high = (share + shrinkage / 2 + np.array([-margin, margin])) / (1 + shrinkage)
    return max(low, 0.0), min(high, 1.0)


def margin_of_the_mean(draws: Floats) -> Floats:
    """The 95% margin (...) of the mean of `draws` (..., draws). It is no sampling error."""
    count = draws.shape[-1]
    return stdtrit(count - 1, 1 - TAIL) * draws.std(axis=-1, ddof=1) / np.sqrt(count)
