"""Average precision under any weights of the groups, sorting only once."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import LEFT_OUT_WEIGHT, Floats, Ints

COLUMNS_AT_ONCE = 32
EXACT_GROUPS = 256  # that the jackknife really leaves out; the others move the score too little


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

    def _counts(self, bins: Ints, groups: Ints) -> sparse.csc_array:
        return sparse.csc_array((np.ones(len(bins)), (bins, groups)), self._shape)

    def weighted(self, weights: Floats, prevalence: Floats | float | None = None) -> Floats:
        """Under each column of `weights` (groups, weightings). NaN unless both classes occur."""
        starts = range(0, weights.shape[1], COLUMNS_AT_ONCE)
        blocks = (weights[:, start : start + COLUMNS_AT_ONCE] for start in starts)
        return np.concatenate(
            [_of_bins(self._positives @ b, self._negatives @ b, prevalence) for b in blocks]
        )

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
        positives, negatives = self._totals()
        exact = np.argsort(-np.abs(derivative), kind="stable")[:EXACT_GROUPS]
        for start in range(0, len(exact), COLUMNS_AT_ONCE):
            groups = exact[start : start + COLUMNS_AT_ONCE]
            left_out[groups] = _of_bins(
                positives[:, None] - removed * self._positives[:, groups].toarray(),
                negatives[:, None] - removed * self._negatives[:, groups].toarray(),
                prevalence,
            )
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


def _negative_weight(
    positives: Floats, negatives: Floats, prevalence: Floats | float | None
) -> Floats | float:
    if prevalence is None:
        return 1.0
    return safe_divide(positives * (1 - prevalence), np.asarray(negatives * prevalence))


def _of_bins(positives: Floats, negatives: Floats, prevalence: Floats | float | None) -> Floats:
    """From the weight in each bin (bins, weightings), highest scores first."""
    tp, fp = positives.cumsum(axis=0), negatives.cumsum(axis=0)
    called = tp + fp * _negative_weight(tp[-1], fp[-1], prevalence)
    summed = (positives * tp / np.maximum(called, 1e-300)).sum(axis=0)
    return safe_divide(summed, tp[-1] * (fp[-1] > 0), np.nan)
