"""A metric against soft labels, for many models at once, and the decisions that maximise it.

`labels` (items, classes) say how many items of each class an item is taken to stand for.
"""

from dataclasses import dataclass

import numpy as np

from rankshift.stats.metrics import GRADED_FORMULAS, KAPPA, ClassMetrics, Formula, safe_divide
from rankshift.stats.tallies import Floats, Ints, Tally, squared_distances
from rankshift.stats.yes_no import OF_ONE_FINDING, TWO_SIDED_FORMULAS

SHIFTS = np.arange(-24, 25) / 4  # the logarithms of the class factors that are tried
SHIFT_COST = 1e-4  # per unit, so that a factor which changes nothing stays 1
PASSES = 2


@dataclass(frozen=True)
class Goal:
    """What a model is adapted for. Quadratic kappa needs each class's grade."""

    metric: str = "macro_f1"
    grades: tuple[float, ...] = ()
    decides_for: str = "macro_f1"  # in place of a metric that needs no decisions

    @property
    def of_one_finding(self) -> "Goal":
        """Where this one is for several."""
        return Goal(OF_ONE_FINDING[self.metric], decides_for="f1")

    @property
    def formula(self) -> Formula:
        return (GRADED_FORMULAS | TWO_SIDED_FORMULAS)[self.metric]

    def of(self, rivals: np.ndarray, labels: Floats) -> Floats:
        """Each model's score, from its quantiles or its calls, whichever the metric takes."""
        return (self.of_quantiles if self.formula.of_scores else self.of_calls)(rivals, labels)

    def of_calls(self, calls: Ints, labels: Floats) -> Floats:
        """The score of each row of `calls` (models, items), which index the classes."""
        models, classes = len(calls), labels.shape[1]
        cells = (calls * models + np.arange(models)[:, None]).ravel()
        earned = self._earnings(labels)[np.arange(len(labels)), calls]
        sizes = np.broadcast_to(labels.sum(axis=1), calls.shape)
        earned, called = (_sums(cells, values, classes, models) for values in (earned, sizes))
        return self._of_sums(earned, called, labels)

    @staticmethod
    def of_quantiles(quantiles: Floats, labels: Floats) -> Floats:
        """The mean AUROC of each model, from its scores' `quantiles` (items, classes, models)."""
        others = labels.sum(axis=1, keepdims=True) - labels
        positives, negatives = labels.sum(axis=0), others.sum(axis=0)
        counted = (positives >= 0.5) & (negatives >= 0.5)
        contrast = safe_divide(labels, positives) - safe_divide(others, negatives)
        return 0.5 + np.tensordot(contrast * counted, quantiles) / max(counted.sum(), 1)

    def class_factors(self, probabilities: Floats, sizes: Floats | None = None) -> Floats:
        """Those with which the largest probability × factor has the best score that the
        `probabilities` (items, classes) themselves expect. Each item stands for `sizes` items."""
        if self.formula.of_scores:
            return Goal(self.decides_for).class_factors(probabilities, sizes)
        items, classes = np.arange(len(probabilities)), probabilities.shape[1]
        sizes = np.ones(len(items)) if sizes is None else sizes
        labels, logs = probabilities * sizes[:, None], np.log(probabilities + 1e-300)
        earnings, shifted, shifts = self._earnings(labels), logs.copy(), np.zeros(classes)
        support, steps = labels.sum(axis=0, keepdims=True), len(SHIFTS) + 1
        for label in np.tile(np.argsort(support[0]), PASSES if classes > 2 else 1):
            shifted[:, label] = -np.inf
            rival = shifted.argmax(axis=1)
            # From this shift on, the item is called `label` instead of `rival`.
            first = np.searchsorted(SHIFTS, shifted[items, rival] - logs[:, label])
            sums = []
            for as_rival, as_label in (earnings[items, rival], earnings[:, label]), (sizes, sizes):
                lost = _sums(rival * steps + first, as_rival, classes, steps).cumsum(axis=1)
                sums.append(lost[:, -1:] - lost[:, :-1])
                sums[-1][label] = np.bincount(first, as_label, steps).cumsum()[:-1]
            scores = self._of_sums(sums[0], sums[1], support)
            shifts[label] = SHIFTS[np.argmax(scores - SHIFT_COST * np.abs(SHIFTS))]
            shifted[:, label] = logs[:, label] + shifts[label]
        return np.exp(shifts)

    def _earnings(self, labels: Floats) -> Floats:
        """What calling each item each class adds: hits, or for kappa minus squared errors."""
        if self.metric != KAPPA:
            return labels
        return -labels @ squared_distances(np.array(self.grades))

    def _of_sums(self, earned: Floats, called: Floats, labels: Floats) -> Floats:
        """From each class's earnings and calls, of shape (classes, models)."""
        support = labels.sum(axis=0).clip(0)[:, None]
        if self.metric == KAPPA:
            by_chance = support[:, 0] @ squared_distances(np.array(self.grades)) @ called
            return 1 + safe_divide(earned.sum(axis=0) * support.sum(), by_chance, -1.0)
        called = called.clip(0)
        hits = earned.clip(0, np.minimum(called, support))  # estimated counts may overshoot
        tally = Tally(hits, support - hits, called - hits, hits * np.nan)
        return np.nan_to_num(self.formula.terms(ClassMetrics(tally)).value)


def _sums(cells: Ints, values: Floats, rows: int, columns: int) -> Floats:
    """A table in which each of the `values` is added to its cell, counted row by row."""
    return np.bincount(cells, values.ravel(), rows * columns).reshape(rows, columns).astype(float)


def quantiles(scores: Floats, among: Floats, sizes: Floats | None = None) -> Floats:
    """The share of `among` (others, columns) that lies below each of `scores` (items, columns),
    ties counting a half. Each of the others stands for `sizes` items."""
    sizes = np.ones(len(among)) if sizes is None else sizes
    found = np.empty(scores.shape)
    for column, order in enumerate(np.argsort(among, axis=0).T):
        below = np.append(0, sizes[order].cumsum()) / sizes.sum()
        ordered, wanted = among[order, column], scores[:, column]
        low, high = (below[np.searchsorted(ordered, wanted, side)] for side in ("left", "right"))
        found[:, column] = (low + high) / 2
    return found
