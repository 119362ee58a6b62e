"""Metrics against labels that are spread over the classes, and how each item moves them.

Such `labels` have shape (items, classes). With one-hot rows, the metrics are the usual ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.metrics import ClassMetrics, Formula
from rankshift.stats.tallies import Floats, Ints, Tally, squared_distances

STEP = 1e-4  # items, for numerical derivatives
TRACE = 1e-12  # keeps a class in a macro average when its estimated size is not positive


class Linearized(NamedTuple):
    value: float
    gradient: Floats  # the change of the value per unit of each label, in the labels' shape


def soft_confusion(predicted: Ints, labels: Floats) -> Floats:
    """Shape (predicted classes, true classes). The last row is for predictions of no class."""
    size = labels.shape[1] + 1
    return np.column_stack([np.bincount(predicted, column, size) for column in labels.T])


def of_confusion(
    formula: Formula, counts: Floats, counted: NDArray[np.bool_], known: Floats | None = None
) -> Linearized:
    """A metric of a `soft_confusion`, over the `counted` classes. Its gradient is by entry.

    No class's hits, misses or false alarms are taken to be fewer than in `known`, a confusion of
    its own. Single entries may be negative: raising those would add errors to every class.
    """
    least = _totals(np.zeros_like(counts) if known is None else known)
    totals = np.maximum(_totals(counts), least)
    totals[1, :-1] = np.maximum(totals[1, :-1], TRACE * counted)
    size = len(counts) if counts[-1].any() else len(counted)
    rows, columns = np.nonzero(np.outer(counts.any(axis=1), counted))
    steps, is_hit = np.arange(1, len(rows) + 1), rows == columns
    tp, fn, fp = np.tile(totals[:, :size, None], len(rows) + 1)
    tp[rows, steps] += STEP * is_hit
    fn[columns, steps] += STEP * ~is_hit
    fp[rows, steps] += STEP * ~is_hit
    values = formula.terms(ClassMetrics(Tally(tp, fn, fp, tp * np.nan))).value
    slopes = np.zeros_like(counts)
    slopes[rows, columns] = np.nan_to_num(values[1:] - values[0]) / STEP
    return Linearized(float(values[0]), slopes)


def _totals(counts: Floats) -> Floats:
    """Each row's hits, misses and false alarms: shape (3, rows)."""
    square = np.column_stack([counts, np.zeros(len(counts))])
    hits = np.diag(square)
    errors = square - np.diag(hits)
    return np.stack([hits, errors.sum(axis=0), errors.sum(axis=1)])


def of_grades(counts: Floats, grades: Floats, known: Floats) -> Linearized:
    """Quadratic kappa of a `soft_confusion` whose last row is empty. Its gradient is by entry.

    The errors are taken to be no smaller than in `known`, a confusion of its own.
    """
    distances, slopes = squared_distances(grades), np.zeros_like(counts)
    predicted, true = counts[:-1].sum(axis=1), counts[:-1].sum(axis=0).clip(0)
    observed = max((distances * counts[:-1]).sum(), (distances * known[:-1]).sum())
    if (total := true.sum()) <= 0 or (chance := predicted @ distances @ true / total) <= 0:
        return Linearized(np.nan, slopes)
    of_chance = ((distances @ true)[:, None] + predicted @ distances - chance) / total
    slopes[:-1] = (observed * of_chance / chance - distances) / chance
    return Linearized(max(float(1 - observed / chance), -1.0), slopes)


def of_order(ranks: Ints, labels: Floats) -> Linearized:
    """The mean one-vs-rest AUROC. `ranks` (items, classes) number the distinct scores from 0."""
    gradient, values, total = np.zeros(labels.shape), [], labels.sum(axis=1)
    for label in np.flatnonzero(labels.any(axis=0)):
        rank, positive = ranks[:, label], labels[:, label]
        negative = total - positive
        negatives_below = _sum_below(rank, negative) - negative / 2  # no item pairs with itself
        positives_above = positive.sum() - _sum_below(rank, positive) - positive / 2
        pairs = positive.sum() * negative.sum() - positive @ negative
        if pairs <= 0:
            continue
        values.append(value := np.clip(positive @ negatives_below / pairs, 0, 1))
        as_negative = (positives_above - value * (positive.sum() - positive)) / pairs
        as_positive = (negatives_below - value * (negative.sum() - negative)) / pairs
        gradient += as_negative[:, None]
        gradient[:, label] += as_positive - as_negative
    if not values:
        return Linearized(np.nan, gradient)
    return Linearized(float(np.mean(values)), gradient / len(values))


def _sum_below(rank: Ints, weights: Floats) -> Floats:
    """For each item, the weight of the items of lower rank, and half that of its own rank."""
    at_rank = np.bincount(rank, weights)
    return (at_rank.cumsum() - at_rank / 2)[rank]
