"""What a diagnostic study reports of each model: 2×2 tables, curves, calibration, net benefit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rankshift.analysis.cell_means import RunningMean
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.yes_no.views import CellRisks, YesNoView
from rankshift.stats.risk_calibration import calibration_intercept, calibration_slope, risk_bins
from rankshift.stats.tallies import Floats
from rankshift.stats.thresholds import net_benefit, roc_and_precision

SENSITIVITIES = np.arange(101) / 100
RISK_THRESHOLDS = np.arange(1, 100) / 100


def add_details(tables: TableBuilder, view: YesNoView) -> None:
    """Except for the 2×2 tables, figures are means over a model's cells, as its scores are."""
    for model, cells in view.predictions.items():
        key = view.key | {"model": model}
        if view.has_threshold(model):
            _add_two_by_two(tables, key, view, cells)
        ranked = [(cell.part, view.scored_cell(cell)) for cell in cells if not cell.repeat]
        decisions = [one for _, one in ranked]
        _add_calibration(tables, key, ranked)
        _add_net_benefit(tables, key, decisions)
    add_curves(tables, view)


def add_curves(tables: TableBuilder, view: YesNoView) -> None:
    for model, cells in view.predictions.items():
        ranked = [view.scored_cell(c) for c in cells if not (c.repeat or c.labels_only)]
        if both := [one for one in ranked if one.positive.any() and not one.positive.all()]:
            curves = [roc_and_precision(one.positive, one.order, SENSITIVITIES) for one in both]
            specificity, ppv = np.mean(curves, axis=0)
            points = {"sensitivity": SENSITIVITIES, "specificity": specificity, "ppv": ppv}
            tables.add("curves", **view.key, model=model, finding=view.finding, **points)


def _add_two_by_two(
    tables: TableBuilder, key: Mapping[str, str], view: YesNoView, cells: Sequence[Predictions]
) -> None:
    counts: dict[tuple[str, str, bool], Floats] = defaultdict(lambda: np.zeros(4, dtype=int))
    for cell in cells:
        one = view.scored_cell(cell)
        counts[cell.fold, cell.seed, cell.repeat] += np.bincount(
            2 * one.positive + one.called, minlength=4
        )
    for (fold, seed, repeat), (tn, fp, fn, tp) in counts.items():
        row = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        tables.add("two_by_two", **key, fold=fold, seed=seed, repeat=repeat, **row)


def _add_calibration(
    tables: TableBuilder, key: Mapping[str, str], cells: Sequence[tuple[str, CellRisks]]
) -> None:
    figures, bins = RunningMean(), []
    cells_per_part = Counter(part for part, _ in cells)
    for part, one in cells:
        outcomes = one.positive, one.risks
        brier = np.mean((one.risks - one.positive) ** 2)
        fitted = calibration_slope(*outcomes), calibration_intercept(*outcomes)
        figures.add(np.array([*fitted, brier, one.risks.mean(), one.positive.mean()]))
        bins.append(risk_bins(*outcomes) / cells_per_part[part])
    names = ("slope", "intercept", "binary_brier", "mean_risk", "prevalence")
    tables.add("risk_calibration", **key, **dict(zip(names, figures.value, strict=True)))
    items, risk, positives = np.sum(bins, axis=0)
    filled = np.flatnonzero(items)
    means = {"risk": risk[filled] / items[filled], "observed": positives[filled] / items[filled]}
    tables.add("risk_bins", **key, bin=filled, **means, items=items[filled])


def _add_net_benefit(
    tables: TableBuilder, key: Mapping[str, str], cells: Sequence[CellRisks]
) -> None:
    of_model = [net_benefit(one.positive, one.risks, RISK_THRESHOLDS) for one in cells]
    prevalence = np.mean([one.positive.mean() for one in cells])
    tables.add(
        "net_benefit",
        **key,
        risk_threshold=RISK_THRESHOLDS,
        net_benefit=np.mean(of_model, axis=0),
        treat_all=(prevalence - RISK_THRESHOLDS) / (1 - RISK_THRESHOLDS),
    )
