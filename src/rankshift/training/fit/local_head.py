"""A network's head, fitted again for one site. Importing this does not import torch.

Each site's features are standardised by its own mean and deviation, which needs no label. One
logistic regression is then fitted to home's rows and the site's, with equal total weight.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from rankshift.analysis.adapting.cross_fitting import Answers, cross_fit
from rankshift.stats.goals import Goal, quantiles
from rankshift.stats.intervals import TIED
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

    def probabilities(self, features: Features) -> Floats:
        logits = (features - self.mean) / self.std @ self.weight.T + self.bias
        return softmax(logits.astype(np.float64), axis=1)


@dataclass(frozen=True)
class HeadFitter:
    """Home's training items and all of the site's. Make it with `of`."""

    home: Features  # standardised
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
        home = StandardScaler().fit_transform(home)
        return cls(home, home_labels, site, StandardScaler().fit(site), plain, groups, goal)

    def fit(self, answers: Answers) -> Head | None:
        """None keeps the plain model. Only the `answers` decide, so `cross_fit` can judge it."""
        return self.head(answers) if self._helps(answers) else None

    def head(self, answers: Answers) -> Head:
        """Without any answer, only the standardisation is the site's."""
        mean, std = (v.astype(np.float32) for v in (self.scaler.mean_, self.scaler.scale_))
        features = np.concatenate([self.home, (self.site[answers.rows] - mean) / std])
        labels = np.concatenate([self.home_labels, answers.labels])
        sizes = np.array([len(self.home), len(answers.rows)])
        weights = np.repeat(sizes.max() / sizes.clip(1), sizes)
        model = LogisticRegression(C=STRENGTH, tol=SEARCH_TOLERANCE, max_iter=MAX_ITERATIONS)
        # One thread, so that the result is the same whatever the number of cores.
        with threadpool_limits(1, "blas"), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(features, labels, weights)
        weight, bias = (v.astype(np.float32) for v in coefficients(model, self.plain.shape[1]))
        head = Head(mean, std, weight, bias)
        # Class factors were measured to add nothing to a head's macro F1.
        if self.goal.metric == "macro_f1" or self.goal.formula.of_scores or not len(answers.rows):
            return head
        factors = self.goal.class_factors(head.probabilities(self.site))
        return replace(head, bias=bias + np.log(factors, dtype=np.float32))

    def _helps(self, answers: Answers) -> bool:
        """Whether new heads score above the plain model on the patients that they left out."""
        if len(np.unique(self.groups[answers.rows])) < 2:
            return False
        heads = cross_fit(self.head, answers, self.groups, INNER_FOLDS)
        expected = heads.predict(lambda head, rows: head.probabilities(self.site[rows]))
        rivals, labels = np.stack([self.plain, expected]), answers.soft_labels(expected)
        if self.goal.formula.of_scores:
            ranks = np.stack([quantiles(scores, scores) for scores in rivals], axis=2)
            plain, new = self.goal.of_quantiles(ranks, labels)
        else:
            plain, new = self.goal.of_calls(rivals.argmax(axis=2), labels)
        return bool(new > plain + TIED)
