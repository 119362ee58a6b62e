"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.files import atomic

# Text that begins so gets an apostrophe in front, which the reader takes off again.
FORMULA_START = r"'*\s*[=+\-@]"
_FORMULA = re.compile(FORMULA_START)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Writes UTF-8 CSV without the index, whole or not at all. Floats keep every digit."""
    safe = frame.set_axis([_escape_formula(str(name)) for name in frame.columns], axis=1)
    for index, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(index, safe.iloc[:, index].astype(object).map(_escape_formula))
    # Unquoted, another separator could mislead a reader, or start a formula's cell.
    text = [
        safe.columns.to_series(),
        *(cells for _, cells in safe.items() if cells.dtype.kind == "O"),
    ]
    risky = any(cells.astype(str).str.contains(r"[;\t|\r]").any() for cells in text)
    quoting = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    with atomic(path) as partial:
        safe.to_csv(partial, index=False, encoding="utf-8", lineterminator="\n", quoting=quoting)


def csv_cell(text: str) -> str:
    """One quoted cell, for a file that a page puts together."""
    return '"' + _escape_formula(text).replace('"', '""') + '"'


def _escape_formula(value: Any) -> Any:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
