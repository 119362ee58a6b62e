"""A linear probe's logistic regression, with its strength chosen by cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.datasets.splits import stratified_group_split
from rankshift.stats.metrics import point_scores

C_VALUES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)  # from the strongest penalty
DEFAULT_C = 1.0  # scikit-learn's
INNER_FOLDS = 5
MAX_ITERATIONS = 1000
SEARCH_TOLERANCE = 1e-3  # enough to compare strengths; the last fit has scikit-learn's 1e-4
ABSENT_LOGIT = -1e4  # gives a probability of exactly 0, and is finite

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Regression:
    """Logits are `(features - mean) / std @ weight.T + bias`."""

    arrays: dict[str, NDArray[np.float32]]  # mean, std, weight and bias
    metrics: dict[str, float]
    warnings: tuple[str, ...]

    @classmethod
    def of(
        cls,
        scaler: StandardScaler,
        weight: Floats,
        bias: Floats,
        metrics: dict[str, float],
        notes: Sequence[str],
    ) -> Self:
        arrays = {"mean": scaler.mean_, "std": scaler.scale_, "weight": weight, "bias": bias}
        return cls({name: a.astype(np.float32) for name, a in arrays.items()}, metrics, (*notes,))


def fit_regression(
    features: NDArray[np.float32], labels: Labels, groups: Sequence[str], classes: int
) -> Regression:
    """`features` is (items, features), and `labels` has at least two of the `classes` indices."""
    # One thread, so that the result is the same whatever the number of cores.
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        scores = _cross_validate(features, labels, groups, classes)
        # Log loss only breaks ties. On new patients it prefers a probe that says next to nothing.
        ranks = {c: (score["cv_macro_f1"], -score["cv_loss"]) for c, score in scores.items()}
        strength = max(ranks, key=ranks.__getitem__, default=DEFAULT_C)
        scaler = StandardScaler()
        data = scaler.fit_transform(features.astype(np.float64))
        model = LogisticRegression(C=strength, max_iter=MAX_ITERATIONS).fit(data, labels)
    weight, bias = coefficients(model, classes)
    train_loss = _log_loss(labels, data @ weight.T + bias)
    notes = []
    if not scores:
        notes.append(f"too few groups share a class to cross-validate, so C is {DEFAULT_C:g}")
    if model.n_iter_.max() >= MAX_ITERATIONS:
        notes.append(f"the logistic regression has not converged in {MAX_ITERATIONS:,} iterations")
    metrics = {"train_loss": train_loss, "probe_c": strength, **scores.get(strength, {})}
    return Regression.of(scaler, weight, bias, metrics, notes)


def _cross_validate(
    features: NDArray[np.float32], labels: Labels, groups: Sequence[str], classes: int
) -> dict[float, dict[str, float]]:
    """The scores of all held-out groups together, by C. Empty if none can be scored."""
    folds, truths = inner_folds(labels, groups), []
    logits: dict[float, list[Floats]] = {strength: [] for strength in C_VALUES}
    for fold in np.unique(folds):
        train = folds != fold
        # A class that lies in one group is learned in the other folds, but can't be scored.
        scored = ~train & np.isin(labels, labels[train])
        if not scored.any() or len(set(labels[train])) < 2:
            continue
        scaler = StandardScaler()
        data, held_out = scaler.fit_transform(features[train]), scaler.transform(features[scored])
        model = LogisticRegression(tol=SEARCH_TOLERANCE, max_iter=MAX_ITERATIONS, warm_start=True)
        for strength in C_VALUES:
            model.set_params(C=strength).fit(data, labels[train])
            weight, bias = coefficients(model, classes)
            logits[strength].append(held_out @ weight.T + bias)
        truths.append(labels[scored])
    if not truths:
        return {}
    truth = np.concatenate(truths)
    return {strength: _scores(truth, np.concatenate(parts)) for strength, parts in logits.items()}


def _scores(truth: Labels, logits: Floats) -> dict[str, float]:
    macro_f1 = point_scores(truth, softmax(logits, axis=1))["macro_f1"]
    return {"cv_macro_f1": macro_f1, "cv_loss": _log_loss(truth, logits)}


def inner_folds(labels: Labels, groups: Sequence[str]) -> NDArray[np.intp]:
    """Each item's fold. Groups stay whole, and each class is spread over the folds."""
    count = min(INNER_FOLDS, len(set(groups)))
    return stratified_group_split(pd.Series(groups), pd.Series(labels), [1 / count] * count, 0, "")


def coefficients(model: LogisticRegression, classes: int) -> tuple[Floats, Floats]:
    weight, bias = np.zeros((classes, model.n_features_in_)), np.full(classes, ABSENT_LOGIT)
    bias[model.classes_] = 0
    fitted = model.classes_[-len(model.coef_) :]  # of two classes, only the second has weights
    weight[fitted], bias[fitted] = model.coef_, model.intercept_
    return weight, bias


def _log_loss(truth: Labels, logits: Floats) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean())
