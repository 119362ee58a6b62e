"""Means over a model's cells, and how its seeds and folds make them vary."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Predictions
from rankshift.analysis.results import COLUMNS
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats

KEY = ["target", "space", "model", "metric"]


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

    def row(self, index: int) -> Floats:
        """As `value[index]`, without working out the other rows."""
        total, count = np.asarray(self.total), np.asarray(self.count)
        return safe_divide(total[index], count[index] if count.ndim else count, np.nan)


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


def spread(cells: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """`Results.spread`, from `Results.cells` and `Results.scores`."""
    # Seeds are compared on the folds that have most of them, to keep fold effects out of it.
    seeds = cells.groupby([*KEY, "fold", "part"])["seed"].transform("nunique")
    most_seeds = cells[seeds == seeds.groupby([cells[name] for name in KEY]).transform("max")]
    by_fold = _deviation(cells[~cells["repeat"]], "fold")
    table = (
        scores[[*KEY, "value"]].join(_deviation(most_seeds, "seed"), on=KEY).join(by_fold, on=KEY)
    )
    ranking = table.groupby(["target", "space", "metric"])["value"]
    table["model_sd"] = ranking.transform("std")
    ordered = table.sort_values("value").groupby(["target", "space", "metric"])["value"]
    table["gap"] = np.fmin(ordered.diff(), ordered.diff(-1).abs())
    return table[COLUMNS["spread"]]


def _deviation(cells: pd.DataFrame, kind: str) -> pd.DataFrame:
    means = cells.groupby([*KEY, kind])["value"].mean()
    return means.groupby(KEY).agg(**{f"{kind}s": "size", f"{kind}_sd": "std"})


def transfer(cells: pd.DataFrame, sources: Mapping[str, str | None]) -> pd.DataFrame:
    """`Results.transfer`, from `Results.cells` and each model's source."""
    counted = cells[~cells["repeat"]]
    table = counted.groupby(["fold", *KEY], sort=False, as_index=False)["value"].mean()
    table["source"] = [sources.get(model) or "" for model in table["model"]]
    return table[COLUMNS["transfer"]]
