"""Reading a table with one row per item and one column per rater, or in another layout."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.columns.groups import Grouping
from rankshift.columns.items import read_items
from rankshift.columns.layout import describe_layout, merge_layouts
from rankshift.columns.missing import blank_missing, missing_warnings
from rankshift.columns.names import quoted
from rankshift.columns.vocabulary import Vocabulary
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.inputs.prediction_files import TargetReader, read_runs
from rankshift.predictions.reading import WantedItems
from rankshift.readers.spelling import name_key, unified, unify_spellings, without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import load_table
from rankshift.tools.raters.layouts import find_rater_column, join_files, one_row_per_item
from rankshift.tools.raters.options import RatersOptions

SPLIT_COLUMNS = ("set_type", "split", "subset", "partition", "set")
MOST_CLASSES = 500
MOST_SPLITS = 50


@dataclass(frozen=True)
class Ratings:
    """All indexed by row number, with "" where a cell is empty."""

    table: Table
    labels: pd.DataFrame
    repeats: Mapping[str, pd.Series]
    groups: pd.Series
    subsets: pd.Series | None
    layout: str  # what each column was taken for
    warnings: tuple[str, ...]


def read_ratings(options: RatersOptions) -> Ratings:
    raters, split = list(options.raters), options.split
    readers = [*raters, *(name for pair in options.repeats.items() for name in pair)]
    if isinstance(options.table, Path | str) and Path(options.table).is_dir():
        kept = [*filter(None, [options.group, options.group_within, split]), *SPLIT_COLUMNS]
        table = as_saved = join_files(Path(options.table), [*dict.fromkeys(readers)], kept, options)
    else:
        table = as_saved = load_table(options.table, "the ratings")
    path, warnings = table.path, list(table.warnings)
    split = split or table.find(
        *(c for c in SPLIT_COLUMNS if table.find(c) not in map(table.find, readers))
    )
    item_columns = [
        table.column(name) for name in filter(None, [options.group, options.group_within, split])
    ]
    if rater_column := find_rater_column(table, readers):
        table, roles, left_out = one_row_per_item(
            table, rater_column, list(dict.fromkeys(readers)), item_columns, options
        )
        warnings += left_out
    faults = Faults()
    for name in readers:
        with faults.collect():
            table.column(name)
    faults.raise_any()
    raters = [table.column(name) for name in raters]
    second_columns = {table.column(r): table.column(c) for r, c in options.repeats.items()}
    _check_columns(table, raters, second_columns, len(options.repeats))

    if not rater_column:
        roles = {"item": [], "ratings": [*raters, *second_columns.values()]}
        with suppress(InputError):  # kappa needs no item column
            items = read_items(table, options.item_column)
            roles["item"] = [str(items.name)]
            warnings += _repeated_items(items, path)

    names = [*raters, *second_columns.values()]
    cells = pd.DataFrame({name: blank_missing(table.text(name), options.missing) for name in names})
    cells = cells.map(without_zero_fraction)
    cells, respelled = unify_spellings(cells, path)
    for name, column in cells.items():
        if (column == "").all():
            faults.add(f"{path}: column '{name}' holds no rating\n  Fill it in, or leave it out.")
        elif column.nunique() > MOST_CLASSES:
            faults.add(
                f"{path}: column '{name}' has {column.nunique():,} different values, too many for "
                f"classes (at most {MOST_CLASSES})\n  Name the column that holds a rater's labels."
            )
    faults.raise_any()

    warnings += [*respelled, *missing_warnings(cells.stack(), path, "rating")]
    subsets = _subsets(table, split, warnings) if split else None
    items = cells[raters[0]]
    if options.group_pattern is not None:
        items = read_items(table, options.item_column)
        Grouping.of(options).check_pattern_matches(items, path)
    groups = Grouping.of(options).read(items, table.text, path, warnings)
    second = {rater: cells[column] for rater, column in second_columns.items()}
    layout = describe_layout(as_saved, roles | {"groups or splits": item_columns})
    return Ratings(table, cells[raters], second, groups, subsets, layout, tuple(warnings))


def class_order(ratings: Ratings, given: Sequence[str]) -> list[str] | None:
    """The classes from lowest to highest: as `given`, or by their values if all are numbers."""
    columns = [*(column for _, column in ratings.labels.items()), *ratings.repeats.values()]
    classes = {name_key(label): label for column in columns for label in column.unique() if label}
    if given:
        keys = list(map(name_key, given))
        if len(set(keys)) < len(keys) or "" in keys:
            raise InputError("--order repeats or omits a name\n  List each class once.")
        if unlisted := [label for key, label in classes.items() if key not in keys]:
            raise InputError(
                f"--order lacks {quoted(sorted(unlisted))}, which {ratings.table.path} has\n"
                "  List every class, or give --missing for text that is no rating."
            )
        return [classes.get(name_key(name), name) for name in given]
    if not all(re.fullmatch(r"-?(0|[1-9][0-9]{0,2})", label) for label in classes.values()):
        return None
    grades = list(map(int, classes.values()))
    return list(map(str, range(min(grades), max(grades) + 1)))


def read_predicted_labels(
    ratings: Ratings, options: RatersOptions
) -> tuple[dict[str, list[pd.Series]], dict[str, str], list[str]]:
    """Each model's labels for the rows that it predicted, the files' layouts, and warnings.

    An alias pairs a model's name for a class with the raters' name for it.
    """
    if options.predictions is None:
        return {}, {}, []
    classes = tuple(sorted(set(ratings.labels.to_numpy().ravel()) - {""}))
    mapping: dict = {(None, name_key(name)): name for name in classes}
    for alias, rated in options.aliases.items():
        if alias != rated and (None, name_key(rated)) not in mapping:
            raise InputError(
                f"--alias: no rater gave the class '{rated}'\n  {suggest(rated, classes)}"
            )
        mapping[None, name_key(alias)] = mapping.get((None, name_key(rated)), rated)
    space = LabelSpace("raters", classes, mapping)
    otherwise = (
        "Give --alias NAME CLASS with the raters' name for it, or NAME twice if none has it."
    )
    vocabulary = Vocabulary(classes, (), space, None, options.class_order, otherwise)
    table, truths = ratings.table, [column for _, column in ratings.labels.items()]
    wanted = WantedItems(table, read_items(table, options.item_column), truths, table.columns)
    reader = TargetReader(wanted, vocabulary, every_item=False)
    runs, warnings = read_runs(options.predictions, reader, options)
    labels = {
        name: [pd.Series(run.decision.scores.top_classes(), run.rows).map(space.translate)]
        for name, run in runs.items()
    }
    return labels, merge_layouts(run.layout for run in runs.values()), warnings


def _check_columns(
    table: Table, raters: list[str], second_columns: dict[str, str], repeats: int
) -> None:
    columns = [*raters, *second_columns.values()]
    if twice := [name for name in columns if columns.count(name) > 1]:
        raise InputError(f"{table.path}: column '{twice[0]}' is given twice\n  Give it once.")
    if len(second_columns) < repeats:
        raise InputError("a rater has more than one --repeat\n  Give one second reading each.")
    if unknown := [rater for rater in second_columns if rater not in raters]:
        raise InputError(
            f"--repeat names '{unknown[0]}', who is no --rater\n  {suggest(unknown[0], raters)}"
        )
    if len(raters) < 2:
        raise InputError("agreement needs two or more raters\n  Give --rater once per column.")


def _subsets(table: Table, column: str, warnings: list[str]) -> pd.Series:
    subsets = unified(table.text(column), table.path, "split", warnings)
    if subsets.nunique() > MOST_SPLITS:
        raise InputError(
            f"{table.path}: column '{column}' has {subsets.nunique():,} different values, too many "
            f"for splits (at most {MOST_SPLITS})\n  Name another with --split, or rename this one."
        )
    return subsets


def _repeated_items(items: pd.Series, path: Path) -> Iterator[str]:
    if repeated := int(items.duplicated().sum()):
        yield (
            f"{path}: {repeated:,} of {len(items):,} rows repeat an earlier row's '{items.name}', "
            "and count as items of their own. A second reading belongs in its own column, named "
            "with --repeat."
        )
