"""A model beside a human reader, and whether readers seem to have made the truth."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints, Mask, running_sum
from rankshift.stats.yes_no import COLUMNS_AT_ONCE, AveragePrecision

# Readers are suspect if they have at most this share of the errors that were due, and so many were.
HARDLY_ANY, DUE = 0.02, 10
MOST_SEARCHED = 10  # readers, for the ones whose majority is the truth


class AtReadersSpecificity:
    """Of `positive`, the reader's `called`, the model's `scores` and `groups`, each (items,)."""

    def __init__(
        self, positive: Mask, called: Mask, scores: Floats, groups: Ints, size: int
    ) -> None:
        self._levels = AveragePrecision(positive, scores, groups, size)
        calls = called & positive, called & ~positive
        self._calls = np.array([np.bincount(groups[of_side], None, size) for of_side in calls])

    def weighted(self, weights: Floats) -> Floats:
        """The reader's sensitivity and specificity, and the highest sensitivity that the model has
        at that specificity or more, under each column of `weights`: shape (3, weightings)."""
        starts = range(0, weights.shape[1], COLUMNS_AT_ONCE)
        return np.hstack([self._block(weights[:, s : s + COLUMNS_AT_ONCE]) for s in starts])

    def _block(self, weights: Floats) -> Floats:
        (positives, negatives), (tp, fp) = self._levels.bins(weights), self._calls @ weights
        allowed = running_sum(negatives) <= fp * (1 + 1e-9)
        reached, with_it = (positives * allowed).sum(axis=0), positives.sum(axis=0)
        specificity = 1 - safe_divide(fp, negatives.sum(axis=0), np.nan)
        return np.stack([tp / with_it, specificity, reached / with_it])


def difference_interval(
    differences: Floats, groups: int, seed_variance: float, tail: float
) -> tuple[float, float]:
    """From `differences` (1 + draws,) of sensitivities, whose positives lie in so many `groups`.

    The variance allows for one more group on which the two differ, as a sample may have none.
    """
    variance = differences[1:].var() + seed_variance + 1 / groups**2
    margin = -stdtrit(groups - 1, tail) * np.sqrt(variance)
    return float(np.maximum(differences[0] - margin, -1)), float(
        np.minimum(differences[0] + margin, 1)
    )


def makers_of_the_truth(calls: Ints, truth: Ints) -> list[int]:
    """The readers who err together far less often than if they were independent of the truth.

    `calls` has shape (readers, decisions), with -1 for none, and `truth` (decisions,).
    """
    suspect: set[int] = set()
    for size in _team_sizes(len(calls)):
        teams = combinations(sorted(set(range(len(calls))) - suspect), size)
        suspect |= {n for team in teams if _hardly_outvote(calls[list(team)], truth) for n in team}
    return sorted(suspect)


def _team_sizes(readers: int) -> list[int]:
    """One reader, two whose agreement settles a label, or an odd number who vote. Pairs come
    last, as any two of three voters would pass for one."""
    sizes = range(3, readers + 1, 2) if readers <= MOST_SEARCHED else ()
    return [1, *sizes, 2]


def _hardly_outvote(calls: Ints, truth: Ints) -> bool:
    """Whether a majority of these readers is nearly never wrong together."""
    is_complete = (calls >= 0).all(axis=0)
    calls, truth, needed = calls[:, is_complete], truth[is_complete], len(calls) // 2 + 1
    if not len(truth):
        return False
    if len(calls) == 1:  # beside the errors of always giving the commonest answer
        due = float(len(truth) - np.bincount(truth).max())
        return due >= 5 * DUE and bool((calls != truth).sum() <= HARDLY_ANY * due)
    # Of many classes, two hardly ever pick the same wrong one, but they do err on the same item.
    same_call = (calls[:, truth != answer] == answer for answer in np.unique(calls))
    same_item = (calls[:, truth == label] != label for label in np.unique(truth))
    return _hardly_coincide(same_call, needed) or _hardly_coincide(same_item, needed)


def _hardly_coincide(errors: Iterable[Mask], needed: int) -> bool:
    """Whether so many readers nearly never err at once. Each of `errors` is (readers, decisions),
    and has its own rates."""
    seen, due = 0, 0.0
    for wrong in errors:
        seen += int((wrong.sum(axis=0) >= needed).sum())
        chances = np.ones(1)  # of 0, 1, 2 ... readers erring
        for rate in wrong.sum(axis=1) / max(wrong.shape[1], 1):
            chances = np.convolve(chances, [1 - rate, rate])
        due += wrong.shape[1] * chances[needed:].sum()
    return due >= DUE and seen <= HARDLY_ANY * due
