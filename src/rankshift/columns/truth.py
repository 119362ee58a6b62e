"""Which columns hold the true labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from types import MappingProxyType

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.items import MEDIA_NAME
from rankshift.columns.missing import blank_missing, looks_missing
from rankshift.columns.names import (
    LABEL_COLUMNS,
    is_label_name,
    is_metadata_name,
    is_prediction_name,
    quoted,
    words,
)
from rankshift.columns.options import ColumnOptions
from rankshift.errors import InputError, has_flags, option, rerun_with, switch
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.labelling_exports import BOOKKEEPING, is_label_studio
from rankshift.readers.tables.names import CHOICE

FINDINGS_SEPARATOR = r"\s*[|;,+]\s*"
MOST_CLASSES = 1000
SEVERAL_LABELS = 0.05  # the share of the items above which that is no flaw
# Each name of a class that the predictions may mean, with the column that scores it.
Predicted = Mapping[str, str]
NOTHING: Predicted = MappingProxyType({})


@dataclass(frozen=True)
class Labels:
    columns: tuple[str, ...]  # one label column, or several one-hot columns
    one_hot_classes: tuple[str, ...]  # of which some may mark no item
    values: pd.Series  # by row number, with "" where a row has none
    unmarked: int = 0  # one-hot rows that hold zeros alone, and were given no class

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.values.unique()) - {""})


class Fit(IntEnum):
    """How well a truth's classes fit those that the models predict."""

    NONE = 0
    OVERLAP = 1
    SOME_NEVER_PREDICTED = 2
    ALL_PREDICTED = 3
    SAME = 4


def class_fit(true_classes: Iterable[str], predicted: Iterable[str]) -> Fit:
    predicted_keys = set(map(name_key, predicted))
    true_keys = {key for key in map(name_key, true_classes) if not looks_missing(key)}
    if true_keys <= predicted_keys:
        is_same = all(map(looks_missing, predicted_keys - true_keys))
        return Fit.SAME if is_same else Fit.ALL_PREDICTED
    return Fit.SOME_NEVER_PREDICTED if predicted_keys <= true_keys else Fit.OVERLAP


def usual_label_columns(table: Table) -> tuple[str, ...]:
    """The first column with a usual name, or else the one-hot columns, or else none."""
    named = (is_label_studio(table) and table.find(CHOICE)) or table.find(*LABEL_COLUMNS)
    if named is None and is_label_studio(table):  # Its question may have any name.
        rest = [c for c in table.columns if c not in BOOKKEEPING and not is_metadata_name(c)]
        rest = [c for c in rest if not table.head_matches(c, MEDIA_NAME).all()]
        return tuple(rest) if len(rest) == 1 else ()
    flags = table.flag_columns
    # A class among one-hot columns may itself be called 'target' or 'y'.
    if named is not None and not (named in flags and len(flags) > 2 and _is_one_hot(table, flags)):
        return (named,)
    if len(flags) < 2:
        return ()
    classes = tuple(column for column in flags if "weight" not in words(column))
    return classes if len(classes) > 1 and _has_several_marks(table, flags) else flags


def has_label_column(table: Table, name: str) -> bool:
    """As a column, or as a finding in labels such as `Edema|Nodule`."""
    return bool(table.find(name) or _one_finding(table, name, ColumnOptions()))


def read_labels(
    table: Table, options: ColumnOptions | None = None, predicted: Predicted = NOTHING
) -> Labels:
    """The labels in the column that `options` names, or else in the usual ones."""
    options = options or ColumnOptions()
    if (name := options.label_column) is not None:
        if not table.find(name) and (finding := _one_finding(table, name, options)):
            return finding
        return _read_columns(table, (table.column(name),), options)
    columns = usual_label_columns(table) or tuple(filter(is_label_name, table.columns))[:1]
    if not columns:
        raise InputError(
            f"{table.path} has no label column and no one-hot columns; it has "
            f"{quoted(table.columns, 12)}\n"
            f"  Name the column with the classes: {option('--label-column', 'NAME')}."
        )
    return _read_columns(table, columns, options, predicted=predicted)


