"""A model's metric against labels that are estimated, and how each item moves it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.metrics import GRADED_FORMULAS, KAPPA, Formula
from rankshift.stats.soft_labels import (
    Linearized,
    of_confusion,
    of_grades,
    of_order,
    soft_confusion,
)
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.yes_no import OF_ONE_FINDING, TWO_SIDED_FORMULAS, YES_NO_FORMULAS
from rankshift.tools.choose.pool import Pool, PoolCell

CHOICE_FORMULAS: Mapping[str, Formula] = GRADED_FORMULAS | {
    name: formula for name, formula in YES_NO_FORMULAS.items() if name != "average_precision"
}
ALL_FORMULAS = GRADED_FORMULAS | TWO_SIDED_FORMULAS  # also those that serve only for one finding
FINDINGS_METRICS = ("mauroc", "macro_f1", "balanced_accuracy")


@dataclass(frozen=True)
class SoftLabels:
    """`values` has shape (items, classes). A class whose column is zero is in no macro average."""

    values: Floats
    # The items whose class is known, and those classes. No count is estimated to be below theirs.
    known: tuple[Ints, Ints] | None = None

    @cached_property
    def counted(self) -> NDArray[np.bool_]:
        return np.asarray(self.values.any(axis=0))

    def linearize(self, metric: str, predicted: Ints, grades: Floats) -> Linearized:
        counts = soft_confusion(predicted, self.values)
        known = np.zeros_like(counts)
        if self.known is not None:
            np.add.at(known, (predicted[self.known[0]], self.known[1]), 1)
        if metric == KAPPA:
            return of_grades(counts, grades, known)
        return of_confusion(ALL_FORMULAS[metric], counts, self.counted, known)


def metrics_of(pool: Pool) -> Collection[str]:
    """Those that a sample of labels can estimate."""
    return FINDINGS_METRICS if pool.of_findings else CHOICE_FORMULAS


def is_for_each_finding(pool: Pool, metric: str) -> bool:
    """Whether it can only be a requirement, which each of several findings must meet."""
    return pool.of_findings and metric in YES_NO_FORMULAS and metric in CHOICE_FORMULAS


def name_for_one(metric: str) -> str:
    """What tables call one finding's part of it."""
    return metric if metric == "balanced_accuracy" else OF_ONE_FINDING[metric]


def is_yes_no(metric: str) -> bool:
    return metric in TWO_SIDED_FORMULAS


def projection(pool: Pool, metric: str) -> Floats:
    """From the pool's classes to those that the metric tells apart: shape (classes, these)."""
    if not is_yes_no(metric):
        return np.eye(len(pool.classes))
    return np.column_stack([~pool.is_positive, pool.is_positive]).astype(np.float64)


def has_metric(pool: Pool, model: str, metric: str) -> bool:
    """Bare labels have no order, and a yes or a no takes a threshold."""
    if pool.of_findings:  # whose calls need no threshold
        is_bare = any(cell.labels_only for cell in pool.view.predictions[model])
        return not (is_bare and ALL_FORMULAS[metric].of_scores)
    if metric == KAPPA:
        return bool(pool.view.grades) and model not in pool.view.ungraded
    cells, of_scores = pool.view.predictions[model], ALL_FORMULAS[metric].of_scores
    if (of_scores or is_yes_no(metric)) and any(cell.labels_only for cell in cells):
        return False
    return of_scores or not is_yes_no(metric) or all(c.key in pool.thresholds for c in cells)


def score(pool: Pool, model: str, metric: str, labels: Sequence[SoftLabels]) -> Floats:
    """The mean over the model's folds and seeds, against each of the `labels`."""
    by_cell = [[one.value for one in _linearize(c, metric, labels)] for c in pool.cells(model)]
    return np.mean(by_cell, axis=0)


def score_and_gradient(
    pool: Pool, model: str, metric: str, labels: Sequence[SoftLabels]
) -> tuple[Floats, Floats]:
    """As `score`, and the gradient (items, classes) at the first of the `labels`."""
    values, gradient = [], np.zeros(labels[0].values.shape)
    for cell in pool.cells(model):
        results = _linearize(cell, metric, labels)
        first = next(results)
        values.append([first.value, *(other.value for other in results)])
        gradient += first.gradient
    return np.mean(values, axis=0), gradient / len(values)


def _linearize(cell: PoolCell, metric: str, labels: Sequence[SoftLabels]) -> Iterator[Linearized]:
    if ALL_FORMULAS[metric].of_scores:
        ranks = cell.ranks(is_yes_no(metric))
        yield from (of_order(ranks, one.values) for one in labels)
        return
    predicted = cell.decisions(is_yes_no(metric))
    for index, one in enumerate(labels):
        value, slopes = one.linearize(metric, predicted, cell.pool.grades)
        yield Linearized(value, slopes[predicted] if index == 0 else slopes)
