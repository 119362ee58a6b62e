"""The metrics of a yes-or-no decision, from counts under any weights of the groups."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rankshift.stats.class_mix import MixTallier, tally_at_mixes
from rankshift.stats.metrics import ClassMetrics, ClassTerms, Formula, safe_divide
from rankshift.stats.tallies import (
    LEFT_OUT_WEIGHT,
    VERY_MANY_GROUPS,
    Floats,
    Ints,
    Tallier,
    Tally,
    concat_tallies,
)

NEGATIVE, POSITIVE = CLASSES = ("negative", "positive")
COLUMNS_AT_ONCE = 32
SUMS_AT_ONCE = 150_000  # which stay in the processor's cache
EXACT_GROUPS = 256  # that the jackknife really leaves out; the others move the score too little
MANY_LEVELS, EXACT_GROUPS_IF_SMOOTH = 500, 8  # with so many distinct positives, far fewer matter


def _of_class(rates: ClassMetrics, label: str, term: Floats, divisor: Floats) -> ClassTerms:
    terms = np.zeros_like(rates.support)
    terms[CLASSES.index(label)] = term
    return ClassTerms(terms, divisor)


def _recall(label: str) -> Formula:
    row = CLASSES.index(label)
    return Formula(
        lambda m: _of_class(m, label, m.tally.tp[row], m.support[row]),
        macro=False,
        of_recall=True,
        true_class=label,
    )


def _predictive_value(label: str) -> Formula:
    """Undefined where only one class occurs, as it would then say nothing of the model."""
    row = CLASSES.index(label)
    return Formula(
        lambda m: _of_class(m, label, m.tally.tp[row], m.predicted[row] * m.present.all(axis=0)),
        macro=True,
        predicted_class=label,
    )


def _average_precision(rates: ClassMetrics) -> ClassTerms:
    value = rates.tally.average_precision
    assert value is not None, "only a YesNoTallier counts it"
    return _of_class(rates, POSITIVE, value, np.ones_like(value))


YES_NO_FORMULAS = {
    "auroc": Formula(lambda m: m.macro(m.auroc), macro=True, of_scores=True, chance=0.5),
    "average_precision": Formula(_average_precision, macro=True, of_scores=True),
    "sensitivity": _recall(POSITIVE),
    "specificity": _recall(NEGATIVE),
    "ppv": _predictive_value(POSITIVE),
    "npv": _predictive_value(NEGATIVE),
}
YES_NO_METRICS = tuple(YES_NO_FORMULAS)
F1 = Formula(
    lambda m: _of_class(m, POSITIVE, 2 * m.tally.tp[1], m.support[1] + m.predicted[1]), macro=True
)
# With one finding's part of macro F1 and of balanced accuracy, which nobody asks for by name.
TWO_SIDED_FORMULAS = YES_NO_FORMULAS | {
    "f1": F1,
    "mean_recall": Formula(lambda m: m.macro(m.recall), macro=True, chance=0.5),
}
# By a metric of several findings: the one of each finding that it is the mean of.
OF_ONE_FINDING = {
    "macro_f1": "f1",
    "mauroc": "auroc",
    "balanced_accuracy": "mean_recall",
    "macro_recall": "sensitivity",
}


def both_sides(scores: Floats) -> Floats:
    """A finding's scores, with a last axis for CLASSES."""
    return np.stack([1 - scores, scores], axis=-1)


