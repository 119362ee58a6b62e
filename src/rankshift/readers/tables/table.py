"""A user's table, and the ways of getting text, numbers and flags out of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankshift.errors import InputError, suggest
from rankshift.readers.tables.cells import (
    Column,
    as_text,
    filled,
    holds,
    is_numeric,
    with_decimal_points,
)
from rankshift.readers.tables.names import UNNAMED, column_key

NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
# Spreadsheets write truth values in the language of whoever saved the file.
YES = r"(?i)^(1([.,]0*)?|true|yes|wahr|vrai|verdadero|vero)$"
NO = r"(?i)^(0([.,]0*)?|false|no|falsch|faux|falso|)$"
HEAD_ROWS = 200  # enough to tell what a column holds
CACHED_ROWS = 4096  # of a matrix, which is filled twice as fast in such parts


@dataclass(frozen=True, eq=False)
class Table:
    """Every Series and frame that comes out is indexed by the row number that a user sees."""

    path: Path
    cells: Mapping[str, Column] = field(repr=False)
    rows: NDArray[np.int64] = field(repr=False)
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.cells)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All cells as stripped text. For a large file, `text` and `numbers` cost less."""
        frame = pa.table({name: as_text(cells) for name, cells in self.cells.items()}).to_pandas()
        return frame.set_axis(pd.Index(self.rows, name="row"))

    def find(self, *names: str) -> str | None:
        """The first of these columns that exists, in any letter case and spacing."""
        for name in names:
            if name in self.cells:
                return name
            matches = self._by_key.get(column_key(name), [])
            if len(matches) > 1:
                raise InputError(
                    f"{self.path}: both '{matches[0]}' and '{matches[1]}' could be the column "
                    f"'{name}'\n  Rename one."
                )
            if matches:
                return matches[0]
        return None

    def column(self, name: str) -> str:
        """The column's name as the file spells it. Raises InputError if there is none."""
        column = self.find(name)
        if column is None:
            raise InputError(f"{self.path} has no column '{name}'\n  {suggest(name, self.columns)}")
        return column

    def text(self, column: str) -> pd.Series:
        """A column's cells as text, with "" for an empty one."""
        name = self.column(column)
        return self.series(as_text(self.cells[name]).to_pandas(), name)

    def text_per_item(self, column: str, items: pd.Series, fix: str) -> pd.Series:
        """As `text`, but all rows of an item must agree, or the error ends in `fix`."""
        cells = self.text(column)
        if (differs := (cells != cells.groupby(items).transform("first")).to_numpy()).any():
            cause = f"column '{column}' differs from an earlier row of '{items[differs].iloc[0]}'"
            raise self.fault(differs, cause, fix)
        return cells

    def numbers(self, columns: Sequence[str]) -> NDArray[np.float64]:
        """Shape (rows, columns). Each is the float64 nearest to what the file says."""
        numbers = np.empty((len(self), len(columns)))
        parsed = list(map(self.parse_numbers, columns))
        for start in range(0, len(self), CACHED_ROWS):
            rows = slice(start, start + CACHED_ROWS)
            for index, column in enumerate(parsed):
                numbers[rows, index] = column[rows]
        faulty = ~np.isfinite(numbers)
        if faulty.any():
            row, index = divmod(int(faulty.argmax()), len(columns))
            value = self.text(columns[index]).iloc[row]
            cause = f"holds '{value[:60]}', which is not a finite number" if value else "is empty"
            raise self.fault(
                np.asarray(faulty.any(axis=1)),
                f"column '{columns[index]}' {cause}",
                "Put a number there.",
            )
        return numbers

    def flags(self, columns: Sequence[str]) -> NDArray[np.bool_]:
        """Shape (rows, columns), from 1 and 0 or true and false. An empty cell is false."""
        flags = np.empty((len(self), len(columns)), bool)
        for index, name in enumerate(columns):
            flags[:, index], faulty = self.parse_flags(name)
            if faulty.any():
                value = self.text(name).iloc[faulty.argmax()]
                raise self.fault(faulty, f"column '{name}' holds '{value[:60]}'", "Use 1 or 0.")
        return flags

    def parse_numbers(self, column: str) -> NDArray[np.float64]:
        """NaN where a cell is no number."""
        return _parse_numbers(self.cells[self.column(column)])

    def parse_flags(self, column: str) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which cells are true, and which are neither true nor false."""
        return _parse_flags(self.cells[self.column(column)])

    def filled(self, columns: Sequence[str]) -> NDArray[np.bool_]:
        """Shape (rows, columns): which cells aren't empty."""
        return np.column_stack([filled(self.cells[column]) for column in columns])

    def head(self, column: str) -> pd.Series:
        """The first cells as text."""
        return as_text(self.cells[column][:HEAD_ROWS]).to_pandas()

    def head_matches(self, column: str, pattern: str) -> NDArray[np.bool_]:
        """In which of the first cells a regular expression is found."""
        found = pc.match_substring_regex(as_text(self.cells[column][:HEAD_ROWS]), pattern)
        return found.to_numpy(zero_copy_only=False)

    def head_holds(self, column: str, characters: str) -> bool:
        """Whether the first cells are text with any of these ASCII characters."""
        cells = self.cells[column][:HEAD_ROWS]
        return not is_numeric(cells) and any(holds(cells, mark) for mark in characters)

    def is_numeric(self, column: str) -> bool:
        """Whether most of the first cells are numbers."""
        return bool(np.isfinite(_parse_numbers(self.cells[column][:HEAD_ROWS])).mean() > 0.5)

    def has_fractions(self, column: str) -> bool:
        cells = self.cells[self.column(column)]
        parsed = map(_parse_numbers, (cells[:HEAD_ROWS], cells))  # The first cells often tell.
        return any((numbers > np.floor(numbers)).any() for numbers in parsed)

    @cached_property
    def flag_columns(self) -> tuple[str, ...]:
        """Columns of 0 and 1 alone. One with no entry at all is a column of notes, not a class."""
        return tuple(
            name
            for name, cells in self.cells.items()
            if not _parse_flags(cells[:HEAD_ROWS])[1].any()
            and not _parse_flags(cells)[1].any()
            and filled(cells).any()
        )

    def with_columns(self, cells: Mapping[str, Column]) -> "Table":
        return replace(self, cells=cells)

    def without(self, columns: Collection[str | None]) -> "Table":
        return self.with_columns({n: cells for n, cells in self.cells.items() if n not in columns})

    def take(self, keep: NDArray[np.bool_]) -> "Table":
        """Some of the rows, under the numbers that they have here."""
        cells = {name: column.filter(pa.array(keep)) for name, column in self.cells.items()}
        return replace(self, cells=cells, rows=self.rows[keep])

    def transposed(self) -> "Table":
        """With the first column as the header, and the header as an unnamed first column."""
        turned = self.frame.set_index(self.columns[0]).T
        cells = {UNNAMED.format(1): turned.index} | dict(turned.items())
        columns = {name: pa.array(values.tolist(), pa.string()) for name, values in cells.items()}
        return replace(self, cells=columns, rows=np.arange(len(turned)) + 1)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.cells:
            names.setdefault(column_key(name), []).append(name)
        return names

    def series(self, values: pd.Series, name: str) -> pd.Series:
        """A value per row, indexed by row number."""
        return values.set_axis(pd.Index(self.rows, name="row")).rename(name)

    def fault(self, faulty: NDArray[np.bool_], cause: str, fix: str) -> InputError:
        """One error for all the rows marked in `faulty`, which names the first."""
        others = int(faulty.sum()) - 1
        more = f" ({others:,} more row(s) have such a fault)" if others else ""
        return InputError(f"{self.path}, row {self.rows[faulty.argmax()]}: {cause}{more}\n  {fix}")


def _parse_numbers(cells: Column) -> NDArray[np.float64]:
    has_commas = not is_numeric(cells) and holds(cells[:HEAD_ROWS], ",") and not holds(cells, ".")
    try:
        numbers = (with_decimal_points(cells) if has_commas else cells).cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, "\u2212", "-")
        valid = pc.match_substring_regex(cells, NUMBER)
        if all(pc.any(pc.match_substring(cells, mark)).as_py() for mark in ".,"):
            # Where both marks occur, that of 1,234 or 1.234 may part thousands.
            unsure = pc.match_substring_regex(cells, r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$")
            valid = pc.and_not(valid, unsure)
        numbers = pc.if_else(valid, pc.replace_substring(cells, ",", "."), None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _parse_flags(cells: Column) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if is_numeric(cells):
        numbers = cells.fill_null(0.0).to_numpy(zero_copy_only=False)
        return numbers == 1, (numbers != 0) & (numbers != 1)
    distinct = pc.unique(cells)
    codes = pc.index_in(cells, distinct).to_numpy(zero_copy_only=False)
    yes, no = (
        pc.match_substring_regex(distinct, pattern).to_numpy(zero_copy_only=False)
        for pattern in (YES, NO)
    )
    return yes[codes], ~(yes | no)[codes]
