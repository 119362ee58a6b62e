"""Reading a table with one row per item and one column per rater."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.predictions.model_files import read_model_files
from rankshift.readers.spelling import name_key, unify_spellings
from rankshift.readers.tables import Table, read_table

SPLIT_COLUMNS = ("set_type", "split", "subset", "partition", "set")
MOST_CLASSES = 500
MOST_SPLITS = 50
# NA is a class in some protocols, so none of these is taken as missing unless the user says so.
LOOKS_MISSING = {"na", "n/a", "#n/a", "nan", "null", "-", "–", "?", "."}


@dataclass(frozen=True)
class Ratings:
    """All indexed by row number, with "" where a cell is empty."""

    table: Table
    labels: pd.DataFrame
    repeats: Mapping[str, pd.Series]
    groups: pd.Series
    subsets: pd.Series | None
    warnings: tuple[str, ...]


def read_ratings(
    path: Path,
    raters: Sequence[str],
    group: str | None = None,
    split: str | None = None,
    repeats: Sequence[tuple[str, str]] = (),
    missing: Sequence[str] = (),
) -> Ratings:
    """`repeats` pairs a rater with the column of their second reading."""
    table = read_table(path)
    faults = Faults()
    for name in filter(None, [*raters, *(name for pair in repeats for name in pair), group, split]):
        with faults.collect():
            table.column(name)
    faults.raise_any()
    raters = [table.column(name) for name in raters]
    second_columns = {table.column(rater): table.column(column) for rater, column in repeats}
    _check_columns(table, raters, second_columns, len(repeats))

    cells = pd.DataFrame({name: table.text(name) for name in [*raters, *second_columns.values()]})
    absent = {name_key(text) for text in missing}
    cells = cells.mask(cells.map(name_key).isin(absent), "") if absent else cells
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

    warnings = [*table.warnings, *respelled, *_doubts(table, cells)]
    subsets = None
    if split := split or table.find(*(c for c in SPLIT_COLUMNS if table.find(c) not in cells)):
        subsets, respelled = _subsets(table, split)
        warnings += respelled
    groups = pd.Series("", index=cells.index)
    if group:
        named, respelled = unify_spellings(table.text(group).to_frame(), path, "group")
        groups = named.iloc[:, 0]
        warnings += respelled
    second = {rater: cells[column] for rater, column in second_columns.items()}
    return Ratings(table, cells[raters], second, groups, subsets, tuple(warnings))


def read_predicted_labels(
    path: Path, ratings: Ratings, aliases: Sequence[tuple[str, str]] = ()
) -> tuple[dict[str, list[pd.Series]], list[str]]:
    """Each model's labels for the rows that it predicted, and warnings.

    An alias pairs a model's name for a class with the raters' name for it.
    """
    classes = tuple(sorted(set(ratings.labels.to_numpy().ravel()) - {""}))
    mapping: dict = {(None, name_key(name)): name for name in classes}
    for alias, rated in aliases:
        if alias != rated and (None, name_key(rated)) not in mapping:
            raise InputError(
                f"--alias: no rater gave the class '{rated}'\n  {suggest(rated, classes)}"
            )
        mapping[None, name_key(alias)] = mapping.get((None, name_key(rated)), rated)
    space = LabelSpace("raters", classes, mapping)
    otherwise = (
        "Give --alias NAME CLASS with the raters' name for it, or NAME twice if none has it."
    )
    files, warnings = read_model_files(path, ratings.table, space, otherwise, every_item=False)
    return {
        model: [pd.Series(file.top_classes(), file.rows).map(space.translate)]
        for model, file in files.items()
    }, warnings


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


def _subsets(table: Table, column: str) -> tuple[pd.Series, list[str]]:
    names, respelled = unify_spellings(table.text(column).to_frame(), table.path, "split")
    subsets = names.iloc[:, 0]
    if subsets.nunique() > MOST_SPLITS:
        raise InputError(
            f"{table.path}: column '{column}' has {subsets.nunique():,} different values, too many "
            f"for splits (at most {MOST_SPLITS})\n  Name another with --split, or rename this one."
        )
    return subsets, respelled


def _doubts(table: Table, cells: pd.DataFrame) -> Iterator[str]:
    for label, number in cells.stack().value_counts().items():
        if name_key(label) in LOOKS_MISSING:
            yield (
                f"{table.path}: '{label}' ({number:,} ratings) is read as a class. If it means "
                f"that there is no rating, give --missing '{label}'."
            )
    with suppress(InputError):  # kappa needs no item column
        items = table.items()
        if repeated := int(items.duplicated().sum()):
            yield (
                f"{table.path}: {repeated:,} of {len(items):,} rows repeat an earlier row's "
                f"'{items.name}', and count as items of their own. A second reading belongs in its "
                "own column, named with --repeat."
            )
