"""Intervals for scores that are estimated from a sample of labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from rankshift.stats.tallies import Floats, Ints


def group_totals(influence: Floats, groups: Ints) -> Floats:
    """Each group's centred sum of `influence` (items,). Their squares sum to the variance."""
    totals = np.bincount(groups, influence - influence.mean())
    return totals * np.sqrt(len(totals) / max(len(totals) - 1, 1))


def effective_groups(sizes: Floats) -> float:
    """The number of equal groups that would tell as much as groups of these sizes (Kish)."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1e-300))


@dataclass(frozen=True)
class Errors:
    """Covariances (models, models) of estimated scores, or the variances of their contrasts.

    Each source is measured twice. What the labels show misses any kind of error that none of
    them happened to catch; what the calibrated vote expects does not, but trusts the vote.
    """

    labels_seen: Floats  # from which items were labelled
    labels_expected: Floats
    groups_seen: Floats  # from which patients came, with `labels_seen` in it
    groups_expected: Floats
    answers: int
    groups: float  # effective

    def of_scores(self) -> Self:
        return self._mapped(np.eye(len(self.labels_seen)))

    def of_leads_over(self, model: int) -> Self:
        """Of each model's score minus this one's."""
        contrasts = np.eye(len(self.labels_seen))
        contrasts[:, model] -= 1
        return self._mapped(contrasts)

    def _mapped(self, contrasts: Floats) -> Self:
        parts = self.labels_seen, self.labels_expected, self.groups_seen, self.groups_expected
        a, b, c, d = (((contrasts @ part) * contrasts).sum(axis=1).clip(0) for part in parts)
        return type(self)(a, b, c, d, self.answers, self.groups)

    @property
    def from_labels(self) -> Floats:
        return np.maximum(self.labels_seen, (self.labels_seen + self.labels_expected) / 2)

    @property
    def from_groups(self) -> Floats:
        return np.maximum(self.groups_seen - self.labels_seen, self.groups_expected)

    def half_width(self, tail: float, groups: bool = True, shrink: float | Floats = 1.0) -> Floats:
        """With `groups`, for other patients too. `shrink` scales the labels' variance."""
        labels, patients = self.from_labels * shrink, self.from_groups * groups
        total = labels + patients
        spread = labels**2 / max(self.answers - 1, 1) + patients**2 / max(self.groups - 1, 1)
        freedom = np.divide(total**2, spread, out=np.ones_like(total), where=spread > 0)
        return stdtrit(freedom, 1 - tail) * np.sqrt(total)
