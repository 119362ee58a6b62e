"""Which column names the items."""

import re
from collections.abc import Collection

import pandas as pd

from rankshift.columns.names import is_label_name, is_prediction_name, quoted
from rankshift.columns.options import ColumnOptions
from rankshift.errors import InputError, option
from rankshift.readers.tables import Table, base_names
from rankshift.readers.tables.labelling_exports import UPLOAD_COLUMN
from rankshift.readers.tables.names import (
    ITEM_COLUMNS,
    MEDIA_ENDINGS,
    UNNAMED,
    base_name,
    column_key,
)

MEDIA_NAME = rf"(?i)\.(?:{MEDIA_ENDINGS})$"
FRACTION = r"[+-]?[0-9]*[.,][0-9]+([eE][+-]?[0-9]+)?"


def read_items(table: Table, column: str | None = None) -> pd.Series:
    """The items as written, from `column` or the one that names them. The Series has its name."""
    column = column or truth_item_column(table)
    if column is None:
        raise no_item_column(table, f"Name it with {option('--item-column')}.")
    items = table.text(column)
    if (empty := (items == "").to_numpy()).any():
        raise table.fault(
            empty, f"column '{items.name}' is empty", "Name the item, or remove the row."
        )
    return items


def no_item_column(table: Table, fix: str) -> InputError:
    return InputError(
        f"{table.path} has no column that names the items; it has {quoted(table.columns, 12)}\n"
        f"  {fix}"
    )


def truth_item_column(table: Table, prediction_columns: Collection[str] = ()) -> str | None:
    """By its name or its file names, or else the one unique column that the predictions share."""
    if named := _named_column(table):
        return named
    keys = set(map(column_key, prediction_columns))
    unique = [column for column in table.columns if column_key(column) in keys]
    unique = [c for c in unique if not _is_unnamed(table, c) and _may_identify(table, c)]
    return unique[0] if len(unique) == 1 else _unnamed_column(table)


def prediction_item_column(table: Table, wanted: pd.Series, options: ColumnOptions) -> str | None:
    """The column that names some of the `wanted` items, or failing that, one that is meant to."""
    given = table.find(options.item_column) if options.item_column else None
    usual = given or _named_column(table)
    likely = list(filter(None, [usual, table.find(str(wanted.name)), _unnamed_column(table)]))
    for column in likely:
        if names_any(table.text(column), wanted):
            return column
    for column in table.columns:
        # Numbers could equal numbered items by chance.
        if not table.is_numeric(column) and names_any(table.text(column), wanted):
            return column
    return likely[0] if likely else None


def names_any(names: pd.Series, items: pd.Series) -> bool:
    """Whether any name is an item's, whatever the folder, letter case and file extension."""
    paths = items.astype(str)
    for name in map(base_name, names.astype(str).iloc[:3]):  # One of these nearly always tells.
        if name in map(base_name, paths[paths.str.endswith(name)]):
            return True
    return bool(is_named_in(items, names).any())


def is_named_in(items: pd.Series, names: pd.Series) -> pd.Series:
    """For each item, whether one of `names` may stand for it."""

    def bare(paths: pd.Series) -> pd.Series:
        ending = rf"\.({MEDIA_ENDINGS}|[a-z]\w{{1,3}}|0)$"
        return base_names(paths).str.casefold().str.replace(ending, "", regex=True)

    # With Arrow's strings, `isin` is many times slower.
    return bare(items).astype(object).isin(bare(names).tolist())


def _named_column(table: Table) -> str | None:
    named = table.find(*ITEM_COLUMNS)
    if named is not None and column_key(named) not in ("id", "name"):
        return named
    files = [c for c in table.columns if table.head_matches(c, MEDIA_NAME).all()]
    files = [column for column in files if column != UPLOAD_COLUMN] or files
    first_row = [name for name in files if re.search(MEDIA_NAME, name)]
    if named is None and not files:
        first_row = [name for name in table.columns if re.fullmatch(FRACTION, name)]
        first_row = first_row if 2 * len(first_row) >= len(table.columns) else []
    if first_row:
        raise InputError(
            f"{table.path} has no header row: its first row holds '{first_row[0]}'\n"
            "  Add a first row that names the columns, such as 'item,label' or 'item,0,1,2'."
        )
    return files[0] if len(files) == 1 else named


def _unnamed_column(table: Table) -> str | None:
    """pandas writes its index first, or last in Parquet."""
    return table.find(UNNAMED.format(1), UNNAMED.format(len(table.columns)))


def _is_unnamed(table: Table, column: str) -> bool:
    return column == UNNAMED.format(table.columns.index(column) + 1)


def _may_identify(table: Table, column: str) -> bool:
    if is_label_name(column) or is_prediction_name(column):
        return False
    return table.text(column).is_unique and not table.has_fractions(column)
