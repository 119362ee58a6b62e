"""Thresholds on a score, and what is reached at each. Positive means at least the threshold.

Everywhere, `positive` and the scores have shape (items,).
"""

from typing import Any

import numpy as np

from rankshift.stats.tallies import Floats, Mask

# Scores within this share of each other are tied: in floating point, 0.1 + 0.7 is below 0.8.
ROUNDING = 1e-13


def lowest_positive(threshold: Any, rounding: float = ROUNDING) -> Any:
    """The lowest score that counts as reaching a threshold, or each of an array of them."""
    return threshold * (1 - rounding)


def _reaching(share: float, scores: Floats, weights: Floats | None) -> float:
    """The lowest of the scores up to which they make up the share."""
    order = np.argsort(scores)
    sizes = np.arange(1, len(scores) + 1) if weights is None else weights[order].cumsum()
    needed = round(share * sizes[-1], 9)  # in floating point, 0.07 × 100 exceeds 7
    return float(scores[order[np.searchsorted(sizes[:-1].round(9), needed)]])


def for_sensitivity(
    positive: Mask, scores: Floats, wanted: float, weights: Floats | None = None
) -> float:
    """The highest threshold that reaches the sensitivity. There must be a positive item.

    Each item stands for `weights` items.
    """
    return -_reaching(wanted, -scores[positive], None if weights is None else weights[positive])


def for_specificity(
    positive: Mask, scores: Floats, wanted: float, weights: Floats | None = None
) -> float:
    """The lowest threshold that reaches the specificity. There must be a negative item."""
    last = _reaching(wanted, scores[~positive], None if weights is None else weights[~positive])
    return float(np.nextafter(last * (1 + 2 * ROUNDING), np.inf))  # above all that tie with it


def roc_and_precision(positive: Mask, scores: Floats, sensitivities: Floats) -> Floats:
    """The best specificity and its PPV at each of `sensitivities`: shape (2, sensitivities).

    Both classes must occur. Tied items are taken in equal parts, so the ROC curve is straight
    across a tie.
    """
    levels, tied_tp = np.unique(-scores[positive], return_counts=True)
    negatives = np.sort(-scores[~positive])
    above, reached = (np.searchsorted(negatives, levels, side) for side in ("left", "right"))
    tp = np.maximum(np.round(sensitivities * tied_tp.sum(), 9), 1e-9)
    level = np.searchsorted(tied_tp.cumsum(), tp)
    untaken = (tied_tp.cumsum()[level] - tp) / tied_tp[level]
    fp = reached[level] - untaken * (reached - above)[level]
    return np.stack([1 - fp / len(negatives), tp / (tp + fp)])


def net_benefit(positive: Mask, risks: Floats, thresholds: Floats) -> Floats:
    """Per item, of acting on every risk of at least each threshold (Vickers and Elkin 2006)."""
    tp, fp = (
        len(of_class) - np.searchsorted(np.sort(of_class), lowest_positive(thresholds))
        for of_class in (risks[positive], risks[~positive])
    )
    return (tp - fp * thresholds / (1 - thresholds)) / len(risks)
