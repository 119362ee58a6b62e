"""How well predicted risks match the outcomes. `positive` and `risks` have shape (items,)."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from rankshift.stats.tallies import Floats, Mask

SMALLEST_RISK = 1e-12  # risks of exactly 0 and 1 have no log-odds
BINS = 10


def _log_odds(risks: Floats) -> Floats:
    return logit(risks.clip(SMALLEST_RISK, 1 - SMALLEST_RISK))


def calibration_slope(positive: Mask, risks: Floats) -> float:
    """The slope of a logistic regression on the risks' log-odds: below 1 if they are too extreme.

    NaN where the classes don't overlap, as no slope is then steep enough.
    """
    x = _log_odds(risks)
    ones, zeros = x[positive], x[~positive]
    if not (len(ones) and len(zeros) and ones.min() < zeros.max() and zeros.min() < ones.max()):
        return np.nan
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])

    def loss(weights: Floats) -> tuple[float, Floats]:
        z = design @ weights
        mean = float(np.mean(np.logaddexp(0, z) - positive * z))
        return mean, (expit(z) - positive) @ design / len(x)

    def hessian(weights: Floats) -> Floats:
        fitted = expit(design @ weights)
        return (design.T * (fitted * (1 - fitted))) @ design / len(x)

    fit = minimize(loss, np.zeros(2), jac=True, hess=hessian, method="trust-exact", tol=1e-9)
    return float(fit.x[1] / x.std())


def calibration_intercept(positive: Mask, risks: Floats) -> float:
    """What to add to the log-odds so that the mean risk is right: below 0 if risks are too high.

    NaN unless both classes occur.
    """
    if positive.all() or not positive.any():
        return np.nan
    x, observed = _log_odds(risks), positive.mean()
    return float(brentq(lambda shift: expit(x + shift).mean() - observed, -60, 60))


def risk_bins(positive: Mask, risks: Floats) -> Floats:
    """Per tenth of the items by risk: items, summed risk, positives. Shape (3, BINS).

    Equal risks share a bin, so some bins may be empty.
    """
    index = np.searchsorted(np.sort(risks), risks) * BINS // len(risks)
    return np.array([np.bincount(index, values, BINS) for values in (None, risks, positive)], float)
