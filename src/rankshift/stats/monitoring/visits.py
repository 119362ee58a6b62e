"""Comparing some periods' patients with those of others. A visit is one patient in one period."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankshift.stats.monitoring.rank_sums import LEVELS, RankSums, divided
from rankshift.stats.tallies import Floats, Ints, Mask

REFERENCE = 0  # the number of its period. The others count from 1.
Periods = Sequence[int]


class Split(NamedTuple):
    new: Periods
    old: Periods


class Differences(NamedTuple):
    """Of new from old, each with shape (splits, signs)."""

    z: Floats
    shift: Floats  # as in `RankSums`


@dataclass(frozen=True)
class Visits:
    periods: Ints
    patients: Ints
    levels: Ints  # (visits, signs), from `to_levels`
    numbers: Ints  # which tell the visits apart in any subset

    def where(self, kept: Mask) -> "Visits":
        return Visits(*(array[kept] for array in vars(self).values()))


class Stream:
    """Visits, counted once, so that a comparison takes the same time however many there are."""

    def __init__(self, visits: Visits, last_period: int) -> None:
        self.visits, self.signs = visits, visits.levels.shape[1]
        self.sizes = np.bincount(visits.periods, minlength=last_period + 1)
        self._rows = np.split(np.argsort(visits.periods, kind="stable"), self.sizes.cumsum()[:-1])
        cells = (visits.periods[:, None] * self.signs + np.arange(self.signs)) * (LEVELS + 1)
        shape = (last_period + 1, self.signs, LEVELS + 1)
        counts = np.bincount((cells + visits.levels).ravel(), minlength=np.prod(shape))
        self._counts = counts.reshape(shape)[..., :LEVELS].astype(np.int32)
        self._returns = np.bincount(visits.patients)[visits.patients] > 1
        self._has_returns = bool(self._returns.any())

    def size(self, periods: Periods) -> int:
        return int(self.sizes[list(periods)].sum())

    def rows(self, periods: Periods) -> Ints:
        return np.concatenate([self._rows[period] for period in periods])

    def patients(self, periods: Periods) -> int:
        return len(np.unique(self.visits.patients[self.rows(periods)]))

    def compare(self, splits: Sequence[Split], other: "Stream | None" = None) -> Differences:
        """The old visits are the `other` stream's, if one is given."""
        other = other or self
        new, old = zip(*splits, strict=True)
        sums = RankSums(self._summed(new), other._summed(old))
        # The total is that of the new ranks times the old share, less the converse.
        added = (1 - sums.new_share) ** 2 * self._covariance(new, sums)
        added += sums.new_share**2 * other._covariance(old, sums)
        return Differences(sums.z() / np.sqrt(1 + divided(added, sums.variance)), sums.shift)

    def _summed(self, sides: Sequence[Periods]) -> Floats:
        return np.array([self._counts[list(side)].sum(axis=0) for side in sides], np.float64)

    def _covariance(self, sides: Sequence[Periods], sums: RankSums) -> Floats:
        """What patients who come back add to the variance of each side's sum of ranks.

        Their visits are taken to be as alike as can be: as an average patient's copies, or as
        their own ranks show if that is more, as for a patient with a rare finding.
        """
        added = np.zeros((len(sides), self.signs))
        for index, side in enumerate(sides if self._has_returns else ()):
            rows = self.rows(side)
            if len(rows := rows[self._returns[rows]]) < 2:
                continue
            rows = rows[np.argsort(self.visits.patients[rows], kind="stable")]
            starts = np.flatnonzero(np.diff(self.visits.patients[rows], prepend=-1))
            with_missing = np.pad(sums.ranks[index], ((0, 0), (0, 1)))
            ranks = with_missing[np.arange(self.signs), self.visits.levels[rows]]
            shown = (np.add.reduceat(ranks, starts) ** 2).sum(axis=0) - (ranks**2).sum(axis=0)
            pairs = (np.diff(starts, append=len(rows)) ** 2).sum() - len(rows)
            added[index] = np.maximum(shown, pairs * sums.rank_variance[index])
        return added
