"""One table of predictions, as scores for the items that are wanted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.decision import Decision, decide_columns
from rankshift.columns.findings.scores import one_row_per_item, read_finding_scores
from rankshift.columns.items import (
    is_named_in,
    names_any,
    no_item_column,
    prediction_item_column,
    read_items,
)
from rankshift.columns.names import MODEL_COLUMNS
from rankshift.columns.options import ColumnOptions
from rankshift.columns.scans import examined
from rankshift.columns.scores import check_named_classes
from rankshift.columns.truth_copies import KnownTruth
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import Faults, InputError, option
from rankshift.predictions.adapted import ADAPTED_ON, check_untouched
from rankshift.predictions.lists import unfold_lists, unfold_scores
from rankshift.predictions.matching import REPEATED_NAMES, match_items
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import UNNAMED

_RUN_COLUMNS = {"model": MODEL_COLUMNS, "seed": ("seed", "random_seed"), "fold": ("fold",)}


@dataclass(frozen=True)
class WantedItems:
    """The rows of a truth that need scores. All series are indexed by its row numbers."""

    table: Table
    items: pd.Series  # named after their column, or None if they are row numbers
    truths: Sequence[pd.Series] = ()  # so that a copy of one is not taken for a prediction
    metadata: Collection[str] = ()  # columns that are no predictions
    label_columns: Collection[str] = ()  # predictions may go by the same name
    one_hot_columns: Collection[str] = ()
    or_else: str = ""  # further advice, where a file lacks some items
    marks: pd.DataFrame | None = None  # in place of `truths`: a column per finding

    def subset(self, rows: pd.Index | NDArray[np.int64]) -> "WantedItems":
        return replace(self, items=self.items.loc[rows])


@dataclass(frozen=True)
class Run:
    """A prediction file, or the rows of one model, fold and seed in a long table."""

    table: Table
    item_column: str | None
    names: dict[str, str]  # those of `model`, `fold` and `seed` that the table gives
    name_columns: dict[str, str]


def find_runs(table: Table, wanted: WantedItems, options: ColumnOptions) -> list[Run]:
    """Finds the item column, and splits a long table."""
    table = examined(table)
    if wanted.items.name is None:
        item_column = None
    else:
        if _has_items_in_header(table, wanted.items):
            table = table.transposed()
        item_column = prediction_item_column(table, wanted.items, options)
        is_counter = item_column == UNNAMED.format(1) and table.is_numeric(item_column)
        item_column = None if is_counter and options.by_position else item_column
    columns = run_columns(table, item_column)
    return [Run(rows, item_column, names, columns) for names, rows in split_runs(table, columns)]


def read_run(
    run: Run, wanted: WantedItems, vocabulary: Vocabulary, options: ColumnOptions
) -> Decision:
    """The decision on its columns, with scores of shape (wanted items, classes)."""
    table = (unfold_scores if vocabulary.marks else unfold_lists)(run.table, keep=run.item_column)
    if vocabulary.marks and run.item_column:
        table = one_row_per_item(table, read_items(table, run.item_column), vocabulary)
    # Lets items be matched before or without scores.
    unscored: NDArray[np.float64] = np.zeros((len(table), 1))

    def match(scores: NDArray[np.float64]) -> tuple[NDArray[np.intp], list[str]]:
        if run.item_column is None:
            return _match_by_position(run, wanted, options.by_position)
        items = read_items(table, run.item_column)
        return match_items(
            wanted.items, wanted.table.path, items, table.path, scores, wanted.or_else
        )

    match_by_name = cache(lambda: match(unscored))

    @cache
    def truths() -> list[pd.Series]:
        rows = table.rows[match_by_name()[0]]
        return [truth.loc[wanted.items.index].set_axis(rows) for truth in wanted.truths]

    def true_marks() -> pd.DataFrame | None:
        if wanted.marks is None:
            return None
        marks = wanted.marks.loc[wanted.items.index].set_axis(table.rows[match_by_name()[0]])
        return marks[~marks.index.duplicated()]

    roles = {"item": [run.item_column] if run.item_column else []}
    roles |= {role: [column] for role, column in run.name_columns.items()}
    if marks := table.find(ADAPTED_ON):
        roles["adapted on"] = [marks]
    truth = KnownTruth(
        truths,
        wanted.label_columns,
        wanted.metadata,
        wanted.one_hot_columns,
        table.path == wanted.table.path,
    )
    faults, scores = Faults(), unscored
    with faults.collect():
        if vocabulary.marks:
            decision = read_finding_scores(table, roles, vocabulary, options, true_marks)
        else:
            decision = decide_columns(table, roles, vocabulary, options, truth)
        scores = decision.scores.scores
    with faults.collect():
        rows, notes = match_by_name()
        if REPEATED_NAMES in notes:
            rows, notes = match(scores)  # Their scores must be equal.
    faults.raise_any()
    if wanted.truths or wanted.marks is not None:
        check_untouched(table, rows)
    ordered = decision.scores.take(rows)
    said = [text.removeprefix(str(table.path)).lstrip(":, ") for text in table.warnings]
    return replace(decision, scores=replace(ordered, notes=(*said, *ordered.notes, *notes)))


def items_named_by(run: Run, wanted: WantedItems) -> WantedItems:
    """Those of the wanted items that the run has predictions for."""
    if run.item_column is None:
        return wanted
    items = wanted.items[is_named_in(wanted.items, run.table.text(run.item_column))]
    if items.empty:
        raise InputError(
            f"{run.table.path} names no item of {wanted.table.path}, such as "
            f"'{wanted.items.iloc[0]}'\n  Use the same item names in both."
        )
    return wanted.subset(items.index)


def check_prediction_column(options: ColumnOptions, decisions: Sequence[Decision]) -> None:
    """Raises InputError for a column that no file has, as the name may be mistyped."""
    used = {name for decision in decisions for name in decision.used_options}
    if options.prediction_column is not None and "prediction_column" not in used:
        raise InputError(
            f"{option('--prediction-column')}: no prediction file has '{options.prediction_column}'"
            f"\n  The first has {decisions[0].layout}."
        )


def unused_class_warnings(
    options: ColumnOptions, decisions: Sequence[Decision], classes: Sequence[str]
) -> list[str]:
    """For commands in which a positive class only says whose score a single column is."""
    check_named_classes(options, [*classes, *(c for d in decisions for c in d.scores.classes)])
    if options.named_classes and not any("positive" in d.used_options for d in decisions):
        flag = option("--positive" if options.positive else "--negative")
        return [f"{flag} has no effect, as no file has a single score column"]
    return []


def _has_items_in_header(table: Table, items: pd.Series) -> bool:
    """JSON such as {item: {class: score}} doesn't say which of its keys are the rows."""
    first, *others = table.columns
    return (
        first == UNNAMED.format(1)
        and not names_any(table.text(first), items)
        and bool(is_named_in(items, pd.Series(others, dtype=str)).all())
    )


def _match_by_position(
    run: Run, wanted: WantedItems, allowed: bool
) -> tuple[NDArray[np.intp], list[str]]:
    table, truth = run.table, wanted.table
    if not allowed:
        raise no_item_column(
            table,
            f"Add one, or name the truth's with {option('--item-column')}. If the rows are in the "
            f"order of {truth.path}, give {option('--by-position')}.",
        )
    if len(table) != len(truth):
        raise InputError(
            f"{table.path} has {len(table):,} rows and {truth.path} has {len(truth):,}, so they "
            "can't be matched by position\n  Add a column that names the items."
        )
    if not run.names and (shifted := np.diff(table.rows) != np.diff(truth.rows)).any():
        raise InputError(
            f"{table.path}, after row {table.rows[shifted.argmax()]}: this and {truth.path} have "
            "blank rows in different places, so they can't be matched by position\n"
            "  Add a column that names the items."
        )
    notes = [] if table.path == truth.path else ["rows were matched by position"]
    return np.searchsorted(truth.rows, wanted.items.index), notes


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
