"""A target's predictions as one data frame, mapped into a label space as the analysis maps them."""

from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Evidence, Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView, build_views
from rankshift.analysis.tasks.findings.building import build_views as findings_views
from rankshift.analysis.tasks.findings.views import FindingsView
from rankshift.datasets.dataset_marks import without_marks
from rankshift.errors import InputError, suggest

ITEM_COLUMNS = ("item", "dataset", "group", "label", "leaked")


def prediction_frame(evidence: Evidence, target: str, space: str) -> pd.DataFrame:
    """`LoadedResults.predictions` lists the columns."""
    targets = [known.name for known in evidence.targets]
    if target not in targets:
        raise InputError(f"there is no target '{target}'\n  {suggest(target, targets)}")
    built = [*build_views(evidence), *findings_views(TableBuilder(), evidence)]
    views: dict[str, Any] = {view.name: view for view in built if view.target.name == target}
    if space not in views:
        raise InputError(
            f"{target} is not scored in the space '{space}'\n  {suggest(space, views)}"
        )
    return pd.concat([_rows(views[space], cell) for cell in views[space].cells], ignore_index=True)


def _rows(view: ClassView | FindingsView, cell: Predictions) -> pd.DataFrame:
    items = view.target.parts[cell.part].iloc[view.parts[cell.part].rows]
    items = without_marks(items).reset_index(drop=True)
    names = {name: getattr(cell, name) for name in ("model", "fold", "seed", "repeat", "part")}
    classes = _findings(view, cell) if isinstance(view, FindingsView) else _classes(view, cell)
    subgroups = {
        f"subgroup_{column}" if column in names | classes else column: items[column]
        for column in items
        if column not in ITEM_COLUMNS
    }
    return pd.DataFrame(names | {name: items[name] for name in ITEM_COLUMNS} | subgroups | classes)


def _classes(view: ClassView, cell: Predictions) -> dict[str, Any]:
    scored = view.scored_cell(cell)
    classes = {
        "truth": np.array(view.classes, object)[view.parts[cell.part].truth],
        "predicted": np.array(scored.classes, object)[scored.scores.argmax(axis=1)],
    }
    # A bare label is no probability.
    scores = scored.scores if scored.has_scores else np.full_like(scored.scores, np.nan)
    return classes | {f"p_{name}": scores[:, column] for column, name in enumerate(scored.classes)}


def _findings(view: FindingsView, cell: Predictions) -> dict[str, Any]:
    rows = view.parts[cell.part].rows
    columns: dict[str, Any] = {"truth": view.marks[cell.part][rows], "p": cell.scores[rows]}
    return {
        f"{prefix}_{name}": values[:, column]
        for prefix, values in columns.items()
        for column, name in enumerate(view.classes)
    }
