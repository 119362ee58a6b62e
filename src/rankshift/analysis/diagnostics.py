"""What a clinical paper reports of one model: classes, confusions and calibration."""

from collections import Counter, defaultdict

import numpy as np

from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import CellScores, TargetView
from rankshift.stats.intervals import jackknife_terms, proportion_interval
from rankshift.stats.metrics import ClassMetrics, average_precision, brier, reliability_bins
from rankshift.stats.tallies import Floats, Ints, Tally, concat_tallies

PER_CLASS = ("sensitivity", "specificity", "precision", "f1", "auroc", "average_precision")


class Diagnostics:
    """Takes a model's cells one at a time, and keeps only their summaries."""

    def __init__(self, view: TargetView, model: str) -> None:
        self.view = view
        self.key = view.key | {"model": model}
        self.cells: Counter[str] = Counter()  # how many scored each part
        self.per_class: dict[str, list[list[float]]] = defaultdict(list)
        self.left_out: dict[str, Floats] = {}  # summed sensitivity and specificity, by class
        self.confusions: list[tuple[str, str, str, int]] = []
        self.bins: list[tuple[str, Floats]] = []
        self.briers: list[float] = []

    def add(
        self, part: str, cell: CellScores, predicted: Ints, tally: Tally, left_out: list[Tally]
    ) -> None:
        """`predicted` (items,) is the top class, `left_out` the leave-one-group-out tallies."""
        self.cells[part] += 1
        rates, jackknife = ClassMetrics(tally), ClassMetrics(concat_tallies(left_out))
        table = np.hstack([rates.recall, rates.specificity, rates.precision, rates.f1, rates.auroc])
        for column in np.flatnonzero(rates.present):
            label, positive = cell.classes[column], cell.truth == column
            scores = cell.ranking_scores[:, column]
            ap = average_precision(positive, scores) if cell.has_scores else np.nan
            self.per_class[label].append([*table[column], ap])
            jackknifed = np.stack([jackknife.recall[column], jackknife.specificity[column]])
            self.left_out[label] = self.left_out.get(label, 0) + np.nan_to_num(jackknifed)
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
        view = self.view
        for label, cells in sorted(self.per_class.items()):
            values = np.ma.masked_invalid(cells).mean(axis=0).filled(np.nan)
            terms = jackknife_terms(self.left_out[label][:, view.present] / len(cells))
            variance = np.square(terms).sum(axis=1)
            items, groups = view.class_sizes[label]
            negatives = view.all_items.units[view.all_items.truth != view.classes.index(label)]
            sizes = (items, groups), (len(negatives), int(np.count_nonzero(np.bincount(negatives))))
            row = dict(zip(PER_CLASS, values, strict=True))
            for name, var, size in zip(PER_CLASS[:2], variance, sizes, strict=True):
                row[f"{name}_low"], row[f"{name}_high"] = proportion_interval(row[name], var, *size)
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
