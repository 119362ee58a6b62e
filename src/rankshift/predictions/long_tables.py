"""One table with the rows of several models, folds or seeds."""

from collections.abc import Mapping

import pandas as pd

from rankshift.columns.names import MODEL_COLUMNS
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables import Table

_RUN_COLUMNS = {"model": MODEL_COLUMNS, "seed": ("seed", "random_seed"), "fold": ("fold",)}


def run_columns(table: Table, item_column: str | None) -> dict[str, str]:
    """Of `model`, `seed` and `fold`, the columns that tell the rows of one item apart.

    A `fold` that only says where each item was held out is none of them.
    """
    items = table.text(item_column) if item_column else pd.Series("", index=table.rows)
    keys, columns = pd.DataFrame({"item": items}), {}
    for role, names in _RUN_COLUMNS.items():
        if (column := table.find(*names)) and column != item_column:
            extended = keys.assign(**{role: table.text(column)})
            is_needed = len(extended.drop_duplicates()) > len(keys.drop_duplicates())
            if is_needed and (item_column or role != "fold"):
                keys, columns[role] = extended, column
    return columns


def split_runs(table: Table, columns: Mapping[str, str]) -> list[tuple[dict[str, str], Table]]:
    """Each run's model, seed and fold, as far as `columns` has them, and its rows."""
    if not columns:
        return [({}, table)]
    keys = pd.DataFrame({role: table.text(column) for role, column in columns.items()})
    if "model" in keys and (empty := (keys["model"] == "").to_numpy()).any():
        raise table.fault(empty, f"column '{columns['model']}' is empty", "Name each row's model.")
    runs = []
    for values, rows in keys.groupby(list(keys)):
        run = {
            role: value if role == "model" else without_zero_fraction(value)
            for role, value in zip(keys, values, strict=True)
        }
        runs.append((run, table.take(keys.index.isin(rows.index))))
    return runs
