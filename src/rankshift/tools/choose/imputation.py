"""A label for every item: the vote, calibrated on the answers, and corrected by them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.tallies import Floats
from rankshift.stats.vote_calibration import Calibration, log_vote, out_of_fold
from rankshift.tools.choose.answers import Labelled
from rankshift.tools.choose.scoring import SoftLabels
from rankshift.tools.choose.vote import Vote


@dataclass(frozen=True)
class Imputation:
    """Columns are the pool's classes, and one more if any answer lies outside them."""

    labelled: Labelled
    expected: Floats  # (items, columns), and for a labelled item from a fit that never saw it

    @cached_property
    def residuals(self) -> Floats:
        """Each answer minus what was expected: shape (answers, columns)."""
        answers = np.eye(self.expected.shape[1])[self.labelled.classes]
        return answers - self.expected[self.labelled.rows]

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        return np.bincount(self.labelled.classes, None, self.expected.shape[1]) > 0

    @cached_property
    def likely(self) -> NDArray[np.bool_]:
        """The classes of which an item was answered, or one is expected among the others."""
        unlabelled = self.expected.sum(axis=0) - self.expected[self.labelled.rows].sum(axis=0)
        return self.seen | (unlabelled >= 1)

    def filled(self, projection: Floats) -> SoftLabels:
        """The answers, and for the other items what is expected."""
        return self._labels(self.residuals, projection)

    def corrected(self, projection: Floats) -> SoftLabels:
        """Each answer also corrects the items that it stands for, so sums have no bias."""
        return self._labels(
            self.residuals / self.labelled.chances[self.labelled.rows, None], projection
        )

    def _labels(self, corrections: Floats, projection: Floats) -> SoftLabels:
        rows, columns = self.labelled.rows, projection[self.labelled.classes]
        values = self.expected @ projection
        values[rows] += corrections @ projection
        inside = columns.any(axis=1)
        return SoftLabels(values.round(12), (rows[inside], columns[inside].argmax(axis=1)))


def impute(vote: Vote, labelled: Labelled) -> Imputation:
    logs = log_vote(vote.mean)
    if (labelled.classes == logs.shape[1]).any():
        # No model knows such findings, so every item starts with the same small chance.
        logs = np.column_stack([logs, np.full(len(logs), np.log(0.05))])
    known = logs[labelled.rows]
    expected = Calibration.fit(known, labelled.classes).probabilities(logs)
    expected[labelled.rows] = out_of_fold(known, labelled.classes)
    return Imputation(labelled, expected)
