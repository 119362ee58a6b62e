"""CSV and its kin: finding the separator and the header, from the first rows."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankshift.errors import InputError
from rankshift.readers.tables.cells import Column, RawTable, may_start_with
from rankshift.readers.tables.fields import python_rows, split_fields
from rankshift.readers.tables.header import ROWS_TO_FIND_HEADER, find_header, title_warnings
from rankshift.readers.tables.names import MEDIA_ENDINGS, is_item_name
from rankshift.readers.tables.utf8 import decoded
from rankshift.readers.tables.writing import FORMULA_START

SEPARATORS = "\t;|,"  # The comma is last, since it also occurs in numbers and in prose.
SAMPLE_BYTES = 2_000_000
_NUMBER_OR_FILE = re.compile(rf"(?i)-?[0-9][0-9.,e+-]*|.+\.(?:{MEDIA_ENDINGS})")


@dataclass(frozen=True)
class _Sample:
    """A file's first rows, split by one separator."""

    separator: str
    rows: list[list[str]]
    header: int  # its index in `rows`

    @property
    def width(self) -> int:
        return len(self.rows[self.header])

    @property
    def fit(self) -> float:
        """The share of rows that this separator splits much as it splits the header."""
        body = [row for row in self.rows[self.header + 1 :] if any(row)]
        if self.width < 2 or (body and len(body[0]) < 2):
            return 0.0
        fitting = sum(len(row) > 1 and not any(row[self.width :]) for row in body)
        return (fitting + 1) / (len(body) + 1)


def read_delimited(path: Path, content: pa.Buffer) -> RawTable:
    """`content` is as `to_utf8` gives it."""
    separators, top = SEPARATORS, decoded(content[:SAMPLE_BYTES])
    if declared := re.match(r'"?sep=([\t -~])"?[,;]*\n', top, re.IGNORECASE):
        separators, top = declared[1], top[declared.end() - 1 :]
        content = content[content[:SAMPLE_BYTES].to_pybytes().index(b"\n") :]
    if separator := _separator_after_row_names(top):
        top, separators = f'""{separator}{top}', separator
    sample = _find_separator(path, top, separators)
    columns, warnings = split_fields(
        path, content, sample.separator, sample.header + 1, sample.width
    )
    header = pa.array(sample.rows[sample.header], pa.string())
    header, *columns = map(_unescape_formulas, [header, *columns])
    rows = np.arange(len(columns[0])) + sample.header + 2
    warnings[:0] = title_warnings(path, sample.rows, sample.header)
    return RawTable(header.to_pylist(), columns, rows, warnings)


def _split_sample(text: str, separator: str) -> _Sample | None:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # The full parse names the row.
        rows.extend(islice(python_rows(text.encode(), separator), ROWS_TO_FIND_HEADER))
    header = find_header(rows)
    return None if header is None else _Sample(separator, rows, header)


def _separator_after_row_names(text: str) -> str | None:
    """Where the header lacks a cell for the first column, as R's `write.table` leaves it."""
    top = "\n".join(line.rstrip(" ") for line in text.split("\n", 20)[:20])
    is_quoted = re.match(r'".*\n"', top)
    for separator in "\t ;," if is_quoted else "\t" if re.search("[\t;,|]", top) else " ":
        with suppress(csv.Error, ValueError):
            header, first, *rest = filter(None, python_rows(top.encode(), separator, strict=True))
            fits = all(len(row) == len(header) + 1 and row[-1] for row in (first, *rest))
            # Otherwise it is a header below a title.
            is_data = any(map(_NUMBER_OR_FILE.fullmatch, first))
            names_rows = first[0].isdecimal() or not any(map(is_item_name, header))
            if fits and is_data and (is_quoted or (names_rows and len(header) > 1)):
                return separator
    return None


def _find_separator(path: Path, text: str, separators: str) -> _Sample:
    samples = [sample for separator in separators if (sample := _split_sample(text, separator))]
    if not samples or not text.strip(' \n"' + separators):
        raise InputError(f"{path} has no header row\n  Add one that names the columns.")
    # A wrong separator can split the rows, but then it takes the header for a title.
    if fitting := [sample for sample in samples if sample.fit > 0.9]:
        return min(fitting, key=lambda sample: sample.header)
    if split := [sample for sample in samples if sample.width > 1]:
        return min(split, key=lambda sample: (sample.header, -sample.fit))
    spaced = _split_sample(text, " ")
    is_quoted = re.match(r'"[^"\n]*" "', text)
    if spaced and spaced.width > 1 and (is_quoted or _spaces_separate_columns(spaced)):
        return spaced
    return samples[-1]


def _spaces_separate_columns(sample: _Sample) -> bool:
    """As opposed to the words of a single column."""
    header, *body = [row for row in sample.rows[sample.header :] if row]
    return (
        all(len(row) == len(header) for row in body)
        and not is_item_name("".join(header))
        and any(map(is_item_name, header))
    )


def _unescape_formulas(column: Column) -> Column:
    """Undoes the two ways of making a spreadsheet keep text as it is."""
    if not may_start_with(column, b"=' "):
        return column
    column = pc.ascii_ltrim(column, " ")
    if pc.any(pc.starts_with(column, '="')).as_py():
        column = pc.replace_substring_regex(column, '^="([^"]*)"$', r"\1")
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1")
    return column
