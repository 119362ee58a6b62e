"""CSV and its kin. Arrow parses regular files; Python's parser takes the ragged ones."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import (
    BLANKS,
    ROWS_TO_FIND_HEADER,
    Cells,
    Column,
    find_header,
    title_warnings,
)
from rankshift.readers.tables.names import names_items
from rankshift.readers.tables.writing import GUARDED

SEPARATORS = "\t;|,"  # The comma is last, since it also occurs in numbers and in prose.
SAMPLE_BYTES = 2_000_000
CELLS_PER_BATCH = 500_000


@dataclass(frozen=True)
class Layout:
    separator: str
    rows: list[list[str]]  # the first few
    header: int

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


def read_delimited(path: Path, content: bytes) -> Cells:
    separators = SEPARATORS
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*\n', content, re.IGNORECASE):
        separators = declared[1].decode()
        content = content[declared.end() - 1 :]
    layout = _find_layout(path, content, separators)
    limits.check_shape(path, _count(content, "\n"), layout.width)
    warnings = title_warnings(path, layout.rows, layout.header)
    columns = _parse_regular(content, layout) or _parse_ragged(path, content, layout, warnings)
    header = pa.array(layout.rows[layout.header], pa.string())
    if b"'" in content or b"=" in content:
        header, *columns = map(_unguard, [header, *columns])
    rows = np.arange(len(columns[0])) + layout.header + 2
    return Cells(header.to_pylist(), columns, rows, warnings)


def _records(content: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="replace", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _layout(sample: bytes, separator: str) -> Layout | None:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # The full parse names the row.
        rows.extend(islice(_records(sample, separator), ROWS_TO_FIND_HEADER))
    header = find_header(rows)
    return None if header is None else Layout(separator, rows, header)


def _find_layout(path: Path, content: bytes, separators: str) -> Layout:
    sample = content[:SAMPLE_BYTES]
    layouts = [layout for separator in separators if (layout := _layout(sample, separator))]
    if not layouts or not sample.strip(b' \n"' + separators.encode()):
        raise InputError(f"{path} has no header row\n  Add one that names the columns.")
    # A wrong separator can split the rows, but then it takes the header for a title.
    if fitting := [layout for layout in layouts if layout.fit > 0.9]:
        return min(fitting, key=lambda layout: layout.header)
    if split := [layout for layout in layouts if layout.width > 1]:
        return min(split, key=lambda layout: (layout.header, -layout.fit))
    spaced = _layout(sample, " ")
    if spaced and spaced.width > 1 and _is_spaced(spaced):
        return spaced
    return layouts[-1]


def _is_spaced(layout: Layout) -> bool:
    """Whether spaces part columns, as opposed to the words of a single column."""
    header, *body = [row for row in layout.rows[layout.header :] if row]
    return (
        all(len(row) == len(header) for row in body)
        and not names_items("".join(header))
        and any(map(names_items, header))
    )


def _parse_regular(content: bytes, layout: Layout) -> list[Column] | None:
    """The columns, if each line is one complete row."""
    if b'"' in content and _count(content, '"') % 2:
        return None
    if layout.separator == " " or any("\n" in "".join(row) for row in layout.rows):
        return None
    start = 0
    for _ in range(layout.header + 1):
        start = content.find(b"\n", start) + 1 or len(content)
    names = [str(place) for place in range(layout.width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, ignore_empty_lines=False, newlines_in_values=True
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    lines = _count(content, "\n", start) + (not content.endswith(b"\n"))
    if table.num_rows != lines:
        return None
    # Arrow takes a quote after a space for text.
    if b'"' in content and any(pc.any(_is_quoted(own)).as_py() for own in table.columns):
        return None
    return table.columns


def _is_quoted(column: Column) -> Column:
    padded = column.filter(pc.starts_with(column, " "))
    return pc.match_substring_regex(padded, '^ +"')


def _count(content: bytes, character: str, start: int = 0) -> int:
    """Several times as fast as `bytes.count`."""
    codes, step = np.frombuffer(content, np.uint8), 1 << 20
    blocks = (codes[place : place + step] for place in range(start, len(codes), step))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def _parse_ragged(path: Path, content: bytes, layout: Layout, warnings: list[str]) -> list[Column]:
    width = layout.width
    chunks: list[list[Column]] = [[] for _ in range(width)]
    short: list[int] = []
    records = islice(_checked_records(path, content, layout.separator), layout.header + 1, None)
    while batch := list(islice(records, CELLS_PER_BATCH // width)):
        for number, row in batch:
            if len(row) < width:
                if "".join(row).strip(BLANKS):
                    short.append(number)
                row.extend([""] * (width - len(row)))
            elif len(row) > width and "".join(row[width:]).strip(BLANKS):
                raise InputError(
                    f"{path}, row {number}: {len(row)} fields, but the header has {width}\n"
                    f"  Name every column, and put quotes around values that contain "
                    f"{layout.separator!r}."
                )
        by_column = zip(*(row for _, row in batch), strict=False)
        for chunk, values in zip(chunks, by_column, strict=False):
            chunk.append(pa.array(values, pa.string()))
    if short:
        warnings.append(
            f"{path}: {len(short):,} row(s) have fewer fields than the header (first: row "
            f"{short[0]}); their last columns were taken as empty"
        )
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _checked_records(path: Path, content: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Numbered rows. A stray quote is harmless within a line, but must not swallow rows."""
    number = 0
    try:
        for number, row in enumerate(_records(content, separator, strict=True), 1):
            yield number, row
        return
    except csv.Error:
        pass
    try:
        for row in islice(_records(content + b"\n", separator), number, None):
            if "\n" in "".join(row):
                break
            number += 1
            yield number, row
        else:
            return
    except csv.Error:
        pass
    raise InputError(
        f"{path}, row {number + 1}: a quote is never closed, or a cell is longer than "
        f"{csv.field_size_limit():,} characters\n"
        '  Close the quote, or write it twice ("") inside a quoted value.'
    )


def _unguard(column: Column) -> Column:
    """Undoes the two ways of making a spreadsheet keep text as it is."""
    if pc.any(pc.starts_with(column, '="')).as_py():
        column = pc.replace_substring_regex(column, '^="([^"]*)"$', r"\1")
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({GUARDED})", r"\1")
    return column
