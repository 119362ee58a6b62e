"""A linear probe of findings: a logistic regression for each, with one strength for all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.columns.marks import Marks
from rankshift.config.recipes import FINDING_BALANCE
from rankshift.datasets.splits import stratified_group_split
from rankshift.training.fit.balance import Floats, mark_weights, positive_weights
from rankshift.training.fit.regression import (
    ABSENT_LOGIT,
    C_VALUES,
    DEFAULT_C,
    INNER_FOLDS,
    MAX_ITERATIONS,
    SEARCH_TOLERANCE,
    Regression,
)
from rankshift.training.fit.validation import findings_scores

TOLERANCE = 1e-4  # scikit-learn's


class Sigmoids(NamedTuple):
    weight: Floats  # (findings, features)
    bias: Floats
    has_converged: bool = True

    def logits(self, data: Floats) -> Floats:
        return data @ self.weight.T + self.bias


def fit_sigmoids(
    data: NDArray[np.floating],
    marks: Marks,
    weights: Floats,
    strength: float,
    start: Sigmoids | None = None,
    tolerance: float = TOLERANCE,
) -> Sigmoids:
    """What scikit-learn's `LogisticRegression(C=strength)` gives for each finding, with `weights`
    (items, findings) as sample weights. Fitting all at once reads `data` once per step.

    A finding without positives scores 0, and one without negatives 1.
    """
    present, absent = ((weights * (marks == mark)).sum(axis=0) for mark in (1, 0))
    free = (present > 0) & (absent > 0)
    weight, bias = np.zeros((len(free), data.shape[1])), np.where(present > 0, -1, 1) * ABSENT_LOGIT
    if not free.any():
        return Sigmoids(weight, bias)
    totals, truth = (present + absent)[free], marks[:, free] == 1
    shares = np.where(np.isnan(marks), 0, weights)[:, free] / totals
    penalty = 1 / (strength * totals[:, None])

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        slopes, intercepts = np.split(flat.reshape(len(totals), -1), [-1], axis=1)
        logits = data @ slopes.T.astype(data.dtype) + intercepts.T
        loss = (shares * np.logaddexp(0, np.where(truth, -logits, logits))).sum()
        errors = shares * (expit(logits) - truth)
        gradient = [errors.T.astype(data.dtype) @ data + penalty * slopes, errors.sum(axis=0)]
        return loss + (penalty * slopes**2).sum() / 2, np.column_stack(gradient).ravel()

    bias[free] = np.log(present[free] / absent[free])
    first = np.column_stack(start[:2] if start else [weight, bias])[free].ravel()
    limits = {"maxiter": MAX_ITERATIONS, "gtol": tolerance, "ftol": 1e-12}
    found = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=limits)
    fitted = found.x.reshape(len(totals), -1)
    weight[free], bias[free] = fitted[:, :-1], fitted[:, -1]
    return Sigmoids(weight, bias, found.nit < MAX_ITERATIONS)


def fit_findings(
    features: NDArray[np.float32],
    marks: Marks,
    groups: Sequence[str],
    balance: float = FINDING_BALANCE,
) -> Regression:
    """`features` is (items, features). As for classes, cross-validation chooses the strength."""
    with threadpool_limits(1, "blas"):
        scores = _cross_validate(features, marks, groups, balance)
        ranks = {c: (score["cv_macro_f1"], -score["cv_loss"]) for c, score in scores.items()}
        strength = max(ranks, key=ranks.__getitem__, default=DEFAULT_C)
        scaler = StandardScaler()
        data = scaler.fit_transform(features.astype(np.float64))
        fitted = fit_sigmoids(data, marks, _weights(marks, balance), strength)
    metrics = {"train_loss": findings_scores(marks, fitted.logits(data))["loss"]}
    metrics |= {"probe_c": strength, **scores.get(strength, {})}
    notes = []
    if not scores:
        notes.append(f"too few groups share a finding to cross-validate, so C is {DEFAULT_C:g}")
    if not fitted.has_converged:
        notes.append(f"the logistic regression has not converged in {MAX_ITERATIONS:,} iterations")
    return Regression.of(scaler, fitted.weight, fitted.bias, metrics, notes)


def _weights(marks: Marks, balance: float) -> Floats:
    return mark_weights(marks, positive_weights(marks, balance))


def _cross_validate(
    features: NDArray[np.float32], marks: Marks, groups: Sequence[str], balance: float
) -> dict[float, dict[str, float]]:
    """The scores of all held-out groups together, by C. Empty if none can be scored."""
    if (count := min(INNER_FOLDS, len(set(groups)))) < 2:
        return {}
    shares = [1 / count] * count
    folds = stratified_group_split(pd.Series(groups), pd.DataFrame(marks), shares, 0, "")
    logits, scored = np.zeros((len(C_VALUES), *marks.shape)), marks.copy()
    for fold in range(count):
        held_out, known = folds == fold, marks[folds != fold]
        # A finding that lies in one group is learned in the other folds, but can't be scored.
        is_learned = (known == 1).any(axis=0) & (known == 0).any(axis=0)
        scored[np.ix_(held_out, ~is_learned)] = np.nan
        scaler, weights, fitted = StandardScaler(), _weights(known, balance), None
        data = scaler.fit_transform(features[~held_out])
        others = scaler.transform(features[held_out])
        for index, strength in enumerate(C_VALUES):
            fitted = fit_sigmoids(data, known, weights, strength, fitted, SEARCH_TOLERANCE)
            logits[index, held_out] = fitted.logits(others)
    found = {c: findings_scores(scored, of_c) for c, of_c in zip(C_VALUES, logits, strict=True)}
    return {
        strength: {f"cv_{name}": score[name] for name in ("macro_f1", "loss")}
        for strength, score in found.items()
        if not np.isnan(score["macro_f1"])
    }
