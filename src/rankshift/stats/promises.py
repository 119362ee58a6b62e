"""Thresholds that carry a sensitivity to a new site: by a few labels, or by its prevalence."""

import math

import numpy as np
from scipy.special import betaincinv

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints, Mask


def positives_needed(sensitivity: float, confidence: float) -> int:
    """How many independent positives it takes to promise that, if none of them is missed."""
    return math.ceil(round(math.log(1 - confidence) / math.log(sensitivity), 9))


def miss_bounds(
    weights: Floats, groups: Ints, confidence: float, unseen: float = 0.0, widening: float = 1.0
) -> Floats:
    """The share of positives that may be missed, if the first 0, 1, 2... of these are.

    `weights` and `groups` (positives,) are in the order of the scores, lowest first. The bound is a
    quantile of the Bayesian bootstrap over groups, with one more group that is missed whole,
    taken as a beta distribution. That group weighs as much as a typical positive's, or
    `unseen` if that is more. For independent positives of equal weight, it is the exact binomial
    bound. `widening` multiplies the variance.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    extra = max(sizes @ sizes / sizes.sum(), unseen)
    # What each positive's group had missed before it.
    by_group = np.argsort(groups, kind="stable")
    earlier = np.empty(len(groups))
    earlier[by_group] = weights[by_group].cumsum() - weights[by_group]
    earlier -= (sizes.cumsum() - sizes)[groups]

    def running(first: float, steps: Floats) -> Floats:
        return np.append(first, steps[:-1]).cumsum()

    share = running(extra, weights) / (total := sizes.sum() + extra)
    squares = running(extra**2, weights * (2 * earlier + weights))
    products = running(extra**2, weights * sizes[groups])
    variance = (squares - 2 * share * products + share**2 * (sizes @ sizes + extra**2)) / total**2
    size = safe_divide(share * (1 - share), variance * widening, len(weights) + 1)
    return betaincinv(share * size, (1 - share) * size, confidence)


def may_miss(
    chances: Floats, groups: Ints, sensitivity: float, confidence: float, unseen: float = 0.0
) -> int | None:
    """How many of the labelled positives may lie below a threshold that keeps the promise, or None
    if they are too few for any. The arguments are as for `miss_bounds`.

    As far as the labels allow, it also holds for the site's unlabelled items alone. They are a
    sample too, and harder than all if the labels went to the likely positives.
    """

    def most(weights: Floats, unseen: float, widening: float) -> int:
        bounds = miss_bounds(weights, groups, confidence, unseen, widening)
        return int(np.argmax(~np.append(bounds <= 1 - sensitivity + 1e-12, False))) - 1

    if (of_all := most(1 / chances, unseen, 1)) < 0:
        return None
    if (others := 1 / chances - 1).sum() < len(chances) / 4:  # hardly any is left
        return of_all
    return min(of_all, max(most(others, unseen - 1, 1 + len(chances) / others.sum()), 0))


def matched_threshold(scores: Floats, share: float) -> float:
    """The highest threshold that flags at least this `share` of the `scores` (items,)."""
    flagged = np.clip(math.ceil(round(share * len(scores), 9)), 1, len(scores))
    return float(np.sort(scores)[-flagged])


def rates_at_share(
    positive: Mask, scores: Floats, share: float, prevalences: Floats
) -> tuple[Floats, Floats]:
    """The sensitivity and specificity (prevalences,) at which these `scores` would flag that
    `share` of a site with each prevalence. `positive` and `scores` have shape (items,)."""
    levels = np.append(np.inf, np.unique(scores)[::-1])
    found, alarms = (
        1 - np.searchsorted(np.sort(scores[side]), levels) / side.sum()
        for side in (positive, ~positive)
    )
    flagged = [p * found + (1 - p) * alarms for p in prevalences]
    sensitivity, false_alarms = (
        np.array([np.interp(share, shares, rate) for shares in flagged]) for rate in (found, alarms)
    )
    return sensitivity, 1 - false_alarms
