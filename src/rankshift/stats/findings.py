"""The metrics of several findings. Each is a yes-or-no question, and all share their weights."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from rankshift.stats.metrics import FORMULAS, ClassMetrics, Formula, all_metrics
from rankshift.stats.tallies import (
    LEFT_OUT_WEIGHT,
    Floats,
    Ints,
    Mask,
    SortedScores,
    Tally,
)
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import COLUMNS_AT_ONCE, AveragePrecision

MOST_LANES = 256  # whose sums stay in the processor's cache


def _average_precision(rates: ClassMetrics) -> Floats:
    assert rates.tally.average_precision is not None
    return rates.tally.average_precision


FINDING_FORMULAS = {
    "mauroc": FORMULAS["mauroc"],
    "mean_average_precision": Formula(
        lambda m: m.macro(_average_precision(m)), macro=True, of_scores=True
    ),
    "macro_f1": FORMULAS["macro_f1"],
    "balanced_accuracy": Formula(
        lambda m: m.macro((m.recall + m.specificity) / 2), macro=True, chance=0.5
    ),
}


class FindingsTallier:
    """Counts one model's errors under any weighting of the groups, with a row per finding.

    `marks` (1, 0, or NaN for unscored), `called` and `order` have shape (items, findings), and
    `groups` (items,) indexes the `size` rows of the weights. AUROC and average precision order the
    items by `order`.
    """

    def __init__(self, marks: Floats, called: Mask, order: Floats, groups: Ints, size: int) -> None:
        self.size, self._findings = size, []
        for of_finding, calls, scores in zip(marks.T, called.T, order.T, strict=True):
            rows = np.flatnonzero(~np.isnan(of_finding))
            items = of_finding[rows] == 1, calls[rows], scores[rows], groups[rows]
            self._findings.append(_OneFinding(*items, size))

    def unweighted(self) -> Tally:
        return self.weighted(np.ones((self.size, 1)))

    def weighted(self, weights: Floats) -> Tally:
        """The counts under each column of `weights` (groups, weightings)."""
        starts = range(0, weights.shape[1], COLUMNS_AT_ONCE)
        blocks = (np.ascontiguousarray(weights[:, s : s + COLUMNS_AT_ONCE]) for s in starts)
        counts = [[finding.weighted(block) for finding in self._findings] for block in blocks]
        return _tally(np.concatenate(counts, axis=-1))

    def leave_one_out(self) -> Iterator[Tally]:
        yield _tally(np.array([finding.leave_one_out() for finding in self._findings]))


def _tally(counts: Floats) -> Tally:
    """From shape (findings, 6, weightings)."""
    tp, fn, fp, tn, discordant, precision = counts.swapaxes(0, 1)
    return Tally(tp, fn, fp, discordant, precision, tn=tn)


class OneFindingTallier:
    """The same counts of one finding, as the rows of a yes-or-no question's CLASSES."""

    def __init__(
        self, positive: Mask, called: Mask, scores: Floats, groups: Ints, size: int
    ) -> None:
        self._finding, self._size = _OneFinding(positive, called, scores, groups, size), size

    def unweighted(self) -> Tally:
        return self.weighted(np.ones((self._size, 1)))

    def weighted(self, weights: Floats) -> Tally:
        return self._two_classes(self._finding.weighted(weights))

    def leave_one_out(self) -> Iterator[Tally]:
        yield self._two_classes(self._finding.leave_one_out())

    @staticmethod
    def _two_classes(counts: Floats) -> Tally:
        tp, fn, fp, tn, discordant, precision = counts
        precision = np.where((tp + fn > 0) & (fp + tn > 0), precision, np.nan)
        rows = np.array([[tn, tp], [fp, fn], [fn, fp], [discordant, discordant]])
        return Tally(rows[0], rows[1], rows[2], rows[3], precision)


