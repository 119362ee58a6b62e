"""Which tables in a folder of predictions are something else, such as metrics or the truth."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.items import names_any, prediction_item_column, truth_item_column
from rankshift.columns.options import ColumnOptions
from rankshift.errors import InputError
from rankshift.predictions.folders import is_named_like_notes
from rankshift.readers.tables import Table, is_array_file


def sift(
    models: Mapping[Path, str],
    tables: Mapping[Path, Table | InputError],
    truth: Table | None,
    truth_paths: Collection[Path],
    options: ColumnOptions,
) -> dict[Path, str]:
    """Why each file that is no prediction is passed over. One that may be faulty predictions stays.

    `models` names each file's model.
    """
    readable = {path: read for path in models if isinstance(read := tables[path], Table)}
    passed = {}
    for path in (path for path in models if path.resolve() in truth_paths):
        others = [table for other, table in readable.items() if other != path]
        if path not in readable or not _holds_predictions(readable[path], others, options):
            passed[path] = "given as the truth, with no column of predictions"
    readable = {path: table for path, table in readable.items() if path not in passed}
    items = None if truth is None else _items(truth, list(readable.values()), options)
    naming = {path for path, table in readable.items() if _names_items(table, items, options)}
    size = max(map(len, [truth] if truth else [readable[path] for path in naming]), default=0)
    for path in (path for path in models if path not in passed):
        table, is_note = readable.get(path), is_named_like_notes(path)
        rivals = [readable[other] for other in naming - {path} if models[other] == models[path]]
        if table is None:
            if is_note or (rivals and path.suffix.lower() in (".txt", ".json")):
                passed[path] = "not readable as a table"
        elif path in naming:
            if any(map(_has_outputs, rivals)) and not _has_outputs(table):
                passed[path] = "with no column of predictions"
        elif rivals or (is_note and len(table) != size) or _is_summary(table, size, options):
            passed[path] = f"naming no item{f' of {truth.path.name}' if truth else ''}"
    return passed


def _item_column(table: Table, options: ColumnOptions, shared: Collection[str] = ()) -> str | None:
    with suppress(InputError):  # It is named when the file is read.
        given = options.item_column and table.find(options.item_column)
        return given or truth_item_column(table, shared)
    return table.columns[0]


def _items(truth: Table, tables: Sequence[Table], options: ColumnOptions) -> pd.Series | None:
    column = _item_column(truth, options, [name for table in tables for name in table.columns])
    return truth.text(column) if column else None


def _names_items(table: Table, items: pd.Series | None, options: ColumnOptions) -> bool:
    is_note = is_named_like_notes(table.path)
    if items is None:
        return not is_note and _item_column(table, options) is not None
    with suppress(InputError):
        column = prediction_item_column(table, items, options)
        if column and is_note and table.is_numeric(column):
            return len(table) == len(items)  # Epochs are numbered too.
        header = pd.Series(table.columns, dtype=str)
        return bool(column and names_any(table.text(column), items)) or names_any(header, items)
    return not is_note


def _is_summary(table: Table, size: int, options: ColumnOptions) -> bool:
    """A few rows without an item column, such as one per metric."""
    may_lack_items = options.by_position or is_array_file(table.path)
    return 2 * len(table) < size and not may_lack_items and not _item_column(table, options)


def _has_outputs(table: Table) -> bool:
    return any(names.is_prediction_name(c) or table.has_fractions(c) for c in table.columns)


def _holds_predictions(truth: Table, others: Sequence[Table], options: ColumnOptions) -> bool:
    """Where every model's file holds the truth too, one of them is given as the truth."""
    if any(map(truth.find, [*options.model_column, *filter(None, [options.prediction_column])])):
        return options.prediction_column != options.label_column or bool(options.model_column)
    labels = options.label_column and truth.find(options.label_column)
    for column in (column for column in truth.columns if column != labels):
        if names.is_predicted_label_name(column) or names.is_probability_name(column):
            return True
        if truth.has_fractions(column):
            if names.is_prediction_name(column) and "confidence" not in names.words(column):
                return True
            # Other models have other values there, but the same age or size.
            own = truth.parse_numbers(column)
            theirs = (other.parse_numbers(column) for other in others if column in other.cells)
            if any(not np.isin(values[np.isfinite(values)], own).all() for values in theirs):
                return True
    return False
