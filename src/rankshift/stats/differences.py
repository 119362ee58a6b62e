"""Intervals of paired differences between models' scores."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from rankshift.stats.intervals import welch_dof
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Mask

SLACK = ndtri(0.8)  # standard errors, for a power of 80%


@dataclass(frozen=True)
class Differences:
    """Differences of scores, with all that their intervals rest on. Arrays have one shape."""

    value: Floats
    group_variance: Floats
    group_dof: Floats
    seed_variance: Floats
    seed_term: Floats  # the seeds' variance² / dof, summed over both models
    unseen_error: Floats  # what one more failure, of a kind that the sample lacks, would cost

    def __getitem__(self, index: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[index] for f in fields(self)})

    @property
    def variance(self) -> Floats:
        return self.group_variance + self.seed_variance

    @property
    def dof(self) -> Floats:
        return welch_dof(self.variance, self.group_variance**2 / self.group_dof + self.seed_term)

    def half_width(self, tail: ArrayLike) -> Floats:
        """How far the true difference may lie on one side, but for the chance `tail`."""
        return -stdtrit(self.dof, tail) * self._error(ndtri(tail))

    def p_value(self) -> Floats:
        """Two-sided: the level at which the interval just reaches zero. Found by bisection."""
        low, high, dof = np.zeros_like(self.value), np.full_like(self.value, 37), self.dof
        for _ in range(36):
            z = (low + high) / 2
            excluded = stdtr(dof, -safe_divide(np.abs(self.value), self._error(z))) < ndtr(-z)
            low, high = np.where(excluded, z, low), np.where(excluded, high, z)
        return 2 * ndtr(-low)

    def _error(self, z: Floats) -> Floats:
        # Rare failures skew the estimate, and the variance of a sample without them is too
        # small. As in a Cornish-Fisher expansion, that matters more further out in the tail.
        return np.sqrt(self.variance + (self.unseen_error * z / 6) ** 2)

    def with_more_groups(self, factor: Floats) -> Self:
        """As if there were `factor` times as many groups, with the same differences and seeds."""
        return replace(
            self,
            group_variance=self.group_variance / factor,
            group_dof=self.group_dof * factor,
            unseen_error=self.unseen_error / factor,
        )


@dataclass(frozen=True)
class Leads:
    """Each model's score minus one model's. Arrays have shape (models,)."""

    value: Floats
    high: Floats  # the one-sided 95% bound
    ahead: Mask  # beyond noise, allowing for the number of comparisons
    unreliable: Mask
    # Amounts of further data (steps,), and the low and high bounds (steps, models) that each
    # would give four times in five.
    forecast: Callable[[], tuple[Floats, Floats, Floats]]
    too_few: bool  # the data can't show their own spread, so no bound counts
