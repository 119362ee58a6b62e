"""One model's counts under any weighting of the groups, after sorting its scores once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

# Up to here a table of pairs between groups is cheaper than a pass over the items.
FEW_GROUPS = 200
# A group that is left out keeps this weight, so that a class which it alone has stays defined.
TRACE = 2.0**-20


class Tally(NamedTuple):
    """Weighted counts of shape (classes, weightings)."""

    hits: Floats
    misses: Floats
    false_alarms: Floats
    discordant: Floats  # pairs in which a negative outscores a positive, ties counting a half


@dataclass(frozen=True)
class Ladder:
    """One class's items on rungs, from the highest score down.

    A positive is outscored by exactly the negatives on its own rung and on earlier ones. A
    negative that ties with positives stands half on their rung and half on the next. Runs of
    positives share a rung, and items in no discordant pair are absent, so good models are cheap.
    """

    rungs: int
    positive_rung: Ints
    positive_group: Ints
    negative_rung: Ints
    negative_group: Ints
    negative_share: Floats

    @classmethod
    def build(cls, scores: Floats, positive: NDArray[np.bool_], groups: Ints) -> "Ladder":
        relevant = np.flatnonzero(scores >= scores[positive].min(initial=np.inf))
        order = relevant[np.argsort(scores[relevant])[::-1]]
        scores, positive, groups = scores[order], positive[order], groups[order]
        level = np.zeros(len(order), dtype=np.intp)
        np.cumsum(scores[1:] != scores[:-1], out=level[1:])
        up, down = np.flatnonzero(positive), np.flatnonzero(~positive)
        has_positive = np.zeros(len(order), dtype=np.bool_)
        has_positive[level[up]] = True
        steps_above: Ints = np.cumsum(has_positive) - has_positive.astype(np.intp)
        step, tied = steps_above[level[down]], has_positive[level[down]]
        step = np.concatenate([step, step[tied] + 1])
        used = np.zeros(len(up) + 1, dtype=np.bool_)
        used[step] = True
        rung_of_step = np.cumsum(used) - 1
        positive_rung = rung_of_step[steps_above[level[up]]]
        outscored = positive_rung >= 0
        return cls(
            rungs=int(rung_of_step[-1]) + 1,
            positive_rung=positive_rung[outscored],
            positive_group=groups[up[outscored]],
            negative_rung=rung_of_step[step],
            negative_group=groups[np.concatenate([down, down[tied]])],
            negative_share=np.concatenate([1 - tied / 2, np.full(tied.sum(), 0.5)]),
        )

    def discordant(self) -> float:
        return float(self._negatives_above()[self.positive_rung].sum())

    def _negatives_above(self) -> Floats:
        return np.bincount(self.negative_rung, self.negative_share, self.rungs).cumsum(dtype=float)

    def between_groups(self, groups: int) -> Floats:
        """Discordant pairs by the positive's group (rows) and the negative's (columns)."""
        size = self.rungs * groups
        up = np.bincount(self.positive_rung * groups + self.positive_group, None, size)
        down = np.bincount(
            self.negative_rung * groups + self.negative_group, self.negative_share, size
        )
        return up.reshape(-1, groups).T.astype(np.float64) @ down.reshape(-1, groups).cumsum(axis=0)

    def by_group(self, groups: int) -> tuple[Floats, Floats]:
        """Per group, its items' discordant pairs in all, and those that lie within it."""
        above = self._negatives_above()
        below = np.bincount(self.positive_rung, None, self.rungs)[::-1].cumsum()[::-1]
        touching = np.zeros(groups)
        touching += np.bincount(self.positive_group, above[self.positive_rung], groups)
        outscored = below[self.negative_rung] * self.negative_share
        touching += np.bincount(self.negative_group, outscored, groups)
        keys = self.negative_group * self.rungs + self.negative_rung
        order = np.argsort(keys)
        keys, running = keys[order], np.append(0, self.negative_share[order].cumsum())
        start = self.positive_group * self.rungs
        own = (
            running[np.searchsorted(keys, start + self.positive_rung, side="right")]
            - running[np.searchsorted(keys, start)]
        )
        return touching, np.bincount(self.positive_group, own, groups).astype(np.float64)


class _Bins(NamedTuple):
    """Each entry adds its `share` of its `group`'s weight to one of `size` bins."""

    size: int
    place: Ints
    group: Ints
    share: Floats


class _Stack:
    """Sets of bins that one product fills. Stored by column, so it reads the weights in order."""

    def __init__(self, bins: Sequence[_Bins], groups: int) -> None:
        self.starts = np.cumsum([0, *(own.size for own in bins)])
        rows = [start + own.place for start, own in zip(self.starts, bins, strict=False)]
        columns = [own.group for own in bins]
        places = (np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32))
        shares = np.concatenate([own.share for own in bins], dtype=np.float32)
        self.matrix = sparse.csc_array((shares, places), (self.starts[-1], groups))

    def sums(self, weights: Floats) -> list[Floats]:
        return np.split(self.matrix @ weights, self.starts[1:-1])