class YesNoTallier:
    """A `Tallier` of CLASSES that also gives the average precision.

    `positive`, `called`, `scores` and `groups` have shape (items,). With a `prevalence`, every
    weighting is brought to that share of positives.
    """

    def __init__(
        self,
        positive: NDArray[np.bool_],
        called: NDArray[np.bool_],
        scores: Floats,
        groups: Ints,
        size: int,
        prevalence: float | None = None,
    ) -> None:
        decisions = np.column_stack([~called, called]).astype(np.float64)
        items = positive.astype(np.intp), decisions, groups, size, True, scores[:, None] * [-1, 1]
        self.prevalence = prevalence
        self._precision = AveragePrecision(positive, scores, groups, size)
        self._counts = (
            Tallier(*items)
            if prevalence is None
            else MixTallier(np.array([1 - prevalence, prevalence]), *items)
        )

    def unweighted(self) -> Tally:
        precision = self._precision.observed(self.prevalence)
        return self._counts.unweighted()._replace(average_precision=precision)

    def weighted(self, weights: Floats) -> Tally:
        precision = self._precision.weighted(weights, self.prevalence)
        return self._counts.weighted(weights)._replace(average_precision=precision)

    @property
    def splits_cheaply(self) -> bool:
        return self._counts.splits_cheaply

    def split(self, chosen: Floats, groups: Ints | None = None) -> tuple[Tally, Tally]:
        inside, outside = self._counts.split(chosen, groups)
        within, beyond = self._precision.split(chosen, groups, self.prevalence)
        return inside._replace(average_precision=within), outside._replace(average_precision=beyond)

    def leave_one_out(self) -> Iterator[Tally]:
        precision = self._precision.leave_one_out(self.prevalence)
        counts = concat_tallies(list(self._counts.leave_one_out()))
        yield counts._replace(average_precision=precision)

    def at_mixes(self, mixes: Floats) -> Tally:
        """The observed counts at each of `mixes` (2, mixes), as that many weightings."""
        precision = self._precision.observed(mixes[1] / mixes.sum(axis=0))
        return tally_at_mixes(self._counts, mixes)._replace(average_precision=precision)


