"""Single intervals: from the cluster jackknife, for proportions, and from draws."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr, stdtrit

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints

LEVEL = 0.95
TAIL = (1 - LEVEL) / 2
TIED = 1e-12  # scores this close differ by rounding alone


def jackknife_terms(left_out: Floats) -> Floats:
    """From leave-one-group-out scores (..., groups), terms whose squares sum to the variance."""
    groups = left_out.shape[-1]
    return (left_out - left_out.mean(axis=-1, keepdims=True)) * np.sqrt((groups - 1) / groups)


def terms_among(terms: Floats, kept: Ints) -> Floats:
    """The `jackknife_terms` (..., kept) that leaving out only the groups `kept` would give."""
    groups = terms.shape[-1]
    return jackknife_terms(terms[..., kept] * np.sqrt(groups / max(groups - 1, 1)))


def effective_dof(variance: Floats, fourth_powers: Floats, groups: int) -> Floats:
    """Satterthwaite's degrees of freedom of a jackknife variance: few if few groups carry it.

    The arguments are the sums of the terms' squares and fourth powers.
    """
    spread = fourth_powers - variance**2 / groups
    return safe_divide(2 * variance**2, spread, np.inf).clip(1, max(groups - 1, 1))


def welch_dof(variance: Floats, denominator: Floats) -> Floats:
    """Welch's degrees of freedom. `denominator` sums variance² / dof over the components."""
    return safe_divide(variance**2, denominator, 1.0)


def logit_interval(
    value: Floats, variance: Floats, dof: Floats, minimum: float = 0.0, tail: float = TAIL
) -> tuple[Floats, Floats]:
    """Low and high of scores between `minimum` and 1, each missed with the chance `tail`.

    It is symmetric on the logit scale, as a score near a bound varies less than further in.
    """
    span = 1 - minimum
    scaled = ((value - minimum) / span).clip(0, 1)
    margin = stdtrit(dof, 1 - tail) * np.sqrt(variance)
    logit_margin = safe_divide(margin / span, scaled * (1 - scaled))
    low, high = (minimum + span * expit(logit(scaled) + sign * logit_margin) for sign in (-1, 1))
    return np.minimum(low, value), np.maximum(high, value)


def percentile_interval(draws: Floats, groups: int) -> tuple[Floats, Floats]:
    """The 95% interval of bootstrap draws (..., draws): low and high, each (...).

    The percentiles are widened for few groups (Hesterberg 2015). NaN with fewer than two.
    """
    if groups < 2 or not draws.shape[-1]:
        return np.full(draws.shape[:-1], np.nan), np.full(draws.shape[:-1], np.nan)
    # The Bayesian bootstrap's variance of a mean is (n - 1) / (n + 1) of the unbiased one.
    tail = ndtr(np.sqrt((groups + 1) / (groups - 1)) * stdtrit(groups - 1, TAIL))
    ordered = np.sort(draws, axis=-1)
    trimmed = int(tail * draws.shape[-1])
    return ordered[..., trimmed], ordered[..., -1 - trimmed]


def effective_size(share: Floats, variance: Floats, items: ArrayLike, groups: ArrayLike) -> Floats:
    """How many independent items would give a share this variance (after Korn and Graubard).

    It is at most `items`. Where no variation shows, it is the number of groups.
    """
    item_variance = (share * (1 - share)).clip(0)
    effective = np.minimum(items, safe_divide(item_variance, variance))
    return np.where(np.minimum(item_variance, variance) > TIED, effective, groups)


def proportion_interval(
    share: ArrayLike,
    variance: ArrayLike,
    items: ArrayLike,
    groups: ArrayLike,
    dof: ArrayLike,
    tail: float = TAIL,
) -> tuple[Floats, Floats]:
    """Low and high of a share of `items`, given its variance over `groups`.

    It is Wilson's, at the `effective_size`. NaN below two groups.
    """
    share, variance, groups = np.asarray(share, float), np.asarray(variance), np.asarray(groups)
    item_variance = (share * (1 - share)).clip(0)
    size = effective_size(share, variance, items, groups)
    shrinkage = safe_divide(stdtrit(dof, 1 - tail) ** 2, np.where(groups < 2, 0, size), np.nan)
    margin = np.sqrt(shrinkage * item_variance + shrinkage**2 / 4)
    low, high = ((share + shrinkage / 2 + sign * margin) / (1 + shrinkage) for sign in (-1, 1))
    return np.minimum(low.clip(0), share), np.maximum(high.clip(max=1), share)


def margin_of_the_mean(draws: Floats) -> Floats:
    """The 95% margin (...) of the mean of `draws` (..., draws). It is no sampling error."""
    count = draws.shape[-1]
    return stdtrit(count - 1, 1 - TAIL) * draws.std(axis=-1, ddof=1) / np.sqrt(count)
