"""The classes that prediction files speak of, where no truth tells them.

With these in place of the true classes, the files are read like any others.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rankshift.columns import names
from rankshift.columns.class_columns import splits, sums_to
from rankshift.columns.options import ColumnOptions
from rankshift.columns.ranked import rankings
from rankshift.readers.spelling import dotted_key, name_key, without_zero_fraction
from rankshift.readers.tables import Table

_CODE = re.compile(r"[A-Z][0-9]+")  # Beside `A1` and `L1`, `P1` is no probability of class 1.
_USUAL_PAIRS = (("0", "1"), ("false", "true"), ("negative", "positive"))


def predicted_classes(tables: Sequence[Table], options: ColumnOptions) -> list[str]:
    """`tables` have only the columns that have no other role."""
    if options.class_order:
        return list(options.class_order)
    namings = [_namings(table, options) for table in tables]
    spoken = [{dotted_key(name) for naming in ways for name in naming} for ways in namings]

    def speakers(naming: Sequence[str]) -> int:
        return sum(not keys.isdisjoint(map(dotted_key, naming)) for keys in spoken)

    found = [name for ways in namings for name in max(ways, key=speakers)]
    undotted = {dotted_key(name) for name in found if "." not in name}
    found = [name for name in found if "." not in name or dotted_key(name) not in undotted]
    if len(classes := {name_key(name): name for name in reversed(found)}) > 1:
        return list(classes.values())
    # A single score decides between two classes.
    name = next(iter(options.named_classes), "1")
    return next((list(p) for p in _USUAL_PAIRS if name_key(name) in p), [name, f"not {name}"])


def _namings(table: Table, options: ColumnOptions) -> list[list[str]]:
    """The ways to name one file's classes, the likeliest first."""
    columns = [column for column in table.columns if not names.is_truth_name(column)]
    if options.prediction_column and (named := table.find(options.prediction_column)):
        return [_values(table, [] if table.has_fractions(named) else [named])]
    labels = [column for column in columns if not table.has_fractions(column)]
    if ranked := [_values(table, ranking.classes) for ranking in rankings(table, columns)]:
        return ranked
    if scored := _class_columns(table, columns):
        return scored
    likely = list(filter(names.is_predicted_label_name, labels))
    scores = [c for c in columns if c not in labels and names.is_prediction_name(c)]
    either = [c for c in labels if names.is_label_name(c) or (c == "index" and table.find("prob"))]
    likely += [c for c in either if all(_may_go_with(table, c, score) for score in scores)]
    if len(labels) == len(columns):
        likely += filter(names.may_name_a_class, labels)
    return [_values(table, likely[:1])]


def _may_go_with(table: Table, labels: str, score: str) -> bool:
    """Whether a score can be the labels' confidence. If not, they are a copy of the truth."""
    count = len(_values(table, [labels]))
    says_so = count > 2 and bool(names.words(score) & {"score", "conf", "confidence", "max", "top"})
    return says_so or bool(np.nanmin(table.parse_numbers(score)) * count >= 0.5)


def _values(table: Table, columns: Sequence[str]) -> list[str]:
    cells = {cell for column in columns for cell in table.text(column).unique()} - {""}
    return sorted(map(without_zero_fraction, cells))


def _class_columns(table: Table, columns: Sequence[str]) -> list[list[str]]:
    """The namings of the likeliest set of columns that are named alike, such as `prob_*`."""
    sets: dict[str, dict[str, str]] = defaultdict(dict)
    for column in filter(table.is_numeric, filter(names.may_name_a_class, columns)):
        for pattern, name in splits(column):
            if not names.is_prediction_name(name) or _CODE.fullmatch(name):
                sets[pattern][column] = name
    if len({column[0] for column in sets["*"] if _CODE.fullmatch(column)}) > 1:
        sets = {pattern: named for pattern, named in sets.items() if len(pattern) != 2}
    usable = [p for p, named in sets.items() if len(named) > 1 and names.is_score_affix(p)]
    members = {pattern: _one_distribution(table, list(sets[pattern])) for pattern in usable}

    def likelihood(pattern: str) -> tuple[bool, bool, int, int]:
        columns, is_whole = members[pattern]
        return is_whole, pattern != "*", len(columns), len(pattern)

    if (best := max(usable, key=likelihood, default=None)) is None:
        return []
    scored = members[best][0]
    alike = [pattern for pattern in sets if sets[pattern].keys() >= set(scored)]
    return [sorted(sets[pattern][column] for column in scored) for pattern in (best, *alike)]


def _one_distribution(table: Table, columns: list[str]) -> tuple[list[str], bool]:
    """Those of the columns that sum to 1 or 100, if any do, and whether they do."""
    values = np.column_stack([table.parse_numbers(column) for column in columns])
    values = np.nan_to_num(values).clip(-1e6, 1e6)
    for total in (1, 100):
        # A row's surplus is the sum of the columns that are no class's.
        scaled = values[values.any(axis=1)] / total
        ridge = 1e-6 * len(values) * np.eye(len(columns))  # keeps a class that is never likely
        surplus = np.linalg.lstsq(scaled.T @ scaled + ridge, scaled.T @ (scaled.sum(axis=1) - 1))[0]
        for kept in (surplus < 0.5, np.full(len(columns), True)):
            if kept.sum() > 1 and sums_to(values[:, kept], total):
                return np.array(columns)[kept].tolist(), True
    fractional = list(filter(table.has_fractions, columns))  # unlike, say, a frame's number
    return fractional if len(fractional) > 1 else columns, False
