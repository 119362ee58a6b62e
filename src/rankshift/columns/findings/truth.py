"""Reads people's marks of several findings, in any of three layouts: a column per finding, a
cell that lists them, or a row per item and finding."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.class_columns import affixed, splits
from rankshift.columns.findings.lists import read_lists
from rankshift.columns.findings.long_tables import MOST_TRIED, naming_column, widened
from rankshift.columns.findings.marked_table import (
    ABSENT,
    BLANK,
    UNCERTAIN,
    UNSCORED,
    MarkedTable,
    holds_marks,
    mark_code,
)
from rankshift.columns.findings.numbering import check_numbering
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table
from rankshift.readers.tables.labelling_exports import BOOKKEEPING, is_label_studio
from rankshift.readers.tables.names import CHOICE

_PRESENCE_COLUMNS = ("present", "is_present", "presence")
_MARK_COLUMNS = (*_PRESENCE_COLUMNS, "mark", "value", "positive", "status")
_TRUTH_AFFIX = frozenset(("y", "true", "truth", "gt", "label", "target", "class", "is", "has"))


def read_marks(
    table: Table,
    items: pd.Series,
    findings: Sequence[str],
    options: MarkOptions,
    columns: ColumnOptions | None = None,
    taken: Collection[str] = (),
) -> tuple[Table, pd.DataFrame]:
    """The table with a row per item, and its marks of `findings` by row number."""
    columns = columns or ColumnOptions()
    marked = find_marks(table, items, columns, Vocabulary(findings), taken)
    return marked.table, marked.marks(findings, options, columns.missing)


def find_marks(
    table: Table,
    items: pd.Series,
    options: ColumnOptions,
    expected: Vocabulary,
    taken: Collection[str] = (),
) -> MarkedTable:
    """Tells the layout, with the help of the findings that are `expected`.

    Columns in `taken`, such as the group, hold no marks, and must agree in an item's rows. The
    word for no finding, `options.negative`, is no finding.
    """
    free = [c for c in table.columns if c not in (*taken, items.name)]
    none = set(map(name_key, options.negative))

    def is_known(name: str) -> bool:
        is_none = name_key(name) in none
        return is_none or bool(name and expected.find(_named(name, expected), synonyms=False))

    given = options.label_column
    by_column = _columns_by_finding(table, free, expected, given)
    if given and not by_column:
        column: str | None = table.column(given)
    elif any(map(is_known, by_column)):
        column = None
    else:
        column = (is_label_studio(table) and table.find(CHOICE)) or _lists(table, free, is_known)
    if column is None:
        found = _wide(_one_annotator(table, items, by_column), by_column)
    elif values := _mark_column(table, items, column, free, expected):
        findings = table.text(column)
        findings = findings.map({name: _named(name, expected) for name in findings.unique()})
        wide = widened(table, items, findings, [values])
        added = {c[len(values) + 1 : -1]: c for c in wide.columns if c not in table.columns}
        found = MarkedTable(
            wide,
            dict.fromkeys(added, values),
            lambda name: wide.text(added[name]).rename(f"this item's mark for '{name}'"),
            f"marks, a row per finding in '{column}'",
        )
    else:
        found = _listed(table, items, column, is_known, expected, options.missing)
    for name in taken if len(found.table) < len(table) else ():
        table.text_per_item(name, items, "Give an item the same value in every row.")
    kept = {name: c for name, c in found.columns.items() if name_key(name) not in none}
    if not kept and not found.is_listed:
        raise InputError(
            f"{table.path} has no column of 1 and 0 per finding, and none that lists findings; it "
            f"has {names.quoted(table.columns, 12)}\n"
            f"  Name the column that lists them: {option('--label-column', 'NAME')}."
        )
    return MarkedTable(found.table, kept, found.cells, found.role, found.is_listed)


def _columns_by_finding(
    table: Table, free: Sequence[str], expected: Vocabulary, pattern: str | None
) -> dict[str, str]:
    """Columns such as `Edema`, or `true_Edema`: those of the `pattern`, or of the likeliest."""
    free = [c for c in free if not (names.is_metadata_name(c) or c in BOOKKEEPING)]
    by_pattern: dict[str, dict[str, str]] = defaultdict(dict)
    for column in (c for c in free if pattern or not names.is_prediction_name(c)):
        has_marks = holds_marks(table, column)
        for affix, name in splits(column):
            fits = affix == pattern or (not pattern and names.words(affix) <= _TRUTH_AFFIX)
            is_expected = fits and expected.find(name, False) and not table.has_fractions(column)
            if fits and (has_marks or is_expected):
                _add(table, by_pattern[affix], _named(name, expected), column)

    def fit(affix: str) -> tuple[int, bool, int]:
        found = by_pattern[affix]
        known = sum(bool(expected.find(name, synonyms=False)) for name in found)
        return known, affix != "*" and len(found) > 1, len(found)

    if not by_pattern:
        return {}
    best = max(by_pattern, key=fit)
    check_numbering(table, (affixed(c, best) or "" for c in free), expected.class_order)
    return by_pattern[best]


def _named(name: str, expected: Vocabulary) -> str:
    """As it is written, unless it is a number that stands for a name, or has a stray full stop."""
    if name.isdecimal():
        return expected.find(name, synonyms=False) or name
    plain = unicodedata.normalize("NFKC", name).removesuffix(".")
    return plain if expected.find(plain, synonyms=False) else name


def _add(table: Table, found: dict[str, str], name: str, column: str) -> None:
    earlier = next((c for other, c in found.items() if name_key(other) == name_key(name)), column)
    if earlier != column:
        raise InputError(
            f"{table.path}: both '{earlier}' and '{column}' are the finding '{name}'\n"
            "  Remove one of the two columns."
        )
    found[name] = column


def _one_annotator(table: Table, items: pd.Series, columns: Mapping[str, str]) -> Table:
    """With a row per item and annotator, each item counts once, and its rows must agree."""
    if items.is_unique or not table.find(*names.RATER_COLUMNS):
        return table
    for column in columns.values():
        cells = table.text(column)
        codes = cells.map({text: mark_code(text) for text in cells.unique()})
        _refuse_split(table, items, items[codes.groupby(items).transform("nunique") > 1].tolist())
    return table.take(~items.duplicated().to_numpy())


def _wide(table: Table, columns: Mapping[str, str]) -> MarkedTable:
    def cells(name: str) -> pd.Series:
        return table.text(columns[name]).rename(f"column '{columns[name]}'")

    return MarkedTable(table, columns, cells, "marks")


def _lists(table: Table, free: Sequence[str], is_known: Callable[[str], bool]) -> str | None:
    def lists_known(text: str) -> bool:
        return any(map(is_known, [text, *re.split(r"""\s*[|;,'"\[\]]\s*""", text)]))

    def is_rival(other: str, column: str) -> bool:
        cells = table.text(other)
        differing = cells[(cells != "") & (cells != table.text(column))].unique()[:MOST_TRIED]
        return 2 * sum(map(lists_known, differing)) > len(differing)

    if len(free) > 1:  # A JSON object by item gives its one column such a name.
        free = [column for column in free if not names.is_prediction_name(column)]
    if (column := naming_column(table, free, lists_known)) is None:
        return None
    texts = [c for c in free if c != column and not table.is_numeric(c)]
    if rivals := [other for other in texts if is_rival(other, column)]:
        raise InputError(
            f"{table.path}: {names.quoted([column, *rivals])} all list findings\n  Join them in "
            f"one column, as a|b. If one is the truth, give {option('--label-column', 'NAME')}."
        )
    return column


def _mark_column(
    table: Table, items: pd.Series, column: str, free: Sequence[str], expected: Vocabulary
) -> str | None:
    """Where `column` names one finding a row, the column that says whether it is present."""
    free = [
        c for c in free if c != column and not (c in BOOKKEEPING or names.is_prediction_name(c))
    ]
    others = [c for c in free if holds_marks(table, c)]
    # Were such a column passed over for a cell that is no mark, every row would count as present.
    named = [c for c in free if c == table.find(*_MARK_COLUMNS)]
    named = named or [c for c in others if names.is_label_name(c)]
    varying = [c for c in others if table.text(c).groupby(items).nunique().max() > 1]
    cells = table.text(column)
    if items.is_unique and cells.nunique() > 1 and not table.find(*_PRESENCE_COLUMNS):
        # These are lists, unless such a column seems to deny a row's finding.
        is_finding = cells.isin([text for text in cells.unique() if expected.find(text, False)])
        is_denied = {c: table.text(c).map(mark_code) == ABSENT for c in named}
        # A flag for `abnormal` denies only the word for none, and throughout.
        named, varying = [], [c for c in named if cells[is_finding & is_denied[c]].nunique() > 1]
    if len(named) == 1 or not (named or varying):
        return next(iter(named), None)
    raise InputError(
        f"{table.path} has a row per item and finding, and {names.quoted(named or varying)} may "
        "say whether that finding is present\n  Name such a column 'present', and remove any other."
    )


def _listed(
    table: Table,
    items: pd.Series,
    column: str,
    is_known: Callable[[str], bool],
    expected: Vocabulary,
    missing: Sequence[str],
) -> MarkedTable:
    """An item has what any of its rows lists."""

    def is_no_list(text: str) -> bool:
        return mark_code(text, missing) in (BLANK, UNCERTAIN, UNSCORED) and not is_known(text)

    index, texts = pd.factorize(table.text(column))
    lists = read_lists(table, column, lambda text: is_known(text) or is_no_list(text))
    numbered = [name for text in texts if not is_no_list(text) for name in lists[text]]
    has_vectors = any("0" in found.values() for found in lists.values())
    check_numbering(table, numbered, expected.class_order, is_whole=has_vectors)
    spellings: dict[str, str] = {}
    rows: list[dict[str, str] | None] = []
    for text in texts:
        spelt = {
            spellings.setdefault(name_key(name := _named(n, expected)), name): mark
            for n, mark in ({} if is_no_list(text) else lists[text]).items()
        }
        rows.append(None if is_no_list(text) else spelt)
    is_first = ~items.duplicated().to_numpy()
    cells = partial(_listed_cells, table, items, column, index, texts, rows)
    if not is_first.all():
        _check_raters_agree(table, items, rows, index)
    columns = dict.fromkeys(spellings.values(), column)
    return MarkedTable(table.take(is_first), columns, cells, "lists of findings", is_listed=True)


def _listed_cells(
    table: Table,
    items: pd.Series,
    column: str,
    index: np.ndarray,
    texts: Sequence[str],
    rows: Sequence[Mapping[str, str] | None],
    finding: str,
) -> pd.Series:
    pairs = zip(texts, rows, strict=True)
    marks = pd.Series([text if row is None else row.get(finding, "0") for text, row in pairs])
    cells = table.series(marks.take(index), f"column '{column}'")
    if items.is_unique:
        return cells
    # Of an item's rows, one that has the finding counts, and else one that isn't empty.
    order = np.where(cells == "0", 1, np.where(cells == "", 2, 0))
    best = pd.Series(order).groupby(items.to_numpy(), sort=False).idxmin().to_numpy()
    return cells.iloc[best].set_axis(items.index[~items.duplicated()])


def _check_raters_agree(
    table: Table, items: pd.Series, lists: Sequence[Collection[str] | None], index: np.ndarray
) -> None:
    """Taking what any of them lists would be a guess."""
    if (rater := table.find(*names.RATER_COLUMNS)) is None:
        return
    by_item: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for item, name, row in zip(items, table.text(rater), index, strict=True):
        if (listed := lists[row]) is not None:
            by_item[item][name] |= set(listed)
    split = [item for item, by in by_item.items() if len(set(map(frozenset, by.values()))) > 1]
    _refuse_split(table, items, split)


def _refuse_split(table: Table, items: pd.Series, split: Sequence[str]) -> None:
    if split:
        raise table.fault(
            items.isin(split).to_numpy(),
            f"the annotators of '{split[0]}' disagree",
            "Settle its findings, and keep one annotator's rows.",
        )
