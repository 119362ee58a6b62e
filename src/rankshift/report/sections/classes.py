"""Scores per class, confusion and calibration: for all models, and for one in detail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from rankshift.analysis.views import COMMON
from rankshift.report.blocks import Block, Figure, Folded, Heading, ReportTable, with_files
from rankshift.report.figures.grids import Colours, heat_map, matrix, percent
from rankshift.report.figures.xy import reliability
from rankshift.report.view import ReportView
from rankshift.report.words import estimates

MAX_CLASSES = 60  # in a figure


def per_class(view: ReportView) -> Iterator[Block]:
    every_label = class_names(view)
    labels = every_label[:MAX_CLASSES]
    by_target = dict(view.per_target("classes"))
    if not by_target:
        return
    note = f" Only the first {MAX_CLASSES} classes are drawn." if labels != every_label else ""
    names, noun = {"f1": "F1", "sensitivity": "Sensitivity"}, view.class_noun
    if view.has_findings and "mauroc" in view.metrics:
        names = {"auroc": "AUROC", **names}
    for index, (column, name) in enumerate(names.items()):
        panels = {
            target: rows.pivot(index="model", columns="label", values=column)
            .reindex(view.models)
            .filter(labels)
            for target, rows in by_target.items()
        }
        figure = view.figure(
            f"class-{column}",
            partial(heat_map, panels, Colours(name), cell=(22, 13)),
            f"{name} of each model in each {noun}{view.within}.{note}",
            f"{name} per {noun}",
            of_calls=column != "auroc",
        )
        yield from [Folded(f"{name} per {noun}", figure)] if index else figure


def calibration(view: ReportView) -> Iterator[Block]:
    columns: dict = {}
    for target, rows in view.per_target("calibration"):
        by_model = rows.set_index("model").reindex(view.models)
        columns |= {f"{target}: Brier": by_model["brier"], f"{target}: ECE": by_model["ece"]}
    if columns:
        caption = (
            f"The multiclass Brier score, and the expected calibration error (ECE) of the top "
            f"label in ten bins{view.within}. Lower is better."
        )
        table = view.table(
            "calibration", {"Model": view.models, **columns}, caption, of_calls=False
        )
        yield Folded("Calibration of every model", [table])


def model_in_detail(view: ReportView, model: str, saved: bool) -> Iterator[Block]:
    """Only with `saved` do the figures and tables become files."""

    def unsaved(block: Figure | ReportTable) -> Block:
        if isinstance(block, Figure):
            return replace(block, name=f"{block.name}-{model}", saved=False)
        return replace(block, name="")

    return (block if saved else with_files(block, unsaved) for block in _details(view, model))


def class_names(view: ReportView) -> list[str]:
    return list(view.rows("class_counts")["label"].unique())


def _details(view: ReportView, model: str) -> Iterator[Block]:
    view = view.at(view.base.removesuffix(COMMON)) if view.has_findings else view
    rows = view.rows("classes", model=model)
    yield Heading(model)
    if rows.empty:
        yield f"{model} has no figures per class{view.within}."
        return
    labels = class_names(view)
    if view.figures and not view.has_findings and len(labels) <= MAX_CLASSES:
        panels = {
            target: _confusion(cells, labels)
            for target, cells in view.per_target("confusion", model=model)
        }
        yield from view.figure(
            "confusion",
            lambda: heat_map(
                panels,
                Colours("Percent of the true class", 0, 100),
                percent,
                x_title="Predicted",
                cell=(19, 15),
            ),
            f"What {model} predicts for each true class (rows), in percent{view.within}.",
            f"Confusion of {model}",
            of_calls=True,
        )
    label, items = ("Finding", "Positive items") if view.has_findings else ("Class", "Items")
    columns = {
        "Target": rows["target"],
        label: rows["label"],
        items: rows["items"],
        "Groups": rows["groups"],
        "Sensitivity": estimates(rows, "sensitivity", "sensitivity_"),
        "Specificity": estimates(rows, "specificity", "specificity_"),
        "Precision": estimates(rows, "precision", "precision_"),
        "F1": estimates(rows, "f1", "f1_"),
        "AUROC": estimates(rows, "auroc", "auroc_"),
        "Average precision": rows["average_precision"],
    }
    each = "Each finding" if view.has_findings else "Each class against the rest"
    caption = (
        f"{each}, for {model}{view.within}, with 95% CIs over "
        f"{view.sampled} and any seeds. Precision (PPV) depends on how common it is."
    )
    shown = ["Target", label, items, *["Groups"] * view.has_groups]
    shown += ["Sensitivity", "Specificity", "Precision"]
    yield view.table("", {title: columns[title] for title in shown}, caption, of_calls=True)
    whole = view.table("classes", columns, caption, of_calls=True)
    yield Folded("With F1, AUROC and average precision", [whole])
    if bins := dict(view.per_target("reliability", model=model)):
        figure = view.figure(
            "reliability",
            lambda: reliability({name: rows.sort_values("bin") for name, rows in bins.items()}),
            f"Calibration of {model}{view.within}: points below the diagonal are overconfident. A "
            f"point's size shows how many {view.nouns.items} it holds.",
            f"Calibration of {model}",
            of_calls=False,
        )
        yield Folded(f"Is {model} as sure as it should be?", figure)


def _confusion(cells: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    present = set(cells["label"])
    true = [label for label in labels if label in present]
    predicted = [*true, *sorted(set(cells["predicted"]) - set(true))]
    return 100 * matrix(cells, ("label", true), ("predicted", predicted), "share")
