"""Means over a model's cells, and what its seeds add to their variance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.analysis.evidence import Predictions
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats


@dataclass
class RunningMean:
    """A running mean of arrays, over those in which an entry is defined."""

    total: Floats | float = 0.0
    count: Floats | float = 0.0

    def add(self, values: Floats) -> None:
        undefined = np.isnan(values)
        if undefined.any():
            self.total = self.total + np.where(undefined, 0, values)
            self.count = self.count + ~undefined
        else:
            self.total, self.count = self.total + values, self.count + 1

    @property
    def value(self) -> Floats:
        return safe_divide(np.asarray(self.total), np.asarray(self.count), np.nan)


def seed_effects(cells: Sequence[tuple[Predictions, Floats]]) -> Floats:
    """What each seed adds to the mean of the cells' figures (figures,), fold effects removed.

    Returns shape (figures, seeds).
    """
    fold_means: dict[tuple[str, str], RunningMean] = defaultdict(RunningMean)
    for cell, values in cells:
        fold_means[cell.fold, cell.part].add(values)
    figures = len(cells[0][1])
    if len(fold_means) == len(cells):
        return np.zeros((figures, 1))
    effects: dict[str, Floats] = defaultdict(lambda: np.zeros(figures))
    for cell, values in cells:
        effects[cell.seed] += np.nan_to_num(values - fold_means[cell.fold, cell.part].value)
    return np.stack([effects[seed] for seed in sorted(effects)], axis=1) / len(cells)


def seed_variance(effects: Floats) -> Floats:
    """The variance of the mean over seeds (figures,), from `seed_effects`."""
    seeds = effects.shape[1]
    return np.square(effects).sum(axis=1) * seeds / max(seeds - 1, 1)
