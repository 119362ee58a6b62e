"""Excel workbooks, measured before they are opened."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import RawTable, cell_text, column_of
from rankshift.readers.tables.header import ROWS_TO_FIND_HEADER, find_header, title_warnings
from rankshift.readers.tables.names import column_key, is_item_name

# Cells that hold something; an empty but formatted one closes itself, and costs nothing.
CELL = re.compile(rb""" r=["']([A-Z]+)([0-9]+)["'][^>]*(?<!/)>""")
SHARED_CELL = re.compile(rb""" t=["']s["'][^>]*>\s*<v>([0-9]{1,9})<""")


@dataclass(frozen=True)
class Sheet:
    name: str
    top: list[list[str]]
    header: int
    rows: list[list[Any]]

    @property
    def keys(self) -> set[str]:
        return {column_key(name) for name in self.top[self.header]} - {""}

    @property
    def is_summary(self) -> bool:
        return any(re.match(r"(?i)(grand )?total\b", row[0]) for row in self.top)


def read_workbook(path: Path) -> RawTable:
    try:
        _check_size(path)
        with path.open("rb") as stream:
            sheets = list(_sheets(path, CalamineWorkbook.from_filelike(stream)))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or not an xlsx workbook ({error})\n"
            "  Save it again as xlsx or CSV, without a password."
        ) from None
    sheet = _choose(path, sheets)
    warnings = title_warnings(path, sheet.top, sheet.header)
    if others := [f"'{other.name}'" for other in sheets if other is not sheet]:
        warnings.append(f"{path}: read sheet '{sheet.name}', and not {', '.join(others)}")
    header, body = sheet.top[sheet.header], sheet.rows[sheet.header + 1 :]
    cells = list(chain.from_iterable(body))
    columns = [column_of(cells[index :: len(header)]) for index in range(len(header))]
    return RawTable(header, columns, np.arange(len(body)) + sheet.header + 2, warnings)


def _sheets(path: Path, book: CalamineWorkbook) -> Iterator[Sheet]:
    cells_left = limits.MAX_OBJECT_CELLS
    for metadata in book.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            rows = book.get_sheet_by_name(metadata.name).to_python(skip_empty_area=False)
            width = len(rows[0]) if rows else 0
            limits.check_shape(path, len(rows), width, cells_left)
            cells_left -= len(rows) * width
            top = [list(map(cell_text, row)) for row in rows[:ROWS_TO_FIND_HEADER]]
            if (header := find_header(top)) is not None:
                yield Sheet(metadata.name, top, header, rows)


def _choose(path: Path, sheets: list[Sheet]) -> Sheet:
    """The longest sheet, among those with an item column and no totals if there are any."""
    if not sheets:
        raise InputError(f"{path} has no visible sheet with a table\n  Check that it was saved.")
    tables = [sheet for sheet in sheets if any(map(is_item_name, sheet.keys))] or sheets
    tables = [sheet for sheet in tables if not sheet.is_summary] or tables
    chosen = max(tables, key=lambda sheet: len(sheet.rows))
    for other in tables:
        if other.keys == chosen.keys and other.rows != chosen.rows:
            raise InputError(
                f"{path}: sheets '{chosen.name}' and '{other.name}' have the same columns, so "
                "either could be meant\n  Join them, or save each as a file of its own."
            )
    return chosen


def _check_size(path: Path) -> None:
    """The parser fills the rectangle up to the farthest cell, however small the file is."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        limits.check_bytes(path, unpacked, limits.MAX_OBJECT_BYTES, "unpacks to")
        for member in members:
            # Reading to the end also proves the declared size, through the checksum.
            with archive.open(member) as stream:
                far = [_may_have_a_far_cell(block) for block in _blocks(stream)]
            if any(far):
                with archive.open(member) as stream:
                    rows, columns = _extent(stream)
                limits.check_shape(path, rows, columns, limits.MAX_OBJECT_CELLS)
        limits.check_bytes(path, _shared_text(archive, unpacked), limits.MAX_BYTES, "unpacks to")


def _may_have_a_far_cell(block: bytes) -> bool:
    """Whether an address, as in ` r="AB12"`, has two letters or six digits."""
    text = np.frombuffer(block + bytes(10), np.uint8)
    starts = np.flatnonzero((text[:-1] == ord("r")) & (text[1:] == ord("="))) + len('r="')
    starts = starts[(text[starts - 4] == ord(" ")) & (text[starts] >= ord("A"))]
    if (text[starts + 1] >= ord("A")).any():
        return True
    for place in range(6, 0, -1):
        starts = starts[text[starts + place] - np.uint8(ord("0")) < 10]
    return len(starts) > 0


def _shared_text(archive: zipfile.ZipFile, unpacked: int) -> int:
    """At least the bytes of text in all cells. A text is stored once, however many hold it."""
    stores = [name for name in archive.namelist() if name.lower().endswith("sharedstrings.xml")]
    lengths = [len(text) for name in stores for text in archive.read(name).split(b"si>")[1::2]]
    bound = max(lengths, default=0) * unpacked // len('<c t="s"><v>0</v></c>')
    if bound <= limits.MAX_BYTES:
        return bound
    total = 0
    for member in archive.infolist():
        with archive.open(member) as stream:
            for block in _blocks(stream):
                indices = map(int, SHARED_CELL.findall(block))
                total += sum(lengths[index] for index in indices if index < len(lengths))
    return total


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    tail = b""
    while block := stream.read(1 << 19):
        yield tail + block
        tail = block[-200:]


def _extent(stream: IO[bytes]) -> tuple[int, int]:
    rows = columns = 0
    for block in _blocks(stream):
        cells = CELL.findall(block)
        rows = max([rows, *(int(row[:12]) for row in {row for _, row in cells})])
        columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
    return rows, columns


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[:6][::-1])
    )
