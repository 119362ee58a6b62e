"""Cells of any format as Arrow columns: text, or float64 where the file holds numbers."""

import datetime
import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rankshift.readers.tables.names import names_items

Column = Any  # an Arrow array, chunked or not
# Every Unicode space, and the invisible marks that come along when text is pasted.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
LARGEST_EXACT_INTEGER = 2**53
ROWS_TO_FIND_HEADER = 200


@dataclass
class Cells:
    """What a format's reader found, before blank rows and columns are taken out."""

    header: list[str]
    columns: list[Column]
    rows: NDArray[np.int64]
    warnings: list[str] = field(default_factory=list)


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip(BLANKS)
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER:
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def column_of(values: Sequence[Any]) -> Column:
    kinds = set(map(type, values))
    if kinds == {float}:
        return pa.array(values, pa.float64(), from_pandas=True)
    return pa.array(values if kinds == {str} else list(map(cell_text, values)), pa.string())


def is_numeric(column: Column) -> bool:
    return pa.types.is_floating(column.type)


def as_text(column: Column) -> Column:
    """Numbers get the shortest text that reads back exactly, and whole ones no fraction."""
    if not is_numeric(column):
        return column
    whole = pc.and_(
        pc.equal(pc.floor(column), column),
        pc.less_equal(pc.abs(column), float(LARGEST_EXACT_INTEGER)),
    )
    integers = pc.if_else(whole, column, 0.0).cast(pa.int64()).cast(pa.string())
    return pc.if_else(whole, integers, column.cast(pa.string())).fill_null("")


def cleaned(column: Column) -> Column:
    """Text without the spaces around it, and with accents composed, which macOS leaves apart."""
    if is_numeric(column):
        return column
    column = pc.utf8_trim(column, BLANKS)
    if pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        return column
    distinct = pc.unique(column)
    composed = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pa.array(composed, pa.string()).take(pc.index_in(column, distinct))


def filled(column: Column) -> NDArray[np.bool_]:
    mask = column.is_valid() if is_numeric(column) else pc.not_equal(column, "")
    return mask.to_numpy(zero_copy_only=False)


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The place of the header among the first rows, past any titles, notes and blank rows."""
    used = [[place for place, cell in enumerate(row) if cell.strip(BLANKS)] for row in rows]
    places = [place for place, cells in enumerate(used) if cells]
    if not places:
        return None
    # The later half, as a short table may have more notes than rows.
    later = [used[place] for place in places[len(places) // 2 :]]
    reach = sorted(cells[-1] for cells in later)[len(later) // 2]
    count = sorted(map(len, later))[len(later) // 2]
    for place in places[:-1]:
        cells = used[place]
        first = rows[place][cells[0]].strip(BLANKS)
        if cells[-1] >= reach:
            is_note = first.endswith(":") and not rows[place][cells[-1]].endswith(":")
            is_note |= first.startswith("# ") and len(cells) != count
        else:
            is_note = (
                len(cells) <= max(1, count // 2)
                or not used[place + 1]
                or first.startswith("#")
                or first.endswith(":")
            )
        # Headings that span several columns, above the row that names each.
        is_note |= (
            cells[0] == 0
            and len(used[place + 1]) > len(cells)
            and any(map(names_items, rows[place + 1]))
            and not any(map(names_items, rows[place]))
        )
        if not is_note:
            return place
    return places[-1]


def title_warnings(where: object, rows: Sequence[Sequence[str]], header: int) -> list[str]:
    if any(cell.strip(BLANKS) for row in rows[:header] for cell in row):
        return [f"{where}: took row {header + 1} as the header, and skipped the text above it"]
    return []
