"""A linear probe's logistic regression, with its strength chosen by cross-validation."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.datasets.splits import stratified_group_split

C_VALUES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)  # from the strongest penalty
DEFAULT_C = 1.0  # scikit-learn's
INNER_FOLDS = 5
MAX_ITERATIONS = 1000
ABSENT_LOGIT = -1e4  # gives a probability of exactly 0, and is finite

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Regression:
    """Logits are `(features - mean) / std @ weight.T + bias`."""

    arrays: dict[str, NDArray[np.float32]]  # mean, std, weight and bias
    metrics: dict[str, float]
    warnings: tuple[str, ...]


def fit_regression(
    features: NDArray[np.float32], labels: Labels, groups: Sequence[str], classes: int
) -> Regression:
    """`features` is (items, features), and `labels` has at least two of the `classes` indices."""
    data, notes = features.astype(np.float64), []
    # One thread, so that the result is the same whatever the number of cores.
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        losses = _cross_validate(data, labels, groups, classes)
        strength = min(losses, key=losses.__getitem__, default=DEFAULT_C)
        scaler = StandardScaler()
        data = scaler.fit_transform(data)
        model = LogisticRegression(C=strength, max_iter=MAX_ITERATIONS).fit(data, labels)
    weight, bias = _coefficients(model, classes)
    metrics = {"train_loss": _log_losses(model, data, labels, classes).mean(), "probe_c": strength}
    if losses:
        metrics["cv_loss"] = losses[strength]
    else:
        notes.append(f"too few groups share a class to cross-validate, so C is {DEFAULT_C:g}")
    if model.n_iter_.max() >= MAX_ITERATIONS:
        notes.append(f"the logistic regression has not converged in {MAX_ITERATIONS:,} iterations")
    arrays = {"mean": scaler.mean_, "std": scaler.scale_, "weight": weight, "bias": bias}
    return Regression(
        {name: array.astype(np.float32) for name, array in arrays.items()},
        {name: float(value) for name, value in metrics.items()},
        tuple(notes),
    )


def _cross_validate(
    data: Floats, labels: Labels, groups: Sequence[str], classes: int
) -> dict[float, float]:
    """The mean log loss of held-out groups by C, until it rises. Empty if none can be scored."""
    folds, splits = inner_folds(labels, groups), []
    for fold in np.unique(folds):
        train = folds != fold
        # A class that lies in one group is learned in the other folds, but can't be scored.
        scored = ~train & np.isin(labels, labels[train])
        if scored.any() and len(set(labels[train])) > 1:
            model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
            splits.append((train, scored, StandardScaler().fit(data[train]), model))
    losses: dict[float, float] = {}
    for strength in C_VALUES if splits else ():
        held_out = []
        for train, scored, scaler, model in splits:
            model.set_params(C=strength).fit(scaler.transform(data[train]), labels[train])
            held_out += [
                _log_losses(model, scaler.transform(data[scored]), labels[scored], classes)
            ]
        losses[strength] = math.fsum(np.concatenate(held_out)) / sum(map(len, held_out))
        if losses[strength] > min(losses.values()):
            break  # weaker penalties only overfit more, and take the longest to fit
    return losses


def inner_folds(labels: Labels, groups: Sequence[str]) -> NDArray[np.intp]:
    """Each item's fold. Groups stay whole, and each class is spread over the folds."""
    count = min(INNER_FOLDS, len(set(groups)))
    return stratified_group_split(pd.Series(groups), pd.Series(labels), [1 / count] * count, 0, "")


def _coefficients(model: LogisticRegression, classes: int) -> tuple[Floats, Floats]:
    weight, bias = np.zeros((classes, model.n_features_in_)), np.full(classes, ABSENT_LOGIT)
    bias[model.classes_] = 0
    fitted = model.classes_[-len(model.coef_) :]  # of two classes, only the second has weights
    weight[fitted], bias[fitted] = model.coef_, model.intercept_
    return weight, bias


def _log_losses(model: LogisticRegression, data: Floats, labels: Labels, classes: int) -> Floats:
    weight, bias = _coefficients(model, classes)
    return -log_softmax(data @ weight.T + bias, axis=1)[np.arange(len(labels)), labels]
