"""A target's predictions as one data frame, mapped into a label space as the analysis maps them."""

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Evidence, Predictions
from rankshift.analysis.tasks.classes.views import ClassView, build_views
from rankshift.errors import InputError, suggest

ITEM_COLUMNS = ("item", "dataset", "group", "label", "leaked")


def prediction_frame(evidence: Evidence, target: str, space: str) -> pd.DataFrame:
    """`LoadedResults.predictions` lists the columns."""
    targets = [known.name for known in evidence.targets]
    if target not in targets:
        raise InputError(f"there is no target '{target}'\n  {suggest(target, targets)}")
    views = {view.name: view for view in build_views(evidence) if view.target.name == target}
    if space not in views:
        raise InputError(
            f"{target} is not scored in the space '{space}'\n  {suggest(space, views)}"
        )
    return pd.concat([_rows(views[space], cell) for cell in views[space].cells], ignore_index=True)


def _rows(view: ClassView, cell: Predictions) -> pd.DataFrame:
    scored, part = view.scored_cell(cell), view.parts[cell.part]
    items = view.target.parts[cell.part].iloc[part.rows].reset_index(drop=True)
    names = {name: getattr(cell, name) for name in ("model", "fold", "seed", "repeat", "part")}
    classes = {
        "truth": np.array(view.classes, object)[part.truth],
        "predicted": np.array(scored.classes, object)[scored.scores.argmax(axis=1)],
    }
    # A bare label is no probability.
    scores = scored.scores if scored.has_scores else np.full_like(scored.scores, np.nan)
    classes |= {f"p_{name}": scores[:, column] for column, name in enumerate(scored.classes)}
    subgroups = {
        f"subgroup_{column}" if column in names | classes else column: items[column]
        for column in items
        if column not in ITEM_COLUMNS
    }
    return pd.DataFrame(names | {name: items[name] for name in ITEM_COLUMNS} | subgroups | classes)