class Tallier:
    """`truth` (items,) indexes the columns of `scores` (items, classes), and `groups` (items,)
    the `size` rows of the weights. Without `ranked`, only each row's highest score counts."""

    def __init__(
        self, truth: Ints, scores: Floats, groups: Ints, size: int, ranked: bool = True
    ) -> None:
        self.classes, self.size, self.ranked = scores.shape[1], size, ranked
        self.predicted = scores.argmax(axis=1)
        self._groups = groups.astype(np.intp, copy=False)
        # Weights are summed per cell of the confusion matrix, so rounding can't make misses and
        # false alarms disagree, to which the MCC of a nearly constant model is sensitive.
        used, self._cells = np.unique(truth * self.classes + self.predicted, return_inverse=True)
        true, said = np.divmod(used, self.classes)
        wrong = np.flatnonzero(true != said)
        rows = np.concatenate(
            [true + self.classes * (true != said), said[wrong] + 2 * self.classes]
        )
        self._to_counts = sparse.csr_array(
            (np.ones(len(rows)), (rows, np.concatenate([np.arange(len(used)), wrong]))),
            (3 * self.classes, len(used)),
        )
        self._ladders = [
            Ladder.build(np.ascontiguousarray(scores[:, label]), truth == label, self._groups)
            for label in range(self.classes if ranked else 0)
        ]

    def whole(self) -> Tally:
        """The counts with every weight 1."""
        counts = self._to_counts @ np.bincount(self._cells)
        discordant = [ladder.discordant() for ladder in self._ladders]
        return self._tally(counts[:, None], np.array(discordant)[:, None])

    def weigh(self, weights: Floats) -> Tally:
        """The counts under each column of `weights` (groups, weightings)."""
        if self.size <= FEW_GROUPS:
            weights = weights.astype(np.float64, copy=False)
            discordant = [np.einsum("gw,gw->w", pairs @ weights, weights) for pairs in self._pairs]
            return self._tally(self._group_counts @ weights, np.array(discordant))
        sums = (own for stack in self._stacks for own in stack.sums(weights))
        counts = self._to_counts @ next(sums)
        discordant = [
            np.einsum("rw,rw->w", next(sums), next(sums).cumsum(axis=0)) for _ in self._ladders
        ]
        return self._tally(counts, np.array(discordant, dtype=np.float64))

    def leave_each_out(self) -> Iterator[Tally]:
        """The counts without each group in turn, in blocks of groups."""
        if self.size <= FEW_GROUPS:
            yield self.weigh(1 - (1 - TRACE) * np.eye(self.size))
            return
        whole, gone = self.whole(), 1 - TRACE
        counts = np.concatenate(whole[:3])
        lost = np.zeros((self.classes, self.size))
        for label, ladder in enumerate(self._ladders):
            touching, within = ladder.by_group(self.size)
            lost[label] = gone * touching - gone**2 * within
        for start in range(0, self.size, 4096):
            block = slice(start, start + 4096)
            own = (self._to_counts @ self._confusion[:, block]).toarray()
            yield self._tally(counts - gone * own, whole.discordant - lost[:, block])

    def _tally(self, counts: Floats, discordant: Floats) -> Tally:
        hits, misses, false_alarms = counts.reshape(3, self.classes, -1)
        if not self.ranked:
            discordant = np.full(hits.shape, np.nan)
        return Tally(hits, misses, false_alarms, discordant)

    def _into_cells(self) -> _Bins:
        return _Bins(self._to_counts.shape[1], self._cells, self._groups, np.ones(len(self._cells)))

    @cached_property
    def _confusion(self) -> sparse.csc_array:
        return _Stack([self._into_cells()], self.size).matrix

    @cached_property
    def _group_counts(self) -> Floats:
        cells = self._to_counts.shape[1]
        counts = np.bincount(self._cells * self.size + self._groups, None, cells * self.size)
        return self._to_counts @ counts.reshape(cells, self.size)

    @cached_property
    def _pairs(self) -> list[Floats]:
        return [ladder.between_groups(self.size) for ladder in self._ladders]

    @cached_property
    def _stacks(self) -> list[_Stack]:
        """Sum weights into the cells, then into each ladder's positive and negative rungs."""
        bins = [self._into_cells()]
        for own in self._ladders:
            ones = np.ones(len(own.positive_rung))
            bins.append(_Bins(own.rungs, own.positive_rung, own.positive_group, ones))
            bins.append(_Bins(own.rungs, own.negative_rung, own.negative_group, own.negative_share))
        # Whichever is smaller stays in the processor's cache: all the sums, or the weights.
        if sum(own.size for own in bins) <= self.size:
            return [_Stack(bins, self.size)]
        return [_Stack([own], self.size) for own in bins]


def join(tallies: list[Tally]) -> Tally:
    """Several tallies' weightings side by side."""
    return Tally(*(np.concatenate(parts, axis=1) for parts in zip(*tallies, strict=True)))
