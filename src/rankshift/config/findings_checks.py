"""The settings that only fit a study of findings, or only one of classes."""

from typing import get_args

from rankshift.config.base import Metric
from rankshift.config.documents import Document
from rankshift.config.recipes import FINDING_BALANCE, FindingsMetric
from rankshift.config.study import Settings
from rankshift.errors import Faults, suggest


def check_findings(settings: Settings, document: Document, faults: Faults) -> None:
    valid = get_args(FindingsMetric if settings.has_findings else Metric)
    metrics = {("recipes", name, "monitor"): r.monitor for name, r in settings.recipes.items()}
    for keys, metric in (metrics | {("tuning", "metric"): settings.tuning.metric}).items():
        if metric not in valid:
            study = "several findings" if settings.has_findings else "one class per item"
            faults.add(
                f"{document.where(*keys)}: a study of {study} has no metric {metric}\n"
                f"  {suggest(metric, valid)}"
            )
    (_check_with if settings.has_findings else _check_without)(settings, document, faults)


def _check_with(settings: Settings, document: Document, faults: Faults) -> None:
    for name, dataset in settings.datasets.items():
        if name in settings.labelled_datasets and not dataset.findings:
            faults.add(
                f"{document.where('datasets', name)}: it has one class per item, and another "
                "dataset has `findings`\n  Give it `findings: true` too, and name any class that "
                "means no finding in `negative`."
            )
    foreign: list[tuple[str, ...]] = [("analysis", "published")] * bool(settings.analysis.published)
    foreign += [("models", name, "positive") for name, m in settings.models.items() if m.positive]
    for keys in foreign:
        faults.add(f"{document.where(*keys)}: it doesn't apply to several findings\n  Remove it.")


def _check_without(settings: Settings, document: Document, faults: Faults) -> None:
    foreign: list[tuple[str, ...]] = [
        ("recipes", name, "finding_balance")
        for name, recipe in settings.recipes.items()
        if recipe.finding_balance != FINDING_BALANCE
    ]
    foreign += [("tuning", "space", key) for key in {"finding_balance"} & {*settings.tuning.space}]
    foreign += [("analysis", k) for k in ("findings", "finding") if getattr(settings.analysis, k)]
    for keys in foreign:
        faults.add(
            f"{document.where(*keys)}: it is for several findings, and no dataset has any\n"
            "  Give the datasets `findings`, or remove it."
        )
