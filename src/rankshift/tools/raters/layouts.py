"""A row per rating, or a file per rater, as a row per item and a column per rater."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rankshift.columns.items import read_items
from rankshift.columns.names import RATER_COLUMNS, is_label_name, is_metadata_name, quoted
from rankshift.columns.options import ColumnOptions
from rankshift.columns.truth import read_labels, usual_label_columns
from rankshift.errors import InputError, option, suggest
from rankshift.predictions.folders import stem
from rankshift.predictions.matching import loose_path
from rankshift.readers.images import walk
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table, read_table

RATING_COLUMNS = ("rating", "choice", "answer", "annotation", "grade", "response", "score", "value")
SECOND_READING = "Keep one rating, or give the second a rater's name of its own, and use --repeat."


def find_rater_column(table: Table, raters: Sequence[str]) -> str | None:
    """The column whose cells name the raters, unless they are columns themselves."""
    if all(map(table.find, raters)):
        return None
    wanted = set(map(name_key, raters))
    naming = [c for c in table.columns if wanted <= set(map(name_key, table.text(c).unique()))]
    if (usual := table.find(*RATER_COLUMNS)) and not any(map(table.find, raters)):
        return usual if usual in naming or not naming else naming[0]
    if len(naming) > 1:
        raise InputError(
            f"{table.path}: each of {quoted(naming)} could name the raters\n"
            "  Call the right column 'rater'."
        )
    return naming[0] if naming else None


def one_row_per_item(
    table: Table,
    rater_column: str,
    raters: Sequence[str],
    item_columns: Sequence[str],
    options: ColumnOptions,
) -> tuple[Table, dict[str, list[str]], list[str]]:
    """The wide table, the roles of the long one's columns, and warnings.

    An item keeps the number of its first row, and its value in each of `item_columns`.
    """
    items = read_items(table, options.item_column)
    item_column = str(items.name)
    rating = _rating_column(table, options, [item_column, rater_column, *item_columns])
    names = table.text(rater_column)
    keys = names.map({name: name_key(name) for name in names.unique()})
    is_first = ~items.duplicated()
    columns = {item_column: items[is_first]}
    for column in item_columns:
        columns[column] = table.text_per_item(
            column, items, "Give an item the same value in every row."
        )[is_first]
    for rater in raters:
        if not (rows := keys == name_key(rater)).any():
            raise InputError(
                f"{table.path}: column '{rater_column}' has no rater '{rater}'\n"
                f"  {suggest(rater, names.unique())}"
            )
        given = table.take(rows.to_numpy())
        labels = given.text_per_item(rating, items[rows], SECOND_READING)
        by_item = dict(zip(items[rows], labels, strict=True))
        columns[rater] = columns[item_column].map(by_item).fillna("")
    cells = {name: pa.array(column.tolist(), pa.string()) for name, column in columns.items()}
    others = names[~keys.isin(set(map(name_key, raters)))].unique()
    warnings = [f"{table.path}: left out the ratings by {quoted(others)}"] if len(others) else []
    roles = {"item": [item_column], "rater": [rater_column], "rating": [rating]}
    return table.take(is_first.to_numpy()).with_columns(cells), roles, warnings


def join_files(
    folder: Path, raters: Sequence[str], item_columns: Sequence[str], options: ColumnOptions
) -> Table:
    """From the file named after each rater. Any of them may have some of the `item_columns`."""
    files = [folder / name for name in next(walk(folder))[2]]
    tables = {rater: read_table(_file_of(rater, files, folder)) for rater in raters}
    warnings = [warning for table in tables.values() for warning in table.warnings]
    if others := {*files} - {table.path for table in tables.values()}:
        warnings.append(f"{folder}: left out {quoted(sorted(file.name for file in others))}")
    items = {rater: read_items(table, options.item_column) for rater, table in tables.items()}
    keys = {
        rater: names.map(lambda name: "/".join(loose_path(name))) for rater, names in items.items()
    }
    if any(keys[rater].nunique() < items[rater].nunique() for rater in raters):
        keys = items  # Letter case or the ending tells a rater's items apart.
    rows: dict[str, dict[str, str]] = {}
    for rater, table in tables.items():
        own = [name for name in item_columns if table.find(name)]
        taken = [str(items[rater].name), *map(table.column, own)]
        if options.label_column is None and usual_label_columns(table):
            labels = read_labels(table, options).values
        else:
            labels = table.text(_rating_column(table, options, taken))
        cells = pd.DataFrame({rater: labels, **{name: table.text(name) for name in own}})
        for (row, values), item, key in zip(
            cells.iterrows(), items[rater], keys[rater], strict=True
        ):
            known = rows.setdefault(key, {options.item_column or "item": item})
            for name, value in values[values != ""].items():
                if known.setdefault(name, value) != value:
                    raise InputError(
                        f"{table.path}, row {row}: '{item}' has '{value}', but '{known[name]}' in "
                        "an earlier row or file\n  Keep one of the two."
                    )
    wide = pd.DataFrame(rows.values()).fillna("")
    wide = wide.assign(**{rater: "" for rater in raters if rater not in wide})
    if ((wide[list(raters)] != "").sum(axis=1) < 2).all() and len(raters) > 1:
        first = quoted(names.iloc[0] for names in items.values())
        raise InputError(
            f"{folder}: no item has two ratings; the files start with {first}\n"
            "  Use the same item names in all."
        )
    columns = {name: pa.array(column.tolist(), pa.string()) for name, column in wide.items()}
    return Table(folder, columns, np.arange(len(wide)) + 1, tuple(warnings))


def _file_of(rater: str, files: Sequence[Path], folder: Path) -> Path:
    named = [
        file for file in files if name_key(rater) in (name_key(stem(file)), name_key(file.name))
    ]
    if len(named) != 1:
        fix = "Keep one." if named else suggest(rater, map(stem, files))
        raise InputError(f"{folder} has {len(named) or 'no'} file(s) named '{rater}'\n  {fix}")
    return named[0]


def _rating_column(table: Table, options: ColumnOptions, taken: Sequence[str]) -> str:
    if options.label_column is not None:
        return table.column(options.label_column)
    free = [name for name in table.columns if name not in taken and not is_metadata_name(name)]
    likely = [name for name in free if is_label_name(name) or name_key(name) in RATING_COLUMNS]
    if len(likely := likely or free) != 1:
        raise InputError(
            f"{table.path}: the ratings could be in any of {quoted(likely or table.columns)}\n"
            f"  Name their column with {option('--label-column')}."
        )
    return likely[0]
