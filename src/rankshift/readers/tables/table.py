"""A user's table, and the ways of getting items, labels and numbers out of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankshift.errors import InputError, suggest
from rankshift.readers.tables.cells import Column, as_text, filled, is_numeric
from rankshift.readers.tables.names import ITEM_COLUMNS, LABEL_COLUMNS, UNNAMED, column_key

NUMBER = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
# Spreadsheets write truth values in the language of whoever saved the file.
YES = r"(?i)^(1([.,]0*)?|true|yes|wahr|vrai|verdadero|vero)$"
NO = r"(?i)^(0([.,]0*)?|false|no|falsch|faux|falso|)$"
MEDIA_NAME = r"(?i)\.(jpe?g|png|tiff?|bmp|webp|mp4|avi|mov|mkv)$"


@dataclass(frozen=True, eq=False)
class Table:
    """Every Series and frame that comes out is indexed by the row number that a user sees."""

    path: Path
    _cells: Mapping[str, Column] = field(repr=False)
    rows: NDArray[np.int64] = field(repr=False)
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._cells)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All cells as stripped text. For a large file, `text` and `numbers` cost less."""
        frame = pa.table({name: as_text(cells) for name, cells in self._cells.items()}).to_pandas()
        return frame.set_axis(pd.Index(self.rows, name="row"))

    def find(self, *names: str) -> str | None:
        """The first of these columns that exists, in any letter case and spacing."""
        for name in names:
            if name in self._cells:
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
        return self._series(as_text(self._cells[name]).to_pandas(), name)

    def numbers(self, columns: Sequence[str]) -> NDArray[np.float64]:
        """Shape (rows, columns). Each is the float64 nearest to what the file says."""
        numbers = np.empty((len(self), len(columns)))
        for index, name in enumerate(columns):
            numbers[:, index] = _parse_numbers(self._cells[self.column(name)])
        faulty = ~np.isfinite(numbers)
        if faulty.any():
            row, index = divmod(int(faulty.argmax()), len(columns))
            value = self.text(columns[index]).iloc[row]
            cause = f"holds '{value[:60]}', which is not a finite number" if value else "is empty"
            raise self._fault(
                np.asarray(faulty.any(axis=1)),
                f"column '{columns[index]}' {cause}",
                "Put a number there.",
            )
        return numbers

    def flags(self, columns: Sequence[str]) -> NDArray[np.bool_]:
        """Shape (rows, columns), from 1 and 0 or true and false. An empty cell is false."""
        flags = np.empty((len(self), len(columns)), bool)
        for index, name in enumerate(columns):
            flags[:, index], faulty = _parse_flags(self._cells[self.column(name)])
            if faulty.any():
                value = self.text(name).iloc[faulty.argmax()]
                raise self._fault(faulty, f"column '{name}' holds '{value[:60]}'", "Use 1 or 0.")
        return flags

    def item_column(self) -> str:
        """Known by its name, or else by holding file names, or by being pandas' unnamed index."""
        named = self.find(*ITEM_COLUMNS)
        if named is not None and column_key(named) not in ("id", "name"):
            return named
        files = [
            name
            for name, cells in self._cells.items()
            if not is_numeric(cells)
            and pc.all(pc.match_substring_regex(cells[:100], MEDIA_NAME)).as_py()
        ]
        if headless := [name for name in files if re.search(MEDIA_NAME, name)]:
            raise InputError(
                f"{self.path} has no header row: it starts with the item '{headless[0]}'\n"
                "  Add a first row that names the columns, such as 'item,label'."
            )
        if len(files) == 1:
            return files[0]
        column = named or self.find(UNNAMED.format(1), UNNAMED.format(len(self.columns)))
        if column is None:
            raise InputError(
                f"{self.path} has no column that names the items; it has {self._listing}\n"
                "  Call that column 'item', 'path' or 'filename'."
            )
        return column

    def items(self, column: str | None = None) -> pd.Series:
        """The items as written. The Series is named after its column."""
        items = self.text(self.item_column() if column is None else column)
        if (empty := (items == "").to_numpy()).any():
            raise self._fault(
                empty, f"column '{items.name}' is empty", "Name the item, or remove the row."
            )
        return items

    def label_columns(self) -> tuple[str, ...]:
        """The one label column, or the several one-hot columns, or none."""
        named = self.find(*LABEL_COLUMNS)
        flags = self._flag_columns()
        # A class among one-hot columns may itself be called 'target' or 'y'.
        if named is not None and not (named in flags and self._is_one_hot(flags)):
            return (named,)
        return flags if len(flags) > 1 else ()

    def labels(self, column: str | None = None) -> pd.Series:
        """Each row's label as written, or "" where it has none."""
        columns = self.label_columns() if column is None else (column,)
        if not columns:
            raise InputError(
                f"{self.path} has no label column and no one-hot columns; it has "
                f"{self._listing}\n  Call the column with the classes 'label'."
            )
        if len(columns) == 1:
            return self.text(columns[0])
        flags = self.flags(columns)
        if (several := flags.sum(axis=1) > 1).any():
            marked = [columns[index] for index in np.flatnonzero(flags[several.argmax()])]
            raise self._fault(
                several,
                f"both '{marked[0]}' and '{marked[1]}' are marked",
                "Mark one class per row. If one of these is no class, add a column 'label'.",
            )
        self._check_unmarked(flags.sum(axis=1) == 0, columns)
        chosen = np.where(flags.any(axis=1), flags.argmax(axis=1), len(columns))
        return self._series(pa.array([*columns, ""]).take(chosen).to_pandas(), "label")

    def _check_unmarked(self, unmarked: NDArray[np.bool_], classes: Sequence[str]) -> None:
        """One stray cell must not turn a class's column into no class, and unlabel its rows."""
        for name in self.columns if unmarked.any() else ():
            if name not in classes:
                cells = self._cells[name]
                yes, faulty = _parse_flags(cells)
                zeros = filled(cells) & ~yes & ~faulty
                if zeros.sum() >= faulty.sum() and (yes | faulty)[unmarked].any():
                    self.flags([name])

    def _flag_columns(self) -> tuple[str, ...]:
        """Columns of 0 and 1 alone. One with no entry at all is a column of notes, not a class."""
        return tuple(
            name
            for name, cells in self._cells.items()
            if not _parse_flags(cells[:100])[1].any()
            and not _parse_flags(cells)[1].any()
            and filled(cells).any()
        )

    def _is_one_hot(self, columns: Sequence[str]) -> bool:
        return len(columns) > 2 and bool((self.flags(columns).sum(axis=1) == 1).all())

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._cells:
            names.setdefault(column_key(name), []).append(name)
        return names

    @property
    def _listing(self) -> str:
        names = ", ".join(f"'{name[:40]}'" for name in self.columns[:12])
        return names + (", ..." if len(self.columns) > 12 else "")

    def _series(self, values: pd.Series, name: str) -> pd.Series:
        return values.set_axis(pd.Index(self.rows, name="row")).rename(name)

    def _fault(self, faulty: NDArray[np.bool_], cause: str, fix: str) -> InputError:
        others = int(faulty.sum()) - 1
        more = f" ({others:,} more row(s) have such a fault)" if others else ""
        return InputError(f"{self.path}, row {self.rows[faulty.argmax()]}: {cause}{more}\n  {fix}")


def _parse_numbers(cells: Column) -> NDArray[np.float64]:
    """NaN where a cell is no number."""
    try:
        numbers = cells.cast(pa.float64())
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
    """Which cells are true, and which are neither true nor false."""
    distinct = pc.unique(cells)
    codes = pc.index_in(cells, distinct).to_numpy(zero_copy_only=False)
    yes, no = (
        pc.match_substring_regex(as_text(distinct), pattern).to_numpy(zero_copy_only=False)
        for pattern in (YES, NO)
    )
    return yes[codes], ~(yes | no)[codes]
