"""What a clinical paper reports of one model: classes, confusions and calibration."""

from collections import Counter, defaultdict

import numpy as np

from rankshift.analysis.rows import Rows
from rankshift.analysis.views import Cell, View
from rankshift.stats.intervals import jackknife_terms, proportion_interval
from rankshift.stats.metrics import Rates, average_precision, brier, reliability_bins
from rankshift.stats.tallies import Floats, Ints, Tally, join

PER_CLASS = ("sensitivity", "specificity", "precision", "f1", "auroc", "average_precision")


class Diagnostics:
    """Takes a model's cells one at a time, and keeps only their summaries."""

    def __init__(self, view: View, model: str) -> None:
        self.view = view
        self.key = view.key | {"model": model}
        self.cells: Counter[str] = Counter()  # by part
        self.per_class: dict[str, list[list[float]]] = defaultdict(list)
        self.left_out: dict[str, Floats] = {}  # summed sensitivity and specificity, by class
        self.confusions: list[tuple[str, str, str, int]] = []
        self.bins: list[tuple[str, Floats]] = []
        self.briers: list[float] = []

    def add(
        self, part: str, cell: Cell, predicted: Ints, whole: Tally, without: list[Tally]
    ) -> None:
        self.cells[part] += 1
        rates, jackknife = Rates(whole), Rates(join(without))
        table = np.hstack([rates.recall, rates.specificity, rates.precision, rates.f1, rates.auroc])
        for column in np.flatnonzero(rates.present):
            label, positive = cell.classes[column], cell.truth == column
            area = average_precision(positive, cell.scores[:, column]) if cell.ranked else np.nan
            self.per_class[label].append([*table[column], area])
            own = np.stack([jackknife.recall[column], jackknife.specificity[column]])
            self.left_out[label] = self.left_out.get(label, 0) + np.nan_to_num(own)
            counts = np.bincount(predicted[positive])
            self.confusions += [
                (part, label, cell.classes[said], counts[said]) for said in np.flatnonzero(counts)
            ]
        if cell.ranked:
            self.briers.append(brier(cell.truth, cell.scores))
            self.bins.append((part, reliability_bins(cell.truth, cell.scores)))

    def write(self, rows: Rows) -> None:
        self._classes(rows)
        self._confusion(rows)
        if self.briers:
            self._calibration(rows)

    def _classes(self, rows: Rows) -> None:
        view = self.view
        for label, cells in sorted(self.per_class.items()):
            values = np.ma.masked_invalid(cells).mean(axis=0).filled(np.nan)
            terms = jackknife_terms(self.left_out[label][:, view.present] / len(cells))
            variance = np.square(terms).sum(axis=1)
            items, groups = view.class_sizes[label]
            others = view.whole.units[view.whole.truth != view.classes.index(label)]
            sensitivity = proportion_interval(values[0], variance[0], items, groups)
            specificity = proportion_interval(
                values[1], variance[1], len(others), int(np.count_nonzero(np.bincount(others)))
            )
            rows.add(
                "classes",
                **self.key,
                label=label,
                items=items,
                groups=groups,
                **dict(zip(PER_CLASS, values, strict=True)),
                sensitivity_low=sensitivity[0],
                sensitivity_high=sensitivity[1],
                specificity_low=specificity[0],
                specificity_high=specificity[1],
            )

    def _confusion(self, rows: Rows) -> None:
        items: dict[tuple[str, str], float] = defaultdict(float)
        totals: dict[str, float] = defaultdict(float)
        for part, label, predicted, count in self.confusions:
            items[label, predicted] += count / self.cells[part]
            totals[label] += count / self.cells[part]
        for (label, predicted), mean in sorted(items.items()):
            share = mean / totals[label]
            rows.add(
                "confusion", **self.key, label=label, predicted=predicted, items=mean, share=share
            )

    def _calibration(self, rows: Rows) -> None:
        errors = [np.abs(own[1] - own[2]).sum() / own[0].sum() for _, own in self.bins]
        rows.add("calibration", **self.key, brier=np.mean(self.briers), ece=np.mean(errors))
        items, confidence, hits = np.sum([own / self.cells[part] for part, own in self.bins], 0)
        filled = np.flatnonzero(items)
        rows.add(
            "reliability",
            **self.key,
            bin=filled,
            confidence=confidence[filled] / items[filled],
            accuracy=hits[filled] / items[filled],
            items=items[filled],
        )
