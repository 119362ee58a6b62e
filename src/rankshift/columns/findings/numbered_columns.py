"""A truth that spreads an item's findings over columns such as `label`, `label2` and `label3`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pandas as pd

from rankshift.columns.missing import looks_missing
from rankshift.columns.names import is_label_name
from rankshift.columns.truth import SEVERAL_LABELS, give_findings
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import column_key


def check_one_label_each(
    table: Table, taken: Collection[str], predicted: Iterable[str]
) -> list[str]:
    """Refuses such a truth as one of a class per item. If few rows have two, it only warns."""
    scored = set(map(name_key, predicted))
    for first, second in _first_two_columns(table, taken):
        one, other = _keys(table, first), _keys(table, second)
        # A second rater often agrees with the first, and a finer label has other classes.
        if (one == other).any():
            continue
        are_alike = other.isin(one.unique()) | (one.isin(scored) & other.isin(scored))
        if (several := are_alike & one.notna() & other.notna()).any():
            row = several.idxmax()
            both = (f"'{table.text(name)[row][:60]}' in '{name}'" for name in (first, second))
            cause = f"{table.path}, row {row}: the item has {' and '.join(both)}"
            if several.mean() <= SEVERAL_LABELS:
                return [f"{cause}, but only one column counts ({several.sum():,} such row(s))"]
            raise InputError(
                f"{cause}, so images have several findings\n"
                f"  Join these columns in one, as a|b. {give_findings()}\n"
                f"  If one column is the truth, give {option('--label-column', first)}."
            )
    return []


def _first_two_columns(table: Table, taken: Collection[str]) -> Iterator[list[str]]:
    by_stem = defaultdict(list)
    for column in table.columns:
        if column not in taken and is_label_name(stem := re.sub(r"\W*\d+\W*$", "", column)):
            by_stem[column_key(stem)].append(column)
    for columns in (columns[:2] for columns in by_stem.values() if len(columns) > 1):
        if not any(c in table.flag_columns or table.has_fractions(c) for c in columns):
            yield columns


def _keys(table: Table, column: str) -> pd.Series:
    """NaN where a row has no label."""
    cells = table.text(column)
    texts = (text for text in cells.unique() if text and not looks_missing(text))
    return cells.map({text: name_key(text) for text in texts}).astype(object)
