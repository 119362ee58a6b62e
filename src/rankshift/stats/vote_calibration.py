"""Fits the vote to a few labels: a temperature, and a bias per class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from rankshift.stats.tallies import Floats, Ints

FLOOR = 0.01  # of probability, spread over the classes, so that none is ruled out
PRIOR_DEVIATION = 1.0  # of each bias around 0, and of the slope around 1
FOLDS = 10
NEWTON_STEPS = 30


def log_vote(mean: Floats) -> Floats:
    """What is calibrated, from the models' mean probabilities (items, classes)."""
    return np.log(mean + FLOOR / mean.shape[1])


@dataclass(frozen=True)
class Calibration:
    parameters: Floats  # a bias per class, then the slope

    @classmethod
    def fit(cls, logs: Floats, labels: Ints) -> Self:
        """The most probable parameters, given `logs` (items, classes) and their `labels`."""
        classes = logs.shape[1]
        prior = np.append(np.zeros(classes), 1.0)
        fitted = cls(prior)
        for _ in range(NEWTON_STEPS):
            expected = fitted.probabilities(logs)
            errors = expected - np.eye(classes)[labels]
            centred = logs - (expected * logs).sum(axis=1, keepdims=True)
            gradient = np.append(errors.sum(axis=0), (errors * logs).sum())
            gradient += (fitted.parameters - prior) / PRIOR_DEVIATION**2
            hessian = np.eye(classes + 1) / PRIOR_DEVIATION**2
            hessian[:-1, :-1] += np.diag(expected.sum(axis=0)) - expected.T @ expected
            hessian[-1, :-1] = hessian[:-1, -1] = (expected * centred).sum(axis=0)
            hessian[-1, -1] += (expected * centred**2).sum()
            step = np.linalg.solve(hessian, gradient)
            # Long steps can overshoot where the probabilities saturate.
            fitted = cls(fitted.parameters - step / max(1, 2 * np.abs(step).max()))
            if np.abs(step).max() < 1e-8:
                break
        return fitted

    def probabilities(self, logs: Floats) -> Floats:
        return softmax(self.parameters[-1] * logs + self.parameters[:-1], axis=1)


def out_of_fold(logs: Floats, labels: Ints) -> Floats:
    """Each labelled item's probabilities (items, classes), from a fit that never saw it."""
    folds = np.empty(len(labels), np.intp)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % FOLDS
    probabilities = np.empty(logs.shape)
    for fold in np.unique(folds):
        held = folds == fold
        probabilities[held] = Calibration.fit(logs[~held], labels[~held]).probabilities(logs[held])
    return probabilities
