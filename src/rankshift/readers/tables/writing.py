"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from rankshift.files import atomic

# Text that begins so gets an apostrophe in front, which the reader takes off again.
FORMULA_START = r"'*\s*[=+\-@]"
_FORMULA = re.compile(FORMULA_START)
_SEPARATOR = re.compile(r"[;\t|\r]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes UTF-8 CSV without the index, whole or not at all. Floats keep every digit."""
    write_blocks([frame], path)


def write_blocks(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    """As `write_table`, for a long table that comes some rows at a time."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for number, block in enumerate(blocks):
            _write_rows(block, file, with_header=number == 0)


def _write_rows(frame: pd.DataFrame, file: TextIO, with_header: bool) -> None:
    safe = frame.set_axis([_escape_formula(str(name)) for name in frame.columns], axis=1)
    for index, dtype in enumerate(safe.dtypes):
        if isinstance(dtype, pd.StringDtype) and not _has_formula(safe.iloc[:, index]):
            continue
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(index, safe.iloc[:, index].astype(object).map(_escape_formula))
    # Unquoted, another separator could mislead a reader, or start a formula's cell.
    text = [
        safe.columns.to_series(),
        *(cells for _, cells in safe.items() if cells.dtype.kind == "O"),
    ]
    risky = any(_SEPARATOR.search("".join(map(str, cells.tolist()))) for cells in text)
    quoting = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    safe.to_csv(file, header=with_header, index=False, lineterminator="\n", quoting=quoting)


def csv_cell(text: str) -> str:
    """One quoted cell, for a file that a page puts together."""
    return '"' + _escape_formula(text).replace('"', '""') + '"'


def _has_formula(texts: pd.Series) -> bool:
    return any(isinstance(text, str) and _FORMULA.match(text) for text in texts.unique().tolist())


def _escape_formula(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