def other_labels(
    table: Table, options: ColumnOptions, taken: Collection[str], predicted: Collection[str] = ()
) -> list[Labels]:
    """The other ways to read the truth, from columns that aren't `taken`.

    `predicted` has the predictions' column names, which can tell one-hot columns from other flags.
    """
    free = [column for column in table.columns if column not in taken]
    ways: list[tuple[str, ...]] = [(column,) for column in free if is_label_name(column)]
    flags = tuple(column for column in free if column in table.flag_columns)
    named = tuple(c for c in flags if any(name_key(c) in name_key(name) for name in predicted))
    ways += [way for way in dict.fromkeys([flags, named]) if _is_one_hot(table, way)]
    if not ways and not usual_label_columns(table):
        rest = [c for c in free if not is_metadata_name(c) and not is_prediction_name(c)]
        # Any column of numbers could fit numbered classes by chance.
        numbers = [c for c in rest if table.is_numeric(c) and c not in predicted and len(rest) > 1]
        ways = [(column,) for column in rest if column not in numbers]
    readings = [_read_columns(table, way, options) for way in ways]
    prefixed = defaultdict(list)  # as in `true_polyp` and `true_ulcer`
    for column in flags:
        if prefix := re.match(r"(?i)(y_)?(true|truth|gt|label|target|class|is|y)[\s_.:-]", column):
            prefixed[prefix[0]].append(column)
    readings += [
        _read_columns(table, tuple(columns), options, prefix)
        for prefix, columns in prefixed.items()
        if _is_one_hot(table, columns)
    ]
    return [labels for labels in readings if 0 < len(labels.classes) <= MOST_CLASSES]


def choose_labels(
    table: Table,
    options: ColumnOptions,
    fit: Callable[[Labels], Fit],
    taken: Collection[str] = (),
    predicted: Predicted = NOTHING,
) -> tuple[Labels, list[str]]:
    """Of all ways to read the truth, the one that `fit` rates best, and warnings.

    Raises InputError if two that differ fit equally well. See `other_labels` for the rest.
    """
    if options.label_column is not None:
        return read_labels(table, options), []
    usual: list[Labels] = []
    with suppress(InputError):
        usual.append(read_labels(table, options))
    readings = list(usual)
    for labels in other_labels(table, options, taken, predicted):
        if all(rows_that_differ(labels, earlier) for earlier in readings):
            readings.append(labels)
    if usual and len(readings) == 1:
        return usual[0], []
    rated = sorted(((fit(labels), labels) for labels in readings), key=lambda pair: -pair[0])
    if not rated or rated[0][0] < (Fit.OVERLAP if usual else Fit.SOME_NEVER_PREDICTED):
        labels = read_labels(table, options, predicted)
        return labels, [rival_warning(table, labels, rival) for rival in readings[1:2]]
    best_fit, best = rated[0]
    others = [(rating, labels) for rating, labels in rated if labels.columns != best.columns]
    if others and others[0][0] == best_fit:
        raise _ambiguous(table, best, others[0][1])
    rivals = [labels for rating, labels in others if rating >= Fit.ALL_PREDICTED]
    return best, [rival_warning(table, best, rival) for rival in rivals]


def one_row_per_task(table: Table, items: pd.Series, labels: Labels) -> NDArray[np.bool_]:
    """Which rows to keep, where Label Studio gives a row per annotation. They must agree."""
    if not is_label_studio(table):
        return np.full(len(table), True)
    rated = labels.values != ""
    agreed = labels.values.where(rated).groupby(items).transform("first").fillna("")
    if (differs := (rated & (labels.values != agreed)).to_numpy()).any():
        raise table.fault(
            differs,
            f"the annotators of '{items[differs].iloc[0]}' disagree",
            "Settle its label, and export again. `rankshift raters` measures their agreement.",
        )
    fits = labels.values == agreed
    return np.asarray(fits & ~items.where(fits).duplicated())


def rows_that_differ(first: Labels, second: Labels) -> int:
    def keys(labels: Labels) -> pd.Series:
        return labels.values.map({text: name_key(text) for text in labels.values.unique()})

    return int((keys(first) != keys(second)).sum())


def rival_warning(table: Table, chosen: Labels, rival: Labels) -> str:
    return (
        f"{table.path}: the labels were read from {quoted(chosen.columns)}, but "
        f"{quoted(rival.columns)} could hold them too. {_how_to_choose(rival)}"
    )


def check_one_finding_each(table: Table, labels: Labels, predicted: Predicted) -> None:
    """Refuses labels such as `Edema|Nodule`, where the predictions' columns name the parts."""
    known = set(map(name_key, predicted))
    for label in labels.classes:
        findings = re.split(FINDINGS_SEPARATOR, label)
        if name_key(label) not in known and len(known & set(map(name_key, findings))) > 1:
            row = labels.values.index[labels.values == label][0]
            raise InputError(
                f"{table.path}, row {row}: column '{labels.columns[0]}' holds '{label[:60]}', so "
                f"images have several findings\n  {_score_one_finding(findings, predicted)}"
            )


