"""Splits delimited text into columns with Arrow's parser, and names the row of any fault."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import BLANKS, Column, holds
from rankshift.readers.tables.utf8 import as_one_cell, contains, count, decoded, last_line

BLOCK_BYTES = 1 << 20  # parsed at once, which is quickest while they fit the processor's cache
COLUMN_BYTES = 1 << 16  # at least, so that a wide table's columns don't come in crumbs
_BLANK_FIELD = re.compile(f'[{BLANKS}]*(""|"[{BLANKS}]+")?[{BLANKS}]*')


def split_fields(
    path: Path, content: pa.Buffer, separator: str, header: int, width: int
) -> tuple[list[Column], list[str]]:
    """The columns of text below row number `header`, and a warning if some rows are short."""
    content = _without_leading_spaces(content, separator)
    line_ends = count(content, b"\n")
    limits.check_shape(path, line_ends, width)
    lines = line_ends + (not contains(content[-1:], b"\n"))
    table, ragged = _parse(content, separator, width, lines)
    has_line_breaks = len(table) + len(ragged) < lines
    # Arrow lets an open quote run on. If it has swallowed no line, it can only be in the last.
    suspect = content if has_line_breaks else last_line(content)
    is_sound = _is_well_quoted(suspect, separator) and not _may_have_a_long_cell(table, ragged)
    unclosed = None if is_sound else _unclosed_row(content.to_pybytes(), separator)
    above = sum(row.number <= header for row in ragged)
    table, ragged = table.slice(header - above), ragged[above:]
    fitted = [_fitted(path, row, separator) for row in ragged if row.number < (unclosed or np.inf)]
    if unclosed:
        raise InputError(
            f"{path}, row {unclosed}: a quote is never closed, or a cell is longer than "
            f"{csv.field_size_limit():,} characters\n"
            '  Close the quote, or write it twice ("") inside a quoted value.'
        )
    warnings = []
    if ragged:
        # After a line of its own, so that no first character is taken for a byte-order mark.
        text = pa.py_buffer("\n".join(["", *fitted, ""]).encode())
        mended = _parse(text, separator, width, count(text, b"\n"))[0].slice(1)
        table = _inserted(table, mended, [row.number - header - 1 for row in ragged])
        warnings = _short_rows(path, ragged, mended)
    if has_line_breaks and contains(content, b"\r"):
        return [pc.replace_substring(cells, "\r\n", "\n") for cells in table.columns], warnings
    return table.columns, warnings


def python_rows(content: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    """For looking at a file's first rows, and for finding a fault. It is slow."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _parse(
    content: pa.Buffer, separator: str, width: int, lines: int
) -> tuple[pa.Table, list[InvalidRow]]:
    """The rows that are blank or have `width` fields, and the others."""
    names = [str(place) for place in range(width)]
    as_text = ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    parsing = ParseOptions(delimiter=separator, ignore_empty_lines=False)
    reading = ReadOptions(column_names=names, block_size=max(BLOCK_BYTES, width * COLUMN_BYTES))
    # Blocks are cut at any line's end, which is right only if each line is a row. A quote that
    # is open there joins rows, or at a block's end leaves the line's end in the last cell.
    with suppress(pa.ArrowInvalid):
        table = read_csv(content, reading, parsing, as_text)
        if len(table) == lines and not any(holds(table.columns[-1], end) for end in "\r\n"):
            return table, []
    ragged: list[InvalidRow] = []

    def set_aside(row: InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    parsing.invalid_row_handler, parsing.newlines_in_values = set_aside, True
    reading.block_size = len(content) + 1
    reading.use_threads = False  # Otherwise Arrow doesn't number the rows.
    return read_csv(content, reading, parsing, as_text), ragged


def _without_leading_spaces(content: pa.Buffer, separator: str) -> pa.Buffer:
    """To Arrow, a quote after a space is text, and each of several spaces parts two fields."""
    quote, repeat = ("", "*") if separator == " " else ('"', "+")
    signs = (f"{before} {quote}".encode() for before in {separator, "\n", " "})
    is_needed = contains(content, f" {quote}".encode()) and (
        decoded(content[:4]).startswith(" ") or any(contains(content, sign) for sign in signs)
    )
    if not is_needed:
        return content
    # A quoted value is matched whole, so that what it holds stays.
    pattern = rf'(\n|^\x{{feff}}?|{_escaped(separator)}) *((?:"[^"]*"?){repeat})'
    return pc.replace_substring_regex(as_one_cell(content), pattern, r"\1\2")[0].as_buffer()


def _escaped(separator: str) -> str:
    return rf"\x{ord(separator):02x}"


def _is_well_quoted(content: pa.Buffer, separator: str) -> bool:
    """Whether every quote that opens a value is closed at the value's end."""
    between = _escaped(separator)
    field = rf'(?:(?:"[^"]*")+|[^"\x{{feff}}{between}\n][^{between}\n]*|)'
    pattern = rf"^\x{{feff}}?{field}(?:(?:{between}|\r?\n){field})*$"
    return pc.match_substring_regex(as_one_cell(content), pattern)[0].as_py()


def _may_have_a_long_cell(table: pa.Table, ragged: Sequence[InvalidRow]) -> bool:
    lengths = [pc.max(pc.binary_length(cells)).as_py() or 0 for cells in table.columns]
    return max([*lengths, *(len(row.text) for row in ragged)]) > csv.field_size_limit()


def _unclosed_row(content: bytes, separator: str) -> int | None:
    """A stray quote is harmless within a line, but must not swallow rows."""
    sound = 0
    with suppress(csv.Error):
        for _ in python_rows(content, separator, strict=True):
            sound += 1
        return None
    with suppress(csv.Error):
        for row in islice(python_rows(content + b"\n", separator), sound, None):
            if "\n" in "".join(row):
                break
            sound += 1
        else:
            return None
    return sound + 1


def _fitted(path: Path, row: InvalidRow, separator: str) -> str:
    """The row's text, with empty fields added at its end or taken off."""
    surplus = row.actual_columns - row.expected_columns
    if surplus < 0:
        return row.text + separator * -surplus
    text, *fields = row.text.rsplit(separator, surplus)
    if not all(map(_BLANK_FIELD.fullmatch, fields)):
        raise InputError(
            f"{path}, row {row.number}: {row.actual_columns} fields, but the header has "
            f"{row.expected_columns}\n"
            f"  Name every column, and put quotes around values that contain {separator!r}."
        )
    return text


def _inserted(table: pa.Table, rows: pa.Table, places: Sequence[int]) -> pa.Table:
    is_inserted = np.zeros(len(table) + len(rows), bool)
    is_inserted[places] = True
    order = np.where(is_inserted, len(table) + is_inserted.cumsum(), (~is_inserted).cumsum()) - 1
    return pa.concat_tables([table, rows]).take(order)


def _short_rows(path: Path, ragged: Sequence[InvalidRow], mended: pa.Table) -> list[str]:
    is_blank = np.ones(len(mended), bool)
    for cells in mended.columns:
        is_blank &= pc.equal(pc.utf8_trim(cells, BLANKS), "").to_numpy()
    short = [
        row.number
        for row, blank in zip(ragged, is_blank, strict=True)
        if row.actual_columns < row.expected_columns and not blank
    ]
    if not short:
        return []
    return [
        f"{path}: {len(short):,} row(s) have fewer fields than the header (first: row "
        f"{short[0]}); their last columns were taken as empty"
    ]
