"""The classes that a prediction file speaks of, where no truth tells them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rankshift.columns import names
from rankshift.columns.candidates import RANKED_CLASS
from rankshift.columns.class_columns import splits, sums_to
from rankshift.columns.options import ColumnOptions
from rankshift.readers.spelling import name_key, without_zero_fraction
from rankshift.readers.tables import Table

_USUAL_PAIRS = (("0", "1"), ("false", "true"), ("negative", "positive"))


def predicted_classes(table: Table, columns: Sequence[str], options: ColumnOptions) -> list[str]:
    """From the `columns` that have no other role. Empty for a single score column."""
    columns = [column for column in columns if not names.is_truth_name(column)]
    if options.prediction_column and (named := table.find(options.prediction_column)):
        return _values(table, [] if table.has_fractions(named) else [named])
    ranked = [c for c in columns if RANKED_CLASS.fullmatch(c) and not table.has_fractions(c)]
    if any(column.casefold().startswith("ind") for column in ranked):
        return _values(table, ranked)
    if scored := _class_columns(table, columns):
        return scored
    labels = [column for column in columns if not table.has_fractions(column)]
    clear = [c for c in labels if names.is_predicted_label_name(c)]
    if len(labels) < len(columns):  # beside a score, `label` is most likely the truth
        return _values(table, clear[:1])
    likely = [*clear, *filter(names.is_label_name, labels), *filter(names.may_name_a_class, labels)]
    return _values(table, likely[:1])


def two_classes(options: ColumnOptions) -> list[str]:
    """What a single score column decides between."""
    if not options.named_classes:
        return ["0", "1"]
    name = options.named_classes[0]
    pair = next((pair for pair in _USUAL_PAIRS if name_key(name) in pair), None)
    return list(pair) if pair else [name, f"not {name}"]


def _values(table: Table, columns: Sequence[str]) -> list[str]:
    cells = {cell for column in columns for cell in table.text(column).unique()} - {""}
    return sorted(map(without_zero_fraction, cells))


def _class_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """The classes of the likeliest set of columns that are named alike, such as `prob_*`."""
    sets: dict[str, dict[str, str]] = defaultdict(dict)
    for column in filter(table.is_numeric, filter(names.may_name_a_class, columns)):
        for pattern, name in splits(column):
            if names.is_score_affix(pattern) and not names.is_prediction_name(name):
                sets[pattern][column] = name
    bare = sets["*"]
    for fits in (_is_probability, Table.has_fractions):  # to leave out, say, a frame's number
        fitting = {column: name for column, name in bare.items() if fits(table, column)}
        if len(fitting) > 1 and not _is_whole(table, list(sets["*"])):
            sets["*"] = fitting

    def likelihood(pattern: str) -> tuple[bool, bool, int, int]:
        members = list(sets[pattern])
        return _is_whole(table, members), pattern != "*", len(members), len(pattern)

    best = max((pattern for pattern in sets if len(sets[pattern]) > 1), key=likelihood, default="")
    return sorted(sets[best].values())


def _is_probability(table: Table, column: str) -> bool:
    values = table.parse_numbers(column)
    return not ((values < 0) | (values > 1)).any()


def _is_whole(table: Table, columns: Sequence[str]) -> bool:
    values = np.nan_to_num(np.column_stack([table.parse_numbers(column) for column in columns]))
    return sums_to(values, 1) or sums_to(values, 100)
