"""A vote among models, in which copies and averages add no weight, and its fit to a few labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints

# Near copies differ by at most this share of the pool's largest distance, within these limits.
COPY_SHARE, COPY_LIMITS = 0.25, (0.02, 0.1)
BARE_COPY_LIMIT = 0.01  # between models that give only labels: good ones differ by little more
# In the mean, models closer than this share of the median distance give up part of their weight.
RELATED_SHARE = 2 / 3
# A mix of independent models leaves at least half of the squared distance to the nearest one.
AVERAGE_RESIDUAL = 0.2
FLOOR = 0.01  # of probability, spread over the classes, so that none is ruled out
PRIOR_DEVIATION = 2.0  # of each bias around 0, and of the slope around 1
FOLDS = 10
NEWTON_STEPS = 30


@dataclass(frozen=True)
class Voters:
    """Arrays have shape (models,)."""

    family: Ints  # near copies have the same number
    is_average: NDArray[np.bool_]  # of other models, so that it has no vote
    votes: Floats  # each model's share of the majority, in which a family counts once
    weights: Floats  # its share of the mean probabilities, in which related families count less

    @property
    def families(self) -> Ints:
        """Those that vote."""
        return np.unique(self.family[~self.is_average])

    def without(self, family: int, shares: Floats) -> Floats:
        """`shares` are the `votes` or the `weights`."""
        shares = np.where(self.family == family, 0, shares)
        return shares / shares.sum()


def find_voters(probabilities: Floats, is_ensemble: NDArray[np.bool_]) -> Voters:
    """From `probabilities` (models, items, classes). Declared ensembles (models,) get no vote."""
    distances = kappa_distances(probabilities.argmax(axis=2), probabilities.shape[2])
    is_bare = probabilities.max(axis=2).min(axis=1) > 1 - 1e-6
    limit = np.clip(COPY_SHARE * distances.max(), *COPY_LIMITS)
    limit = np.where(is_bare[:, None] & is_bare, BARE_COPY_LIMIT, limit)
    # An ensemble may be close to each of its members, and must not join them.
    linked = (distances <= limit) & ~is_ensemble[:, None] & ~is_ensemble
    family = connected_components(linked, directed=False)[1]
    is_average = is_ensemble | _is_average(probabilities, family, is_ensemble)
    members = (family == np.unique(family[~is_average])[:, None]) & ~is_average
    shares = members / members.sum(axis=1, keepdims=True)
    weights = _family_weights(shares @ distances @ shares.T) @ shares
    return Voters(family, is_average, shares.mean(axis=0), weights / weights.sum())


def kappa_distances(predicted: Ints, classes: int) -> Floats:
    """One minus Cohen's kappa between the rows of `predicted` (models, items)."""
    shares = np.stack([np.bincount(row, None, classes) for row in predicted]) / predicted.shape[1]
    differing = np.stack([(predicted != row).mean(axis=1) for row in predicted])
    return safe_divide(differing, 1 - shares @ shares.T)


def majority(votes: Floats) -> Floats:
    """The class with the most `votes` (items, classes), as a label. Tied classes share it."""
    most = votes >= votes.max(axis=1, keepdims=True) - 1e-9
    return most / most.sum(axis=1, keepdims=True)


def sharpen(mean: Floats) -> Floats:
    """The vote (items, classes) from the mean probabilities: between them and their top class."""
    squared = mean**2
    return squared / squared.sum(axis=1, keepdims=True)


def _family_weights(distances: Floats) -> Floats:
    """One over the number of families that resemble each, itself included."""
    if len(distances) < 3:
        return np.ones(len(distances))
    reach = RELATED_SHARE * np.median(distances[np.triu_indices_from(distances, 1)])
    similarity = (1 - (distances / reach) ** 2).clip(0)
    np.fill_diagonal(similarity, 1)
    return 1 / similarity.sum(axis=1)


def _is_average(
    probabilities: Floats, family: Ints, is_ensemble: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Whether a weighted mean of other families' probabilities nearly gives a model's."""
    flat = probabilities.reshape(len(probabilities), -1)
    values, vectors = np.linalg.eigh(flat @ flat.T)
    points = vectors * np.sqrt(values.clip(0))  # a row per model, at the same distances
    is_average = np.zeros(len(points), np.bool_)
    for model in np.flatnonzero(~is_ensemble):
        others = points[(family != family[model]) & ~is_ensemble]
        if len(others) > 1:
            nearest = ((others - points[model]) ** 2).sum(axis=1).min()
            residual = nnls(others.T, points[model], maxiter=100 * len(others))[1]
            is_average[model] = residual**2 < AVERAGE_RESIDUAL * nearest
    return is_average


def log_vote(mean: Floats) -> Floats:
    """What is calibrated, from the models' mean probabilities (items, classes)."""
    return np.log(mean + FLOOR / mean.shape[1])


@dataclass(frozen=True)
class Calibration:
    """A temperature, and a bias per class."""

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
