"""A table with a row per rating, as one with a row per item and a column per rater."""

from collections.abc import Sequence

import pyarrow as pa

from rankshift.columns.items import read_items
from rankshift.columns.names import is_label_name, is_metadata_name, quoted
from rankshift.columns.options import ColumnOptions
from rankshift.errors import InputError, option, suggest
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table

RATER_COLUMNS = ("rater", "annotator", "reader", "observer", "rater_id", "annotator_id", "worker")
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