def check_one_row_each(table: Table, items: pd.Series, labels: Labels) -> None:
    """Refuses a row per item and finding. A few items under two labels are a dataset's flaw."""
    if items.is_unique or is_label_studio(table):
        return
    several = labels.values.mask(labels.values == "").groupby(items).transform("nunique") > 1
    if (count := items[several].nunique()) > max(SEVERAL_LABELS * items.nunique(), 2):
        raise InputError(
            f"{table.path}, row {several.idxmax()}: '{items[several].iloc[0]}' and {count - 1:,} "
            f"other items have rows with different labels, so images have several findings\n"
            f"  {give_findings()}\n  If each has one class, keep one row per item."
        )


def _read_columns(
    table: Table,
    columns: tuple[str, ...],
    options: ColumnOptions,
    prefix: str = "",
    predicted: Predicted = NOTHING,
) -> Labels:
    if len(columns) == 1:
        return Labels(columns, (), blank_missing(table.text(columns[0]), options.missing))
    classes = tuple(column.removeprefix(prefix) for column in columns)
    flags = table.flags(columns)
    if (several := flags.sum(axis=1) > 1).any():
        marked = [columns[index] for index in np.flatnonzero(flags[several.argmax()])]
        raise table.fault(
            several,
            f"both '{marked[0]}' and '{marked[1]}' are marked, so images have several findings",
            f"{_score_one_finding([*marked, *columns], predicted)}\n"
            "  If each has one class, mark only that.",
        )
    unmarked = flags.sum(axis=1) == 0
    _check_no_class_is_lost(table, unmarked, columns)
    names = np.array([*classes, ""], dtype=object)[np.where(unmarked, -1, flags.argmax(axis=1))]
    # A row whose cells are all empty has no label, unless the file never writes a zero.
    zeros = table.filled(columns) & ~flags
    rest = unmarked & zeros.any(axis=1) if zeros.any() else unmarked
    names[rest] = options.rest_class or ""
    values = blank_missing(table.series(pd.Series(names, dtype=str), "label"), options.missing)
    return Labels(columns, classes, values, int(rest.sum()) if options.rest_class is None else 0)


def _one_finding(table: Table, finding: str, options: ColumnOptions) -> Labels | None:
    """1 where a label such as `Edema|Nodule` lists the finding, and otherwise 0."""
    for column in filter(is_label_name, table.columns):
        cells = blank_missing(table.text(column), options.missing)
        listed = {text: re.split(FINDINGS_SEPARATOR, name_key(text)) for text in cells.unique()}
        present = {text: str(int(name_key(finding) in parts)) for text, parts in listed.items()}
        if "1" in present.values() and max(map(len, listed.values())) > 1:
            return Labels((column,), (), cells.map(present | {"": ""}))
    return None


def _score_one_finding(findings: Sequence[str], predicted: Predicted) -> str:
    columns = {name_key(name): column for name, column in predicted.items()}
    finding = next((name for name in findings if name_key(name) in columns), findings[0])
    options = [option("--label-column", finding)]
    if column := columns.get(name_key(finding)):
        options.append(option("--prediction-column", column))
    return f"{give_findings()}\n  Or score one finding at a time: {rerun_with(options)}"


def give_findings() -> str:
    if has_flags():
        return f"To score them all, give {switch('--findings')}."
    return "To score them all, list them under `findings`."


def _check_no_class_is_lost(table: Table, unmarked: np.ndarray, classes: Sequence[str]) -> None:
    """One stray cell must not turn a class's column into no class, and unlabel its rows."""
    for name in table.columns if unmarked.any() else ():
        if name not in classes:
            yes, faulty = table.parse_flags(name)
            zeros = table.filled([name])[:, 0] & ~yes & ~faulty
            is_weight = "weight" in words(name)
            if zeros.sum() >= faulty.sum() and (yes | faulty)[unmarked].any() and not is_weight:
                table.flags([name])


def _is_one_hot(table: Table, columns: Sequence[str]) -> bool:
    return len(columns) > 1 and bool((table.flags(columns).sum(axis=1) == 1).all())


def _has_several_marks(table: Table, columns: Sequence[str]) -> bool:
    return bool((table.flags(columns).sum(axis=1) > 1).any())


def _how_to_choose(labels: Labels) -> str:
    if len(labels.columns) > 1:
        return "To use those, remove the label column."
    return f"To use that, give {option('--label-column', labels.columns[0])}."


def _ambiguous(table: Table, first: Labels, second: Labels) -> InputError:
    return InputError(
        f"{table.path}: two readings of the truth fit the predictions, and differ in "
        f"{rows_that_differ(first, second):,} of {len(table):,} rows\n"
        + "\n".join(
            f"  {quoted(labels.columns)} has {quoted(labels.classes, 4)}. {_how_to_choose(labels)}"
            for labels in (first, second)
        )
    )
