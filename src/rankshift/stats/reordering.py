"""Whether a model's score columns would fit the true classes far better in another order."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from rankshift.stats.tallies import Floats, Ints, Mask

MIN_GAIN = 0.2  # in the mean AUROC of the classes that move
MIN_AUROC = 0.65  # that those classes then have
MIN_MUTUAL = 0.75  # the share of them that are their new column's best class, and it their best
ALPHA = 0.001  # bounds the chance of a finding when the scores are independent of the truth


class Reordering(NamedTuple):
    """`before` and `after` are the mean AUROC of the classes concerned."""

    moves: list[tuple[int, int]]  # (column, class that it holds); none if scores are reversed
    before: float
    after: float
    z: float


def find_reordering(truth: Ints, scores: Floats | Mask, groups: Ints) -> Reordering | None:
    """The permutation or reversal of the columns that is significantly and far better, if any.

    `truth` (items,) indexes the columns of `scores` (items, classes), which may be one-hot.
    `groups` (items,) are patients or videos: the items of one group and class count once.
    """
    labels, truth = np.unique(truth, return_inverse=True)
    if len(labels) < 2:
        return None
    ranks = np.array([_scaled_ranks(column) for column in scores.T]).T
    # auroc[class, column]: the mean scaled rank of the class's items minus the rest's, plus 0.5.
    others = 1 - np.bincount(truth)[:, None] / len(truth)
    auroc = 0.5 + (_means(ranks, truth) - 0.5) / others
    _, assigned = linear_sum_assignment(auroc, maximize=True)
    before, after = (auroc[np.arange(len(labels)), columns] for columns in (labels, assigned))
    # At a new site one class often passes for another. That error runs one way, so the moves
    # that close its cycle fit badly, whereas a permutation's moves all fit.
    mutual = (after >= auroc.max(axis=1)) & (after >= auroc.max(axis=0)[assigned])
    width, reordered = scores.shape[1], before.copy()
    cycles = []
    for cycle in _cycles(labels, assigned, width):
        far_better = after[cycle].mean() >= max(MIN_AUROC, before[cycle].mean() + MIN_GAIN)
        if far_better and mutual[cycle].mean() >= MIN_MUTUAL:
            cycles.append(cycle)
            reordered[cycle] = after[cycle]
    # With two columns, a reversal is the swap.
    reversed_fits = width > 2 and 1 - before.mean() >= max(MIN_AUROC, reordered.mean())
    if not cycles and not reversed_fits:
        return None

    keys, units = np.unique(groups * len(labels) + truth, return_inverse=True)
    unit_truth, unit_ranks = keys % len(labels), _means(ranks, units)
    identity = np.eye(width)
    if reversed_fits:
        z = _z_score(unit_truth, unit_ranks, -identity[labels])
        if _surprise(z, 0) > 0:
            return Reordering([], float(before.mean()), float(1 - before.mean()), z)
    best, best_surprise = None, 0.0
    for moved in [*cycles, np.concatenate(cycles)] if len(cycles) > 1 else cycles:
        contrast = np.zeros(auroc.shape)
        contrast[moved] = identity[assigned[moved]] - identity[labels[moved]]
        z = _z_score(unit_truth, unit_ranks, contrast)
        # Bonferroni over the sets of this many classes and their columns, and over set sizes.
        orders = math.comb(len(labels), len(moved)) * (math.perm(width, len(moved)) - 1)
        surprise = _surprise(z, math.log(orders * (len(labels) - 1)))
        if surprise > best_surprise:
            moves = list(zip(assigned[moved].tolist(), labels[moved].tolist(), strict=True))
            best = Reordering(moves, float(before[moved].mean()), float(after[moved].mean()), z)
            best_surprise = surprise
    return best


def _scaled_ranks(values: Floats | Mask) -> Floats:
    """Mean ranks, scaled to lie between 0 and 1 with a mean of 0.5."""
    is_mask = values.dtype == np.bool_  # which needs no sorting
    index = values.astype(np.intp) if is_mask else np.unique(values, return_inverse=True)[1]
    counts = np.bincount(index)
    return ((counts.cumsum() - counts / 2) / len(values))[index]


def _means(values: Floats, index: Ints) -> Floats:
    """The mean of the rows of `values` (items, columns) for each `index` (items,)."""
    sums = np.column_stack([np.bincount(index, column) for column in values.T])
    return sums / np.bincount(index)[:, None]


def _cycles(labels: Ints, assigned: Ints, width: int) -> list[Ints]:
    """The sets of two or more classes that trade columns, as indices into `labels`.

    One class that fits a column without truth is no such set: that is ordinary confusion.
    """
    graph = sparse.csr_array((np.ones(len(labels)), (labels, assigned)), (width, width))
    component = connected_components(graph, directed=False)[1][labels]
    return [np.flatnonzero(component == c) for c in np.flatnonzero(np.bincount(component) > 1)]


def _z_score(truth: Ints, ranks: Floats, contrast: Floats) -> float:
    """Tests whether `contrast` (classes, columns) weighs the covariances of classes with columns
    to more than zero. `truth` is (units,) and `ranks` (units, columns)."""
    weights = contrast[truth] - contrast[truth].mean(axis=0)
    ranks = ranks - ranks.mean(axis=0)
    terms = (weights * ranks).sum(axis=1)
    # The empirical variance is too small if a rare class happens to have no hit, and the variance
    # under shuffled labels if a few units carry the sum. The larger one guards against both.
    shuffled = ((weights.T @ weights) * (ranks.T @ ranks)).sum() / (len(truth) - 1)
    variance = max(terms @ terms, shuffled)
    return float(terms.sum() / math.sqrt(variance)) if variance > 1e-12 else 0.0


def _surprise(z: float, log_candidates: float) -> float:
    """log(ALPHA / p) for the bound p = candidates * exp(-z² / 2). Above 0 is significant."""
    return max(z, 0) ** 2 / 2 - log_candidates + math.log(ALPHA)