class AveragePrecision:
    """As in scikit-learn, of `positive`, `scores` and `groups` (items,), in `size` groups.

    A `prevalence` weighs the negatives so that the positives have that share.
    """

    def __init__(
        self, positive: NDArray[np.bool_], scores: Floats, groups: Ints, size: int
    ) -> None:
        levels = np.unique(-scores[positive])
        # An item counts from the first level of positives that it reaches. The last bin has the
        # negatives that reach none.
        bins = np.searchsorted(levels, -scores)
        self.size, self._shape = size, (len(levels) + 1, size)
        self._positives = self._counts(bins[positive], groups[positive])
        self._negatives = self._counts(bins[~positive], groups[~positive])
        self._lanes = _Lanes(len(levels) + 1)
        self._in_lanes = self._lanes.arrange(self._positives), self._lanes.arrange(self._negatives)

    def _counts(self, bins: Ints, groups: Ints) -> sparse.csc_array:
        return sparse.csc_array((np.ones(len(bins)), (bins, groups)), self._shape)

    def weighted(self, weights: Floats, prevalence: Floats | float | None = None) -> Floats:
        """Under each column of `weights` (groups, weightings). NaN unless both classes occur."""
        width = self._lanes.width
        starts = range(0, weights.shape[1], width)
        blocks = (weights[:, s : s + width].astype(np.float64) for s in starts)
        positives, negatives = self._in_lanes
        return np.concatenate(
            [self._lanes.score(positives @ w, negatives @ w, prevalence) for w in blocks]
        )

    def split(self, chosen: Floats, groups: Ints | None, prevalence: float | None) -> Floats:
        """Of the subsets that `Tallier.split` takes, and of the rest: shape (2, subsets)."""
        chosen = chosen.astype(np.float64)
        inside = [(side if groups is None else side[:, groups]) @ chosen for side in self._in_lanes]
        outside = [total - part for total, part in zip(self._lane_totals, inside, strict=True)]
        return np.array([self._lanes.score(p, n, prevalence) for p, n in (inside, outside)])

    @cached_property
    def _lane_totals(self) -> list[Floats]:
        return [side.sum(axis=1)[:, None] for side in self._in_lanes]

    def bins(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weight of the positives and of the negatives in each bin, highest scores first."""
        return self._positives @ weights, self._negatives @ weights

    def observed(self, prevalence: Floats | float | None = None) -> Floats:
        """With every weight 1: shape (1,), or that of `prevalence`."""
        return self.weighted(np.ones((self.size, 1)), prevalence)

    def leave_one_out(self, prevalence: float | None = None) -> Floats:
        """Without each group in turn: shape (groups,). Exact for the most influential groups,
        and by the derivative for the others."""
        removed, observed = 1 - LEFT_OUT_WEIGHT, self.observed(prevalence)
        if np.isnan(observed[0]):
            return np.full(self.size, np.nan)
        derivative = self._derivative(prevalence)
        left_out = observed - removed * derivative
        is_smooth = self.size > VERY_MANY_GROUPS and self._shape[0] > MANY_LEVELS
        exact = _largest(np.abs(derivative), EXACT_GROUPS_IF_SMOOTH if is_smooth else EXACT_GROUPS)
        sides = list(
            zip(self._lane_totals, (side[:, exact] for side in self._in_lanes), strict=True)
        )
        for start in range(0, len(exact), self._lanes.width):
            block = slice(start, start + self._lanes.width)
            positives, negatives = (
                total - removed * own[:, block].toarray(order="C") for total, own in sides
            )
            left_out[exact[block]] = self._lanes.score(positives, negatives, prevalence)
        return left_out

    def _totals(self) -> tuple[Floats, Floats]:
        return self._positives.sum(axis=1), self._negatives.sum(axis=1)

    def _derivative(self, prevalence: float | None) -> Floats:
        """Of the score, by each group's weight: shape (groups,)."""
        positives, negatives = self._totals()
        scale = _negative_weight(positives.sum(), negatives.sum(), prevalence)
        tp, fp = positives.cumsum(), scale * negatives.cumsum()
        share, precision = positives / tp[-1], tp / (tp + fp)
        by_tp, by_fp = share * fp / (tp + fp) ** 2, -share * tp / (tp + fp) ** 2
        by_positive = (precision - share @ precision) / tp[-1] + by_tp[::-1].cumsum()[::-1]
        by_negative = scale * by_fp[::-1].cumsum()[::-1]
        if prevalence is not None:  # the negatives' weight follows both classes' totals
            by_positive = by_positive + by_fp @ fp / positives.sum()
            by_negative = by_negative - by_fp @ fp / negatives.sum()
        return by_positive @ self._positives + by_negative @ self._negatives


def _largest(values: Floats, count: int) -> Ints:
    """The indices of so many, the earlier ones of a tie, without sorting all the others."""
    place = max(len(values) - count, 0)
    candidates = np.flatnonzero(values >= np.partition(values, place)[place])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def _negative_weight(
    positives: Floats, negatives: Floats, prevalence: Floats | float | None
) -> Floats | float:
    if prevalence is None:
        return 1.0
    return safe_divide(positives * (1 - prevalence), np.asarray(negatives * prevalence))


class _Lanes:
    """Cuts `bins` into lanes, whose running sums advance together, as NumPy's own are slow."""

    def __init__(self, bins: int) -> None:
        self.bins, self.steps = bins, math.isqrt(bins // 4) + 1
        self.lanes = -(-bins // self.steps)
        self.width = max(COLUMNS_AT_ONCE, SUMS_AT_ONCE // bins)  # weightings to score together

    def arrange(self, counts: sparse.csc_array) -> sparse.csc_array:
        """`counts` (bins, groups) with every lane's first bin, then every lane's second, ..."""
        lane, step = np.divmod(counts.indices, self.steps)
        shape = self.steps * self.lanes, counts.shape[1]
        return sparse.csc_array((counts.data, step * self.lanes + lane, counts.indptr), shape)

    def score(
        self, positives: Floats, negatives: Floats, prevalence: Floats | float | None
    ) -> Floats:
        """The average precision, from the weight in the arranged bins (bins, weightings)."""
        positives, negatives = (
            side.reshape(self.steps, self.lanes, -1) for side in (positives, negatives)
        )
        (tp, with_it), (fp, without) = map(_before_each_lane, (positives, negatives))
        scale = _negative_weight(with_it, without, prevalence)
        terms = np.empty((self.lanes, self.steps, max(len(with_it), np.size(scale))))
        for step in range(self.steps):
            tp += positives[step]
            fp += negatives[step]
            called = tp + (fp if prevalence is None else fp * scale)
            called += 1e-300
            np.divide(positives[step] * tp, called, out=terms[:, step])
        summed = terms.reshape(-1, terms.shape[-1])[: self.bins].sum(axis=0)
        return safe_divide(summed, with_it * (without > 0), np.nan)


def _before_each_lane(weights: Floats) -> tuple[Floats, Floats]:
    """Of (steps, lanes, weightings): the sum of the earlier lanes, and that of all."""
    sums = np.zeros((weights.shape[1] + 1, weights.shape[2]))
    np.cumsum(weights.sum(axis=0), axis=0, out=sums[1:])
    return sums[:-1], sums[-1]
