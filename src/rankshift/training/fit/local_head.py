"""A network's head, fitted again for one site. Importing this does not import torch.

Each site's features are standardised by its own mean and deviation. Home's are taken at the site's
mix of classes, or a site of mostly normal frames would be moved toward home's lesions. One logistic
regression is then fitted to home's rows and the site's, with equal total weight.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.analysis.adapting.cross_fitting import Answers, cross_fit
from rankshift.analysis.adapting.guard import Guard
from rankshift.stats.goals import Goal, quantiles
from rankshift.stats.pooling import fit_slope, log_scores
from rankshift.stats.tallies import Floats, Ints
from rankshift.training.fit.regression import MAX_ITERATIONS, SEARCH_TOLERANCE, coefficients

STRENGTH = 0.01  # scikit-learn's C. A hundred labels are too few to choose it by.
INNER_FOLDS = 5

Features = NDArray[np.float32]  # (items, features)


@dataclass(frozen=True)
class Head:
    """The tensors of a probe's head."""

    mean: NDArray[np.float32]
    std: NDArray[np.float32]
    weight: NDArray[np.float32]
    bias: NDArray[np.float32]

    def logits(self, features: Features) -> Floats:
        return ((features - self.mean) / self.std @ self.weight.T + self.bias).astype(np.float64)

    def probabilities(self, features: Features) -> Floats:
        return softmax(self.logits(features), axis=1)


@dataclass(frozen=True)
class HeadFitter:
    """Home's training items and all of the site's. Make it with `of`."""

    home: Features
    home_labels: Ints
    site: Features
    scaler: StandardScaler  # the site's
    plain: Floats  # (site items, classes): the model's own probabilities
    groups: Ints  # (site items,), numbered from 0
    goal: Goal

    @classmethod
    def of(
        cls,
        home: Features,
        home_labels: Ints,
        site: Features,
        plain: Floats,
        groups: Ints,
        goal: Goal,
    ) -> Self:
        """`home_labels` index the classes, and have at least two of them."""
        return cls(home, home_labels, site, StandardScaler().fit(site), plain, groups, goal)

    def fit(self, answers: Answers) -> Head | None:
        """None keeps the plain model. Only the `answers` decide, so `cross_fit` can judge it."""
        return self.head(answers) if self._helps(answers) else None

    def head(self, answers: Answers) -> Head:
        """Without any answer, only the standardisation is the site's."""
        as_at_site = (self._shares(answers) / self._home_counts.clip(1))[self.home_labels]
        home = StandardScaler().fit_transform(self.home, sample_weight=as_at_site)
        mean, std = (v.astype(np.float32) for v in (self.scaler.mean_, self.scaler.scale_))
        features = np.concatenate([home, (self.site[answers.rows] - mean) / std])
        sides = [labels for labels in (self.home_labels, answers.labels) if len(labels)]
        weights = np.concatenate([self._weights(labels) for labels in sides]) * max(map(len, sides))
        model = LogisticRegression(C=STRENGTH, tol=SEARCH_TOLERANCE, max_iter=MAX_ITERATIONS)
        # One thread, so that the result is the same whatever the number of cores.
        with threadpool_limits(1, "blas"), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(features, np.concatenate(sides), weights)
        weight, bias = (v.astype(np.float32) for v in coefficients(model, self.plain.shape[1]))
        return Head(mean, std, weight, bias)

    @property
    def _is_balanced(self) -> bool:
        """Whether the metric counts each class's decisions alike."""
        return self.goal.formula.macro and not self.goal.formula.of_scores

    @property
    def _home_counts(self) -> Ints:
        return np.bincount(self.home_labels, minlength=self.plain.shape[1])

    def _shares(self, answers: Answers) -> Floats:
        """The site's mix of classes, with home's counting for one answer per class."""
        classes = self.plain.shape[1]
        weights = answers.weights * len(answers.rows) / max(answers.weights.sum(), 1e-300)
        counts = np.bincount(answers.labels, weights, classes)
        counts = counts + classes * self._home_counts / len(self.home)
        return counts / counts.sum()

    def _weights(self, labels: Ints) -> Floats:
        """Of one site's rows, summing to 1."""
        weights = (
            1 / (np.bincount(labels) + 1)[labels] if self._is_balanced else np.ones(len(labels))
        )
        return weights / weights.sum()

    def _helps(self, answers: Answers) -> bool:
        """Judged on the patients that each head left out."""
        if len(np.unique(self.groups[answers.rows])) < 2:
            return False
        fits = cross_fit(
            lambda a: (self.head(a), self._shares(a)), answers, self.groups, INNER_FOLDS
        )
        expected = own = fits.predict(lambda fit, rows: fit[0].probabilities(self.site[rows]))
        if self._is_balanced:  # its probabilities are for equally common classes
            expected = own * np.array([shares for _, shares in fits.fits])[fits.folds] + 1e-12
            expected /= expected.sum(axis=1, keepdims=True)
        if self.goal.formula.of_scores:
            rivals = np.stack([quantiles(scores, scores) for scores in (self.plain, own)], axis=2)
        else:
            rivals = np.stack([self.plain, own]).argmax(axis=2)
        plain, new = with_own_slopes(self.plain, expected, answers)
        guard = Guard(answers, self.groups, self.goal)
        return guard.passes(rivals, expected, guard.leads(new, plain, errors=0))


def with_own_slopes(plain: Floats, new: Floats, answers: Answers) -> Floats:
    """Both probabilities of the answered items: shape (2, answers, classes). Confidence alone
    changes no decision, so each one's is put right before they are compared."""
    logs = np.split(log_scores(np.stack([plain[answers.rows], new[answers.rows]])), 2, axis=2)
    return np.stack([fit_slope(its, answers.labels).probabilities(its) for its in logs])
