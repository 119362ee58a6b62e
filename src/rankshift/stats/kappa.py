"""Cohen's and Fleiss' kappa, from sums per group.

Labels are class indices, and a negative one is a missing rating. Both kappas are one function of a
tally: the number of agreements, then each rater's count of every class. Tallies add up, so
weighting or leaving out groups costs nothing per item.
"""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.intp]
KappaTally = NDArray[np.float64]  # (..., 1 + 2 * classes)
KappaWeights = NDArray[np.float64]  # (classes, classes)


def agreement_weights(classes: int, power: int) -> KappaWeights:
    """How far two ordered classes agree, from 1 if equal to 0 for the ends: (classes, classes).

    `power` is 1 for linear and 2 for quadratic kappa.
    """
    grades = np.arange(classes)
    return 1 - (np.abs(grades[:, None] - grades) / max(classes - 1, 1)) ** power


def cohen_tallies(
    first: Codes,
    second: Codes,
    groups: Codes,
    shape: tuple[int, int],
    weights: KappaWeights | None = None,
) -> KappaTally:
    """Tallies (groups, 1 + 2 * classes) of the items that both raters rated.

    `first`, `second` and `groups` have shape (items,). `shape` is (groups, classes). For weighted
    kappa, give the same `agreement_weights` here and to `kappa`.
    """
    both = (first >= 0) & (second >= 0)
    first, second, groups = first[both], second[both], groups[both]
    agreement = first == second if weights is None else weights[first, second]
    agreed = np.bincount(groups, agreement, minlength=shape[0])
    return np.column_stack([agreed, _counts(groups, first, shape), _counts(groups, second, shape)])


def fleiss_tallies(ratings: Codes, groups: Codes, shape: tuple[int, int]) -> KappaTally:
    """Tallies (groups, 1 + 2 * classes) of `ratings` (items, raters) and `groups` (items,).

    Each item with at least two ratings counts once, by the share of its pairs of ratings that
    agree. With no rating missing, that is Fleiss' definition. `shape` is (groups, classes).
    """
    enough = (ratings >= 0).sum(axis=1) >= 2
    ratings, groups = ratings[enough], groups[enough]
    items, raters = np.nonzero(ratings >= 0)
    votes = _counts(items, ratings[items, raters], (len(ratings), shape[1]))
    n_ratings = votes.sum(axis=1)
    agreed = (votes * (votes - 1)).sum(axis=1) / (n_ratings * (n_ratings - 1))
    shares = votes / n_ratings[:, None]
    tallies = np.zeros((shape[0], 1 + 2 * shape[1]))
    np.add.at(tallies, groups, np.column_stack([agreed, shares, shares]))
    return tallies


def item_count(tally: KappaTally) -> NDArray[np.float64]:
    """The number of items in each tally (..., 1 + 2 * classes): shape (...)."""
    return tally[..., 1:].sum(axis=-1) / 2


def kappa(tally: KappaTally, weights: KappaWeights | None = None) -> NDArray[np.float64]:
    """The kappa of each tally (..., 1 + 2 * classes): shape (...).

    NaN without items, or where every rating is one class, so that chance explains it all.
    """
    first, second = np.split(tally[..., 1:], 2, axis=-1)
    if weights is not None:
        first = first @ weights
    items = item_count(tally)
    with np.errstate(invalid="ignore", divide="ignore"):
        observed = tally[..., 0] / items
        chance = (first * second).sum(axis=-1) / items**2
        return np.where(chance < 1 - 1e-12, (observed - chance) / (1 - chance), np.nan)


def confusions(ratings: Codes, classes: int) -> NDArray[np.int64]:
    """From `ratings` (items, raters), a symmetric matrix (classes, classes) that counts the pairs
    of raters who gave one item these two classes.
    """
    counts = np.zeros((classes, classes), np.int64)
    for a, b in zip(*np.triu_indices(ratings.shape[1], 1), strict=True):
        both = ratings[:, [a, b]][(ratings[:, [a, b]] >= 0).all(axis=1)]
        counts += _counts(both[:, 0], both[:, 1], (classes, classes)).astype(np.int64)
    return counts + counts.T - np.diag(counts.diagonal())


def _counts(rows: Codes, columns: Codes, shape: tuple[int, int]) -> NDArray[np.float64]:
    flat = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1])
    return flat.reshape(shape).astype(np.float64)
