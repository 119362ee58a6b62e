"""Pools of models: a softmax of their weighted log scores, with a bias per class.

Everywhere, `logs` has shape (items, classes, models) and `labels` (items,).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from rankshift.stats.tallies import Floats, Ints

FLOOR = 0.001  # added to each probability, so that no model rules a class out
BIAS_PENALTIES = (0.1, 5.0)  # the least and the most
NO_BIASES = 1e9
SLOPE_PENALTY = 1.0
WEIGHT_PENALTY = 1.5  # per model of the pool, so that a large pool has no more freedom
MIN_WEIGHT_PENALTY = 10.0
SMALLEST_SHARE = 0.005  # of the weights: a model with less isn't worth running
NEWTON_STEPS, CONVERGED = 50, 1e-4
CALIBRATION_STEPS = 6


class Mixture(NamedTuple):
    weights: Floats  # (models,), at least 0
    biases: Floats  # (classes,)

    def probabilities(self, logs: Floats) -> Floats:
        summed = (logs.reshape(-1, logs.shape[2]) @ self.weights).reshape(logs.shape[:2])
        return _softmax(summed + self.biases)


def _softmax(logits: Floats) -> Floats:
    """Along the second axis. On arrays this small, SciPy's checks would cost most of the time."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def log_scores(probabilities: Floats) -> Floats:
    """From shape (models, items, classes), centred per item and model."""
    logs = np.log(probabilities.clip(0, 1) + FLOOR).transpose(1, 2, 0)
    return np.ascontiguousarray(logs - logs.mean(axis=1, keepdims=True))


def fit_mixture(
    logs: Floats, labels: Ints, centre: Floats, penalty: float, bias_penalty: float
) -> Mixture:
    """Minimises log loss + `penalty` |weights - `centre`|² + `bias_penalty` |biases|²."""
    items, models = np.arange(len(labels)), len(centre)

    def loss(mixture: Mixture) -> tuple[float, Floats]:
        expected, moved = mixture.probabilities(logs), mixture.weights - centre
        penalties = penalty * moved @ moved + bias_penalty * mixture.biases @ mixture.biases
        return penalties - np.log(expected[items, labels] + 1e-300).sum(), expected

    fitted = Mixture(centre / 2, np.zeros(logs.shape[1]))
    value, expected = loss(fitted)
    for _ in range(NEWTON_STEPS):
        errors = expected.copy()
        errors[items, labels] -= 1
        by_weights = errors.ravel() @ logs.reshape(-1, models)
        by_weights += 2 * penalty * (fitted.weights - centre)
        by_biases = errors.sum(axis=0) + 2 * bias_penalty * fitted.biases
        of_biases = _bias_curvature(expected) + 2 * bias_penalty * np.eye(len(by_biases))
        slopes = Mixture(by_weights, by_biases)
        step = _newton_step(logs, expected, fitted.weights, slopes, penalty, of_biases)
        if -(by_weights @ step.weights + by_biases @ step.biases) < CONVERGED:
            break
        for length in 0.5 ** np.arange(30):
            tried = Mixture(*(now + length * by for now, by in zip(fitted, step, strict=True)))
            if (found := loss(tried))[0] < value:
                break
        fitted, (value, expected) = tried, found
    return Mixture(fitted.weights.clip(0), fitted.biases)


def _bias_curvature(expected: Floats) -> Floats:
    return np.diag(expected.sum(axis=0)) - expected.T @ expected


