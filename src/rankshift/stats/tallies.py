"""One model's confusion counts and AUROC pairs under any group weights, sorting only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# Up to this many groups, a table of pairs between groups is cheaper than a pass over the items.
FEW_GROUPS = 200
VERY_MANY_GROUPS = 20_000  # from which on no single one, and no single subset, matters much
# A group that is left out keeps this weight, so that a class which it alone has stays defined.
LEFT_OUT_WEIGHT = 2.0**-20
RUN = 16  # bins that one small product sums


class Tally(NamedTuple):
    """Weighted counts of shape (classes, weightings)."""

    tp: Floats
    fn: Floats
    fp: Floats
    discordant: Floats  # pairs in which a negative outscores a positive, ties counting a half
    average_precision: Floats | None = None  # of findings; (weightings,) of a yes-or-no question
    # Of ordered classes only: the summed squared distance from the true grade to the predicted
    # one, and what that would be by chance. Shape (2, classes, weightings).
    grade_errors: Floats | None = None
    tn: Floats | None = None  # of findings only: one's positives are not another's negatives
    of_videos: Floats | None = None  # `Counts` of stats/events.py: (kinds, classes, weightings)


def running_sum(values: Floats) -> Floats:
    """As `cumsum(axis=0)` of (bins, weightings), which NumPy does column by column."""
    if len(values) < 8 * RUN or values.shape[1] < 8:
        return values.cumsum(axis=0)
    whole = len(values) // RUN * RUN
    sums, triangle = np.empty_like(values, order="C"), np.tri(RUN, dtype=values.dtype)
    runs = sums[:whole].reshape(-1, RUN, values.shape[1])
    np.matmul(triangle, values[:whole].reshape(runs.shape), out=runs)
    runs[1:] += running_sum(runs[:-1, -1])[:, None]
    sums[whole:] = values[whole:].cumsum(axis=0) + sums[whole - 1]
    return sums


def _cumulative(values: Floats) -> Floats:
    """Exactly `cumsum(axis=0)` of (bins, weightings). Complex numbers add two columns a step."""
    if values.shape[1] % 2:
        return values.cumsum(axis=0)
    return values.view(np.result_type(values, np.complex64)).cumsum(axis=0).view(values.dtype)


def squared_distances(grades: Floats) -> Floats:
    """Between any two of `grades` (classes,): shape (classes, classes)."""
    return np.square(grades[:, None] - grades)


class AnyTallier(Protocol):
    """As `Tallier`, for any task."""

    def unweighted(self) -> Tally: ...
    def weighted(self, weights: Floats) -> Tally: ...
    def leave_one_out(self) -> Iterator[Tally]: ...


@runtime_checkable
class SplittingTallier(Protocol):
    """One that may count a subset of the groups and the rest together, as `Tallier` does."""

    @property
    def splits_cheaply(self) -> bool: ...
    def split(self, chosen: Floats, groups: Ints | None = None) -> tuple[Tally, Tally]: ...


@dataclass(frozen=True)
class SortedScores:
    """Sorted scores for weighted one-vs-rest AUROC: one class's items in bins, highest first.

    A positive is outscored by exactly the negatives in its bin and in earlier ones. A negative
    that ties with positives counts half in their bin and half in the next. Runs of positives
    share a bin, and items in no discordant pair are dropped, so good models are cheap.
    """

    n_bins: int
    positive_bin: Ints
    positive_group: Ints
    negative_bin: Ints
    negative_group: Ints
    negative_class: Ints
    negative_share: Floats

    @classmethod
    def build(cls, scores: Floats, label: int, truth: Ints, groups: Ints) -> Self:
        """From the `scores` of the class `label`, `truth` and `groups`, each of shape (items,)."""
        positive = truth == label
        relevant = np.flatnonzero(scores >= scores[positive].min(initial=np.inf))
        order = relevant[np.argsort(scores[relevant])[::-1]]
        scores, positive, groups = scores[order], positive[order], groups[order]
        tie = np.zeros(len(order), dtype=np.intp)
        np.cumsum(scores[1:] != scores[:-1], out=tie[1:])
        positives, negatives = np.flatnonzero(positive), np.flatnonzero(~positive)
        has_positive = np.zeros(len(order), dtype=np.bool_)
        has_positive[tie[positives]] = True
        levels_above: Ints = np.cumsum(has_positive) - has_positive.astype(np.intp)
        level, tied = levels_above[tie[negatives]], has_positive[tie[negatives]]
        level = np.concatenate([level, level[tied] + 1])
        used = np.zeros(len(positives) + 1, dtype=np.bool_)
        used[level] = True
        bin_of_level = np.cumsum(used) - 1
        positive_bin = bin_of_level[levels_above[tie[positives]]]
        outscored = positive_bin >= 0
        entered = np.concatenate([negatives, negatives[tied]])
        return cls(
            n_bins=int(bin_of_level[-1]) + 1,
            positive_bin=positive_bin[outscored],
            positive_group=groups[positives[outscored]],
            negative_bin=bin_of_level[level],
            negative_group=groups[entered],
            negative_class=truth[order[entered]].astype(np.int32),
            negative_share=np.concatenate([1 - tied / 2, np.full(tied.sum(), 0.5)]),
        )

    def discordant(self) -> float:
        return float(self._negatives_above[self.positive_bin].sum())

    @cached_property
    def _negatives_above(self) -> Floats:
        return np.bincount(self.negative_bin, self.negative_share, self.n_bins).cumsum(dtype=float)

    def _outscored(self) -> Floats:
        """The discordant pairs of each negative."""
        below = np.bincount(self.positive_bin, None, self.n_bins)[::-1].cumsum()[::-1]
        return below[self.negative_bin] * self.negative_share

    def by_negative_class(self, classes: int) -> Floats:
        """Discordant pairs by the negative's true class: shape (classes,)."""
        return np.bincount(self.negative_class, self._outscored(), classes).astype(np.float64)

    def between_groups(self, groups: int) -> Floats:
        """Discordant pairs by the positive's group (rows) and the negative's (columns)."""
        size = self.n_bins * groups
        positives = np.bincount(self.positive_bin * groups + self.positive_group, None, size)
        keys = self.negative_bin * groups + self.negative_group
        above = np.bincount(keys, self.negative_share, size).reshape(-1, groups).cumsum(axis=0)
        return positives.reshape(-1, groups).T.astype(np.float64) @ above

    def by_group(self, groups: int) -> tuple[Floats, Floats]:
        """Per group: the discordant pairs that have an item in it, and those that have both."""
        above = self._negatives_above
        involved = np.zeros(groups)
        involved += np.bincount(self.positive_group, above[self.positive_bin], groups)
        involved += np.bincount(self.negative_group, self._outscored(), groups)
        has_positive = np.bincount(self.positive_group, None, groups) > 0
        if not has_positive[self.negative_group].any():  # as where each item is its own group
            return involved, np.zeros(groups)
        keys = self.negative_group * self.n_bins + self.negative_bin
        order = np.argsort(keys)
        keys, cumulative = keys[order], np.append(0, self.negative_share[order].cumsum())
        start = self.positive_group * self.n_bins
        end = np.searchsorted(keys, start + self.positive_bin, side="right")
        within = cumulative[end] - cumulative[np.searchsorted(keys, start)]
        return involved, np.bincount(self.positive_group, within, groups).astype(np.float64)