class _OneFinding:
    """Gives tp, fn, fp, tn, the discordant pairs and the average precision: (6, weightings).

    One sparse product sums the weights into bins, one for each distinct score of a positive: its
    positives, the negatives that first reach it, and those that tie with it. The running sums over
    these levels take most of the time, so the levels are cut into lanes that advance together.
    """

    def __init__(
        self, positive: Mask, called: Mask, scores: Floats, groups: Ints, size: int
    ) -> None:
        order = np.argsort(-scores)  # which speeds up every later search and sort
        positive, called = positive[order], called[order]
        scores, groups = scores[order], groups[order]
        self._items, self._size = (positive, scores, groups), size
        self._outcome = 2 * ~positive + ~called
        levels = np.unique(-scores[positive])
        level = np.searchsorted(levels, -scores)  # The last has the negatives below all positives.
        self._lanes = lanes = min(math.isqrt(4 * len(levels)) + 1, MOST_LANES)
        self._steps = steps = len(levels) // lanes + 1
        place = level % steps * 2 * lanes + level // steps  # among (steps, 2, lanes)
        is_tied = ~positive & (np.append(levels, np.nan)[level] == -scores)
        self._tied_places, tie = np.unique(place[is_tied], return_inverse=True)
        # Of the counts, only errors get entries: the others follow from the sums of the bins.
        is_wrong, bins = positive != called, steps * 2 * lanes
        rows = place + lanes * ~positive, bins + ~positive[is_wrong], bins + 2 + tie
        entries = np.concatenate(rows), np.concatenate([groups, groups[is_wrong], groups[is_tied]])
        ones = np.ones(len(entries[0]), np.float32)
        shape = bins + 2 + len(self._tied_places), size
        self._sums = sparse.csc_array((ones, np.array(entries, np.int32)), shape)

    def weighted(self, weights: Floats) -> Floats:
        sums, end = self._sums @ weights, self._steps * 2 * self._lanes
        bins = sums[:end].reshape(self._steps, 2, self._lanes, -1)
        (fn, fp), tied = sums[end : end + 2], sums[end + 2 :]
        in_lane = bins.sum(axis=0)
        reached = np.zeros_like(in_lane)
        np.cumsum(in_lane[:, :-1], axis=1, out=reached[:, 1:])
        found, false = reached
        discordant, precision, scratch = np.zeros((3, *found.shape), sums.dtype)
        tiny = np.finfo(sums.dtype).tiny
        for step in bins:
            reached += step
            discordant += np.multiply(step[0], false, out=scratch)
            np.add(found, false, out=scratch)
            scratch += tiny
            precision += np.multiply(step[0], np.divide(found, scratch, out=scratch), out=scratch)
        with_it, without = in_lane.sum(axis=1)
        pairs = discordant.sum(axis=0) - np.einsum("lw,lw->w", sums[self._tied_places], tied) / 2
        tp, tn = (with_it - fn).clip(0), (without - fp).clip(0)
        return np.array([tp, fn, fp, tn, pairs, precision.sum(axis=0) / (with_it + tiny)], float)

    def leave_one_out(self) -> Floats:
        (positive, scores, groups), size = self._items, self._size
        observed, removed = self.weighted(np.ones((size, 1))), 1 - LEFT_OUT_WEIGHT
        in_group = np.bincount(self._outcome * size + groups, None, 4 * size).reshape(4, size)
        pairs = SortedScores.build(scores, 1, positive.astype(np.intp), groups)
        involved, within = pairs.by_group(size)
        discordant = observed[4] - removed * involved + removed**2 * within
        precision = AveragePrecision(positive, scores, groups, size).leave_one_out()
        return np.vstack([observed[:4] - removed * in_group, discordant, precision])


def point_scores(
    marks: Floats, scores: Floats, thresholds: Floats | float = 0.5
) -> dict[str, float]:
    """Every metric of `marks` and `scores` (items, findings), NaN where undefined."""
    scores = np.asarray(scores, np.float64)
    called = scores >= lowest_positive(thresholds)
    tally = FindingsTallier(marks, called, scores, np.zeros(len(marks), np.intp), 1).unweighted()
    return dict(
        zip(FINDING_FORMULAS, all_metrics(tally, FINDING_FORMULAS)[:, 0].tolist(), strict=True)
    )