def _newton_step(
    logs: Floats,
    expected: Floats,
    weights: Floats,
    slopes: Mixture,
    penalty: float,
    of_biases: Floats,
) -> Mixture:
    """The step that keeps the `weights` at least 0. The biases, which are free, are eliminated."""
    models, (by_weights, by_biases) = len(weights), slopes
    centred = logs - expected[:, None, :] @ logs
    scaled = centred * expected[:, :, None]
    mixed = scaled.sum(axis=0)
    solved = np.linalg.solve(of_biases, np.column_stack([mixed, by_biases]))
    hessian = scaled.reshape(-1, models).T @ centred.reshape(-1, models)
    hessian += 2 * penalty * np.eye(models) - mixed.T @ solved[:, :-1]
    gradient, root = by_weights - mixed.T @ solved[:, -1], np.linalg.cholesky(hessian)
    wanted = np.linalg.solve(root, hessian @ weights - gradient)
    step = nnls(root.T, wanted, maxiter=100 * models)[0] - weights
    return Mixture(step, -solved[:, -1] - solved[:, :-1] @ step)


def single_losses(logs: Floats, labels: Ints) -> Floats:
    """Each model's log loss, after a rough fit of its own slope and biases: shape (models,)."""
    items, (classes, models) = np.arange(len(labels)), logs.shape[1:]
    counts = np.bincount(labels, None, classes)[:, None]
    slopes, biases = np.full(models, 0.3), np.zeros((classes, models))
    for _ in range(CALIBRATION_STEPS):
        biases += np.log((counts + 1) / (_softmax(slopes * logs + biases).sum(axis=0) + 1))
        expected = _softmax(slopes * logs + biases)
        centred = logs - (expected * logs).sum(axis=1, keepdims=True)
        step = centred[items, labels].sum(axis=0) / ((expected * centred**2).sum(axis=(0, 1)) + 1)
        slopes = (slopes + step.clip(-0.15, 0.3)).clip(0)
    return -np.log(_softmax(slopes * logs + biases)[items, labels]).sum(axis=0)


def fit_slope(logs: Floats, labels: Ints, bias_penalty: float = NO_BIASES) -> Mixture:
    """For one model."""
    return fit_mixture(logs, labels, np.ones(1), SLOPE_PENALTY, bias_penalty)


def likeliest_bias_penalty(logs: Floats, labels: Ints) -> float:
    """For one model, by the marginal likelihood: high if its classes need no correction.

    The likelihood of the biases is taken as normal, around their fit under the least penalty.
    """
    fitted = fit_slope(logs, labels, BIAS_PENALTIES[0])
    curvatures, axes = np.linalg.eigh(_bias_curvature(fitted.probabilities(logs)))
    pulls = (curvatures + 2 * BIAS_PENALTIES[0]) * (fitted.biases @ axes)
    tried = np.geomspace(*BIAS_PENALTIES, 12)[:, None]
    evidence = pulls**2 / (curvatures + 2 * tried) - np.log1p(curvatures / (2 * tried))
    return float(tried[evidence.sum(axis=1).argmax(), 0])


def fit_by_merit(
    logs: Floats, labels: Ints, losses: Floats, sharpness: float, free: bool, most: int
) -> Mixture:
    """Weights in proportion to exp(-`sharpness` × `losses`), on at most `most` models.

    If `free`, they may move from there, as far as the labels ask for it.
    """

    def among(kept: Ints) -> Mixture:
        shares = _softmax(-sharpness * losses[None, kept])[0]
        some = logs[:, :, kept]
        bias_penalty = likeliest_bias_penalty(mean := some @ shares[:, None], labels)
        slope, biases = fit_slope(mean, labels, bias_penalty)
        weights = np.zeros(len(losses))
        weights[kept] = slope * shares
        if free and len(kept) > 1:
            penalty = max(WEIGHT_PENALTY * len(kept), MIN_WEIGHT_PENALTY)
            weights[kept], biases = fit_mixture(some, labels, weights[kept], penalty, bias_penalty)
        return Mixture(weights, biases)

    fitted = among(np.arange(len(losses)))
    effects = fitted.weights * logs.std(axis=(0, 1))
    if (worthwhile := effects > SMALLEST_SHARE * effects.sum()).sum() > most:
        return among(np.argsort(-effects, kind="stable")[:most])
    return Mixture(fitted.weights * worthwhile, fitted.biases)
