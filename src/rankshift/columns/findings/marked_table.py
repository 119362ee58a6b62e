"""Marks as people write them, and what they mean."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.columns import names
from rankshift.columns.missing import looks_missing
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.findings import MarkOptions
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.readers.spelling import name_key, without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.table import NO, YES

PRESENT, ABSENT, UNSCORED, BLANK, UNCERTAIN, FAULTY = range(6)
_MEANINGS = {"present": 1.0, "absent": 0.0, "unscored": np.nan}
NO_FINDING_WORD = re.compile(r"(?i)no[ _]findings?|none|normal")
_UNCERTAIN = r"(?i)[-−]1([.,]0*)?|uncertain|unsure|u|\?"


@dataclass(frozen=True)
class MarkedTable:
    """A table with one row per item, and its marks as they were written."""

    table: Table
    columns: Mapping[str, str]  # by finding, the column that it is read from
    cells: Callable[[str], pd.Series]  # a finding's marks as text, by row number
    role: str  # for the user to check
    is_listed: bool = False  # then a finding that no item has is not among `columns`

    @property
    def findings(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def first_rows(self) -> pd.Series:
        """The findings, each under the number of the first row that has it."""
        return pd.Series(self.findings, (self.sure_marks() == 1).idxmax().to_numpy(), dtype=str)

    @property
    def has_finding(self) -> pd.Series:
        """By row number. A usual word for none is no finding here, whatever the options say."""
        marks = self.sure_marks()
        return (marks[[n for n in marks if not NO_FINDING_WORD.fullmatch(n)]] == 1).any(axis=1)

    @property
    def is_blank(self) -> np.ndarray:
        """Which rows have no mark at all."""
        blank = [_codes(self.cells(name), ()) == BLANK for name in self.findings]
        return np.all(blank, axis=0) if blank else np.full(len(self.table), False)

    def sure_marks(self, missing: Sequence[str] = ()) -> pd.DataFrame:
        """Of all findings, with NaN for whatever is neither 1 nor 0."""
        values = np.array([1, 0, *[np.nan] * 4], np.float32)
        marks = {name: values[_codes(self.cells(name), missing)] for name in self.findings}
        return pd.DataFrame(marks, pd.Index(self.table.rows, name="row"))

    def marks(
        self, findings: Sequence[str], options: MarkOptions, missing: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A column of 1, 0 and NaN for each of `findings`. Raises InputError for a blank or
        uncertain mark that `options` give no meaning. Texts in `missing` are unscored."""
        own = Vocabulary(self.findings)
        spelt = {name: own.find(name, synonyms=False) for name in findings}
        lacking = [name for name in findings if not spelt[name]]
        if lacking and not self.is_listed:
            raise InputError(
                f"{self.table.path} has no finding {names.quoted(lacking)}\n"
                f"  {suggest(lacking[0], self.findings)}"
            )
        texts = [self.cells(spelt[name] or name) for name in findings]
        codes = np.column_stack([_codes(cells, missing) for cells in texts])
        faults = Faults()
        for code, flag, meaning in (
            (FAULTY, "", None),
            (BLANK, "--blank", options.blank),
            (UNCERTAIN, "--uncertain", options.uncertain),
        ):
            if meaning is None and (codes == code).any():
                faults.add(*self._fault(codes == code, texts, flag).faults)
        faults.raise_any()
        said = [_MEANINGS[meaning or "unscored"] for meaning in (options.blank, options.uncertain)]
        values = np.array([1, 0, np.nan, *said], np.float32)[codes]
        return pd.DataFrame(values, texts[0].index, list(findings))

    def _fault(self, faulty: np.ndarray, texts: Sequence[pd.Series], flag: str) -> InputError:
        row, index = divmod(int(faulty.argmax()), len(texts))
        text, place = texts[index].iloc[row], texts[index].name
        cause = f"{place} holds '{text[:60]}'" if text else f"{place} is empty"
        fix = f"Use 1, 0 or -1. If it means no mark, give {option('--missing', text)}."
        if flag:
            ways = "absent", "present"
            fix = (
                f"Say what such marks mean: {' or '.join(option(flag, way) for way in ways)}, or "
                f"{option(flag, 'unscored')} to leave that finding unscored for that item."
            )
        return self.table.fault(np.asarray(faulty.any(axis=1)), cause, fix)


def mark_code(text: str, missing: Sequence[str] = ()) -> int:
    if text and name_key(text) in map(name_key, missing):
        return UNSCORED
    text = without_zero_fraction(text)
    if re.fullmatch(_UNCERTAIN, text):
        return UNCERTAIN
    if not text or looks_missing(text):
        return BLANK
    if re.match(YES, text) or text.casefold() in ("present", "positive", "x"):
        return PRESENT
    return ABSENT if re.match(NO, text) or text.casefold() in ("absent", "negative") else FAULTY


def _codes(cells: pd.Series, missing: Sequence[str]) -> np.ndarray:
    index, texts = pd.factorize(cells)
    return np.array([mark_code(text, missing) for text in texts], np.int8)[index]


def holds_marks(table: Table, column: str) -> bool:
    """A stray cell doesn't hide such a column, and is named when it is read."""
    codes = _codes(table.head(column), ())
    return bool((codes == FAULTY).mean() < 0.1 and table.filled([column]).any())
