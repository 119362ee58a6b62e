"""Weights that keep a rare finding from being scored near 0 on every item.

Marks have shape (items, findings), and are 1, 0, or NaN where a finding is unscored.
"""

import numpy as np
from numpy.typing import NDArray

from rankshift.columns.marks import Marks

Floats = NDArray[np.float64]


def positive_weights(marks: Marks, balance: float, chances: Floats | None = None) -> Floats:
    """For each finding, what a positive weighs beside a negative: (negatives / positives) to the
    power of `balance`. `chances` (items,) are those of being drawn, if they differ."""
    counted = np.ones(len(marks)) if chances is None else chances
    positives, negatives = counted @ (marks == 1), counted @ (marks == 0)
    has_both = (positives > 0) & (negatives > 0)
    return np.divide(negatives, positives, np.ones(len(positives)), where=has_both) ** balance


def mark_weights(marks: Marks, positive: Floats) -> Floats:
    """Each mark's weight, which is 0 where it is unscored. `positive` has shape (findings,)."""
    return (marks == 1) * positive + (marks == 0)


def drawing_chances(marks: Marks) -> Floats:
    """Inverse to the frequency of each item's rarest finding. Having none counts as a finding."""
    present = np.column_stack([marks == 1, ~(marks == 1).any(axis=1)])
    weights = (present / np.maximum(present.sum(axis=0), 1)).max(axis=1)
    return weights / weights.sum()