class _Binning(NamedTuple):
    """Each entry adds its `share` of its `group`'s weight to one of `size` bins."""

    size: int
    bin: Ints
    group: Ints
    share: Floats


class _BinSums:
    """Fills several sets of bins with one sparse product. Stored by column, to read in order."""

    def __init__(self, bins: Sequence[_Binning], groups: int) -> None:
        sizes, indices, columns, shares = zip(*bins, strict=True)
        self.starts = list(accumulate(sizes, initial=0))
        rows = [start + index for start, index in zip(self.starts, indices, strict=False)]
        entries = (np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32))
        values = np.concatenate(shares, dtype=np.float32)
        self.matrix = sparse.csc_array((values, entries), (self.starts[-1], groups))

    def sums(self, weights: Floats, groups: Ints | None = None) -> list[Floats]:
        """`weights` has a row for each of `groups`, by default all. The others weigh nothing."""
        sums = (self.matrix if groups is None else self.matrix[:, groups]) @ weights
        return [sums[start:end] for start, end in pairwise(self.starts)]


class Tallier:
    """Counts one model's errors under any weighting of the groups.

    `truth` (items,) indexes the columns of `scores` (items, classes), and `groups` (items,) the
    `size` rows of the weights. Without `has_scores` the rows are bare labels, and AUROC is NaN.
    AUROC orders the items by `rank_by` (items, classes), or else by `scores`. Ordered classes
    have `grades` (classes,).
    """

    def __init__(
        self,
        truth: Ints,
        scores: Floats,
        groups: Ints,
        size: int,
        has_scores: bool = True,
        rank_by: Floats | None = None,
        grades: Floats | None = None,
    ) -> None:
        self.classes = classes = scores.shape[1]
        self.size, self.has_scores = size, has_scores
        self.predicted = scores.argmax(axis=1)
        self._groups = groups.astype(np.intp, copy=False)
        # Weights are summed per entry of the confusion matrix, so rounding can't make false
        # negatives and positives disagree, which would upset the MCC of a nearly constant model.
        used, self._entries = np.unique(truth * self.classes + self.predicted, return_inverse=True)
        true, pred = np.divmod(used, self.classes)
        self.entry_class, self.entry_items = true, np.bincount(self._entries).astype(np.float64)
        wrong = np.flatnonzero(true != pred)
        rows = np.append(np.where(true == pred, true, true + classes), pred[wrong] + 2 * classes)
        entries = rows, np.append(np.arange(len(used)), wrong)
        # From the confusion matrix's entries to each class's tp, then fn, then fp.
        self.to_counts = sparse.csr_array((np.ones(len(rows)), entries), (3 * classes, len(used)))
        self._distances = None if grades is None else squared_distances(grades)
        if self._distances is not None:  # and then to its squared distances
            errors = self._distances[true, pred], (true, np.arange(len(used)))
            blocks = [self.to_counts, sparse.csr_array(errors, (classes, len(used)))]
            self.to_counts = sparse.vstack(blocks, format="csr")
        ranked = scores if rank_by is None else rank_by
        self.sorted_scores = [
            SortedScores.build(np.ascontiguousarray(ranked[:, label]), label, truth, self._groups)
            for label in range(self.classes if has_scores else 0)
        ]

    def unweighted(self) -> Tally:
        """The counts with every weight 1: one weighting."""
        return self._tally(*self._totals())

    def _totals(self) -> tuple[Floats, Floats]:
        discordant = np.array([scores.discordant() for scores in self.sorted_scores] or [np.nan])
        return self.to_counts @ self.entry_items[:, None], discordant[:, None]

    def weighted(self, weights: Floats) -> Tally:
        """The counts under each column of `weights` (groups, weightings)."""
        if self.size <= FEW_GROUPS:
            weights = weights.astype(np.float64, copy=False)
            discordant = [np.einsum("gw,gw->w", pairs @ weights, weights) for pairs in self._pairs]
            return self._tally(self._group_counts @ weights, np.array(discordant))
        return self._of_sums(self._sums(weights))

    def _of_sums(self, sums: Iterator[Floats]) -> Tally:
        counts = self.to_counts @ next(sums)
        discordant = [np.einsum("rw,rw->w", next(sums), next(sums)) for _ in self.sorted_scores]
        return self._tally(counts, np.array(discordant, dtype=np.float64))

    def split(self, chosen: Floats, groups: Ints | None = None) -> tuple[Tally, Tally]:
        """The counts under `chosen` (groups, subsets), which are 0 or 1, and under 1 - `chosen`.

        With `groups`, it has only their rows, and no subset has another. Sums of whole and half
        items aren't rounded, so the rest's follow from the totals.
        """
        sums = list(self._sums(chosen, groups))
        rest = (total - part for total, part in zip(self._total_sums, sums, strict=True))
        return self._of_sums(iter(sums)), self._of_sums(rest)

    @property
    def splits_cheaply(self) -> bool:
        return FEW_GROUPS < self.size <= VERY_MANY_GROUPS  # beyond, all the sums take much memory

    def _sums(self, weights: Floats, groups: Ints | None = None) -> Iterator[Floats]:
        """The confusion entries, then per class each bin's positives and the negatives above."""
        sums = (binned for matrix in self._bin_sums for binned in matrix.sums(weights, groups))
        yield next(sums)
        for positives in sums:
            yield positives
            yield _cumulative(next(sums))

    @cached_property
    def _total_sums(self) -> list[Floats]:
        return list(self._sums(np.ones((self.size, 1), np.float32)))

    def leave_one_out(self) -> Iterator[Tally]:
        """The counts without each group in turn, in blocks of groups."""
        if self.size <= FEW_GROUPS:
            yield self.weighted(1 - (1 - LEFT_OUT_WEIGHT) * np.eye(self.size))
            return
        (counts, discordant), removed = self._totals(), 1 - LEFT_OUT_WEIGHT
        lost = np.zeros((self.classes, self.size))
        for label, sorted_scores in enumerate(self.sorted_scores):
            involved, within = sorted_scores.by_group(self.size)
            lost[label] = removed * involved - removed**2 * within
        for start in range(0, self.size, 4096):
            block = slice(start, start + 4096)
            in_group = (self.to_counts @ self._confusion[:, block]).toarray()
            yield self._tally(counts - removed * in_group, discordant - lost[:, block])

    def _tally(self, counts: Floats, discordant: Floats) -> Tally:
        return self.tally_of(counts, discordant)

    def tally_of(self, counts: Floats, discordant: Floats) -> Tally:
        """`counts` are what the original `to_counts` makes of the entries."""
        tp, fn, fp, *observed = counts.reshape(-1, self.classes, counts.shape[-1])
        if not self.has_scores:
            discordant = np.full(tp.shape, np.nan)
        if self._distances is None:
            return Tally(tp, fn, fp, discordant)
        predicted = (tp + fp) / np.maximum((tp + fp).sum(axis=0), 1e-300)
        by_chance = (tp + fn) * (self._distances @ predicted)
        return Tally(tp, fn, fp, discordant, grade_errors=np.stack([*observed, by_chance]))

    def _confusion_bins(self) -> _Binning:
        ones = np.ones(len(self._entries))
        return _Binning(self.to_counts.shape[1], self._entries, self._groups, ones)

    @cached_property
    def _confusion(self) -> sparse.csc_array:
        return _BinSums([self._confusion_bins()], self.size).matrix

    @cached_property
    def _group_counts(self) -> Floats:
        entries = self.to_counts.shape[1]
        counts = np.bincount(self._entries * self.size + self._groups, None, entries * self.size)
        return self.to_counts @ counts.reshape(entries, self.size)

    @cached_property
    def _pairs(self) -> list[Floats]:
        return [sorted_scores.between_groups(self.size) for sorted_scores in self.sorted_scores]

    @cached_property
    def _bin_sums(self) -> list[_BinSums]:
        """Sums weights into the confusion matrix, then into each class's score bins."""
        bins = [self._confusion_bins()]
        for c in self.sorted_scores:
            ones = np.ones(len(c.positive_bin))
            bins.append(_Binning(c.n_bins, c.positive_bin, c.positive_group, ones))
            bins.append(_Binning(c.n_bins, c.negative_bin, c.negative_group, c.negative_share))
        # Whichever is smaller stays in the processor's cache: all the sums, or the weights.
        if sum(binning.size for binning in bins) <= self.size:
            return [_BinSums(bins, self.size)]
        return [_BinSums([binning], self.size) for binning in bins]


def concat_tallies(tallies: list[Tally]) -> Tally:
    """Concatenates tallies along their weightings."""
    by_field = zip(Tally._fields, zip(*tallies, strict=True), strict=True)
    return Tally(**{name: np.concatenate(p, axis=-1) for name, p in by_field if p[0] is not None})
