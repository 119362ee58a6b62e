"""Intervals from the cluster jackknife: for scores, and for all differences at once."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, stdtrit

from rankshift.stats.metrics import ratio
from rankshift.stats.tallies import Floats, Ints

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
TIED = 1e-12  # scores this close differ by rounding alone
SIMULATED = 5000  # normal vectors behind a simultaneous quantile


def jackknife_terms(left_out: Floats) -> Floats:
    """Terms whose squares sum to the variance, from scores without each group (last axis)."""
    groups = left_out.shape[-1]
    return (left_out - left_out.mean(axis=-1, keepdims=True)) * np.sqrt((groups - 1) / groups)


def effective_freedom(terms: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for the sum of squares: fewer if few groups carry it."""
    groups = terms.shape[-1]
    squares = np.square(terms, dtype=np.float64)
    freedom = ratio(2 * squares.sum(axis=-1) ** 2, groups * squares.var(axis=-1), np.inf)
    return np.minimum(freedom, groups - 1)


@dataclass(frozen=True)
class Estimates:
    """Several models' scores on the same groups. Arrays run over the models."""

    value: Floats
    covariance: Floats  # over groups
    freedom: Floats  # of each variance over groups
    groups: int
    seed_variance: Floats  # of the mean over seeds; 0 for one seed
    seeds: Ints

    @classmethod
    def from_terms(
        cls,
        value: Floats,
        terms: Floats,
        seed_variance: Floats | None = None,
        seeds: Ints | None = None,
    ) -> "Estimates":
        """`terms` (models, groups) are `jackknife_terms`."""
        terms = terms.astype(np.float64, copy=False)
        return cls(
            value,
            terms @ terms.T,
            np.array([effective_freedom(own) for own in terms]),
            terms.shape[1],
            np.zeros(len(value)) if seed_variance is None else seed_variance,
            np.ones(len(value), dtype=np.intp) if seeds is None else seeds,
        )

    def interval(self, lowest: float = 0.0) -> tuple[Floats, Floats]:
        """For scores that lie between `lowest` and 1. NaN with fewer than two groups."""
        if self.groups < 2:
            return np.full(len(self.value), np.nan), np.full(len(self.value), np.nan)
        over_groups = np.diag(self.covariance)
        variance = over_groups + self.seed_variance
        freedom = _welch(variance, over_groups**2 / self.freedom + self._seed_doubt)
        margin = stdtrit(freedom, 1 - TAIL) * np.sqrt(variance)
        # On the logit scale, as a score near a bound varies less than it would further in.
        span = 1 - lowest
        share = ((self.value - lowest) / span).clip(0, 1)
        reach = ratio(margin / span, share * (1 - share))
        low, high = (lowest + span * expit(logit(share) + side * reach) for side in (-1, 1))
        return np.minimum(low, self.value), np.maximum(high, self.value)

    @cached_property
    def difference(self) -> Floats:
        """The row's score minus the column's."""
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
        if families is not None and len(self._largest_z):
            pairs = len(self.value) * (len(self.value) - 1) / 2
            level = LEVEL ** (1 / families)
            # The simulated quantile is kept between what one pair and independent pairs need.
            simulated = ndtr(-np.quantile(self._largest_z, level))
            tail = np.clip(simulated, (1 - level ** (1 / pairs)) / 2, (1 - level) / 2)
        over_groups = _of_differences(self.covariance)
        doubt = over_groups**2 / (self.groups - 1) + self._seed_doubt + self._seed_doubt[:, None]
        variance = self._difference_variance
        return stdtrit(_welch(variance, doubt), 1 - tail) * np.sqrt(variance)

    def beats(self, families: int = 1) -> NDArray[np.bool_]:
        """Whether the row's model is surely better than the column's, for all pairs at once."""
        return self.difference > self.margin(families)

    def rank_sets(self) -> tuple[Ints, Ints]:
        """Each model's best and worst plausible rank, holding for all models at once."""
        beats = self.beats()
        return 1 + beats.sum(axis=0), len(self.value) - beats.sum(axis=1)

    @cached_property
    def _seed_doubt(self) -> Floats:
        return ratio(self.seed_variance**2, self.seeds - 1.0)

    @cached_property
    def _difference_variance(self) -> Floats:
        return _of_differences(self.covariance + np.diag(self.seed_variance))

    @cached_property
    def _largest_z(self) -> Floats:
        """The largest standardised difference in each of many normal vectors."""
        variance = self._difference_variance
        if not variance.any():
            return np.empty(0)
        values, vectors = np.linalg.eigh(self.covariance + np.diag(self.seed_variance))
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        errors = (root @ _normals(len(values))).astype(np.float32)
        scale = ratio(np.ones(1), np.sqrt(variance)).astype(np.float32)
        largest = np.zeros(SIMULATED, dtype=np.float32)
        for model in range(1, len(values)):
            z = np.abs(errors[:model] - errors[model]) * scale[:model, model, None]
            np.maximum(largest, z.max(axis=0), out=largest)
        return largest.astype(np.float64)


@lru_cache(maxsize=4)
def _normals(rows: int) -> Floats:
    return np.random.default_rng(0).standard_normal((rows, SIMULATED))


def _of_differences(covariance: Floats) -> Floats:
    own = np.diag(covariance)
    variance = own[:, None] + own - 2 * covariance
    return np.where(variance > 1e-10 * (own[:, None] + own), variance, 0)


def _welch(variance: Floats, doubt: Floats) -> Floats:
    """`doubt` sums each component's squared variance over its degrees of freedom."""
    return ratio(variance**2, doubt, 1.0)


def percentile_interval(draws: Floats, groups: int) -> tuple[Floats, Floats]:
    """Percentiles along the last axis, widened for few groups (Hesterberg 2015)."""
    if groups < 2 or not draws.shape[-1]:
        return np.full(draws.shape[:-1], np.nan), np.full(draws.shape[:-1], np.nan)
    # The Bayesian bootstrap's variance of a mean is (n - 1) / (n + 1) of the unbiased one.
    tail = ndtr(np.sqrt((groups + 1) / (groups - 1)) * stdtrit(groups - 1, TAIL))
    ordered = np.sort(draws, axis=-1)
    beyond = int(tail * draws.shape[-1])
    return ordered[..., beyond], ordered[..., -1 - beyond]


def proportion_interval(
    share: float, variance: float, items: int, groups: int
) -> tuple[float, float]:
    """Wilson's interval at the sample size that clustering leaves (after Korn and Graubard)."""
    if groups < 2 or not np.isfinite(share):
        return np.nan, np.nan
    spread = share * (1 - share)
    size = min(items, spread / variance) if min(spread, variance) > TIED else groups
    pull = stdtrit(groups - 1, 1 - TAIL) ** 2 / size
    margin = np.sqrt(pull * max(spread, 0) + pull**2 / 4)
    low, high = (share + pull / 2 + np.array([-margin, margin])) / (1 + pull)
    return max(low, 0.0), min(high, 1.0)


def margin_of_the_mean(draws: Floats) -> Floats:
    """How precisely the draws (last axis) give their own mean; no measure of sampling error."""
    count = draws.shape[-1]
    return stdtrit(count - 1, 1 - TAIL) * draws.std(axis=-1, ddof=1) / np.sqrt(count)
