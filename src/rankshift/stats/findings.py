"""The metrics of several findings. Each is a yes-or-no question, and all share their weights."""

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
    running_sum,
)
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import COLUMNS_AT_ONCE, AveragePrecision

LEVELS_AT_ONCE = 1024  # whose sums stay in the processor's cache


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


class _OneFinding:
    """Gives tp, fn, fp, tn, the discordant pairs and the average precision: (6, weightings).

    One sparse product sums the weights into the four counts and into bins, one for each distinct
    score of a positive: its positives, the negatives that first reach it, and those that tie.
    """

    def __init__(
        self, positive: Mask, called: Mask, scores: Floats, groups: Ints, size: int
    ) -> None:
        self._items, self._size = (positive, scores, groups), size
        self._outcome = 2 * ~positive + ~called
        levels = np.unique(-scores[positive])
        self._levels = count = len(levels)
        level = np.searchsorted(levels, -scores)
        is_tied = ~positive & (np.append(levels, np.nan)[level] == -scores)
        self._tied_levels, tie = np.unique(level[is_tied], return_inverse=True)
        # Of the counts, only errors get entries: the others follow from the sums of the bins.
        is_wrong = positive != called
        rows = [np.where(positive, level, count + level), 2 * count + 3 + tie]
        rows += [2 * count + 1 + ~positive[is_wrong]]
        entries = np.concatenate(rows), np.concatenate([groups, groups[is_tied], groups[is_wrong]])
        shape = 2 * count + 3 + len(self._tied_levels), size
        ones = np.ones(len(entries[0]), np.float32)
        self._sums = sparse.csc_array((ones, np.array(entries, np.int32)), shape)

    def weighted(self, weights: Floats) -> Floats:
        count, sums = self._levels, self._sums @ weights
        positives, negatives, (below, fn, fp) = np.split(sums, [count, 2 * count, 2 * count + 3])[
            :3
        ]
        with_it, above, precision, discordant = np.zeros((4, weights.shape[1]), sums.dtype)
        tiny = np.finfo(sums.dtype).tiny
        for start in range(0, count, LEVELS_AT_ONCE):
            at = slice(start, start + LEVELS_AT_ONCE)
            found, false = running_sum(positives[at], with_it), running_sum(negatives[at], above)
            with_it, above = found[-1].copy(), false[-1].copy()
            discordant += np.einsum("lw,lw->w", positives[at], false)
            false += found
            found /= np.maximum(false, tiny, out=false)
            precision += np.einsum("lw,lw->w", positives[at], found)
        discordant -= np.einsum("lw,lw->w", positives[self._tied_levels], sums[2 * count + 3 :]) / 2
        tp, tn = (with_it - fn).clip(0), (above + below - fp).clip(0)
        return np.array([tp, fn, fp, tn, discordant, precision / (with_it + tiny)], np.float64)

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
