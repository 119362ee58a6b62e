"""What a clinical paper reports of one model: classes, confusions and calibration."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankshift.analysis.blind_spots import group_effect, shows_no_variation
from rankshift.analysis.cell_means import RunningMean, seed_effects, seed_variance
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import CellScores, ClassView
from rankshift.stats.estimates import Estimates, Trials
from rankshift.stats.intervals import jackknife_terms
from rankshift.stats.metrics import (
    FORMULAS,
    ClassMetrics,
    average_precision,
    brier,
    reliability_bins,
)
from rankshift.stats.tallies import Floats, Ints, Tally

WITH_INTERVALS = ("sensitivity", "specificity", "precision", "f1", "auroc")


def _class_rates(rates: ClassMetrics, column: int) -> Floats:
    """One class's WITH_INTERVALS: shape (5, weightings)."""
    by_class = (rates.recall, rates.specificity, rates.precision, rates.f1, rates.auroc)
    return np.stack([values[column] for values in by_class])


@dataclass
class _ClassFigures:
    """One class's figures, from the cells whose part has the class."""

    cells: list[tuple[Predictions, Floats]] = field(default_factory=list)
    left_out: RunningMean = field(default_factory=RunningMean)
    # By part, the items that are predicted as the class, and the groups that they lie in.
    predicted: dict[str, RunningMean] = field(default_factory=lambda: defaultdict(RunningMean))


class Diagnostics:
    """Takes a model's cells one at a time, and keeps only their summaries."""

    def __init__(self, view: ClassView, model: str) -> None:
        self.view = view
        self.key = view.key | {"model": model}
        self.cells: Counter[str] = Counter()  # how many scored each part
        self.per_class: dict[str, _ClassFigures] = defaultdict(_ClassFigures)
        self.confusions: list[tuple[str, str, str, int]] = []
        self.bins: list[tuple[str, Floats]] = []
        self.briers: list[float] = []

    def add(
        self,
        predictions: Predictions,
        cell: CellScores,
        tally: Tally,
        left_out: Tally,
    ) -> None:
        """`left_out` has the counts without each group."""
        part, predicted = predictions.part, cell.predicted
        self.cells[part] += 1
        rates, jackknife = ClassMetrics(tally), ClassMetrics(left_out)
        for column in np.flatnonzero(rates.present).tolist():
            label, positive = cell.classes[column], cell.truth == column
            scores, figures = cell.ranking_scores[:, column], self.per_class[label]
            ap = average_precision(positive, scores) if cell.has_scores else np.nan
            figures.cells.append((predictions, np.append(_class_rates(rates, column), ap)))
            figures.left_out.add(_class_rates(jackknife, column))
            units = cell.units[predicted == column]
            figures.predicted[part].add(np.array([len(units), _count_distinct(units)], dtype=float))
            counts = np.bincount(predicted[positive])
            self.confusions += [
                (part, label, cell.classes[pred], counts[pred]) for pred in np.flatnonzero(counts)
            ]
        if cell.has_scores:
            self.briers.append(brier(cell.truth, cell.scores))
            self.bins.append((part, reliability_bins(cell.truth, cell.scores)))

    def write(self, tables: TableBuilder) -> None:
        self._classes(tables)
        self._confusion(tables)
        if self.briers:
            self._calibration(tables)

    def _classes(self, tables: TableBuilder) -> None:
        for label, figures in sorted(self.per_class.items()):
            items, groups = self.view.class_sizes[label]
            row = _class_columns(self.view, label, figures)
            tables.add("classes", **self.key, label=label, items=items, groups=groups, **row)

    def _confusion(self, tables: TableBuilder) -> None:
        items: dict[tuple[str, str], float] = defaultdict(float)
        totals: dict[str, float] = defaultdict(float)
        for part, label, predicted, count in self.confusions:
            items[label, predicted] += count / self.cells[part]
            totals[label] += count / self.cells[part]
        for (label, predicted), mean in sorted(items.items()):
            row = {"items": mean, "share": mean / totals[label]}
            tables.add("confusion", **self.key, label=label, predicted=predicted, **row)

    def _calibration(self, tables: TableBuilder) -> None:
        errors = [np.abs(bins[1] - bins[2]).sum() / bins[0].sum() for _, bins in self.bins]
        tables.add("calibration", **self.key, brier=np.mean(self.briers), ece=np.mean(errors))
        weighted = [bins / self.cells[part] for part, bins in self.bins]
        items, confidence, correct = np.sum(weighted, axis=0)
        filled = np.flatnonzero(items)
        tables.add(
            "reliability",
            **self.key,
            bin=filled,
            confidence=confidence[filled] / items[filled],
            accuracy=correct[filled] / items[filled],
            items=items[filled],
        )


def _count_distinct(units: Ints) -> int:
    return int(np.count_nonzero(np.bincount(units)))


def _class_columns(view: ClassView, label: str, figures: _ClassFigures) -> dict[str, Any]:
    """Each figure of one class, with its interval. Proportions vary only the groups they count."""
    values = RunningMean()
    for _, of_cell in figures.cells:
        values.add(of_cell)
    value, left_out, effects = values.value, figures.left_out.value, seed_effects(figures.cells)
    positive = view.all_items.truth == view.classes.index(label)
    positives, negatives = (view.all_items.units[mask] for mask in (positive, ~positive))
    with_class, without = (np.flatnonzero(np.bincount(units)) for units in (positives, negatives))
    predicted = np.sum([mean.value for mean in figures.predicted.values()], axis=0)
    is_binary = len(view.classes) == 2
    counted = {
        "sensitivity": (with_class, Trials(len(positives), len(with_class), is_binary)),
        "specificity": (without, Trials(len(negatives), len(without), is_binary)),
        "precision": (view.present, Trials(predicted[0], predicted[1], is_binary)),
    }
    unseen = shows_no_variation(len(with_class), left_out[0, with_class])
    # One class has few failures to learn from, so two more are allowed for. With two classes,
    # each one's AUROC is the mAUROC, and must have its interval.
    effect = 2 / len(with_class)
    if len(view.labels) == 2:
        effect = group_effect(view, FORMULAS["mauroc"])
    row: dict[str, Any] = {"average_precision": value[-1]}
    for index, name in enumerate(WITH_INTERVALS):
        groups, trials = counted.get(name, (view.present, None))
        low = high = np.nan
        unreliable = False
        if len(groups) and np.isfinite(value[index]):
            terms = np.nan_to_num(jackknife_terms(left_out[index, groups])).astype(np.float32)
            estimates = Estimates(
                value[[index]],
                terms[None],
                seed_variance=seed_variance(effects)[index],
                seeds=effects.shape[1],
                trials=trials,
                group_effect=effect,
                unreliable=view.target.is_remnant or (unseen and name != "specificity"),
            )
            ((low,), (high,)), (unreliable,) = estimates.interval(), estimates.unreliable
        row |= {name: value[index], f"{name}_low": low, f"{name}_high": high}
        row[f"{name}_unreliable"] = unreliable
    return row
