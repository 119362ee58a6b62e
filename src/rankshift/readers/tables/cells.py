"""Cells of any format as Arrow columns: text, or float64 where the file holds numbers."""

import datetime
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column = Any  # an Arrow array, chunked or not
# Every Unicode space, and the invisible marks that come along when text is pasted.
BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
LARGEST_EXACT_INTEGER = 2**53
_FIRST_ACCENT = "\u0300".encode()[0]  # Text whose bytes are all lower has nothing to compose.


@dataclass
class RawTable:
    """What a format's reader found, before blank rows and columns are taken out."""

    header: list[str]
    columns: list[Column]
    rows: NDArray[np.int64]
    warnings: list[str] = field(default_factory=list)
    keep_blank_rows: bool = False  # in an array, each holds an item's place


def cell_text(value: Any) -> str:
    """Any value of a workbook, JSON file or data frame as text; "" if it is missing."""
    if isinstance(value, str):
        return value.strip(BLANKS)
    if isinstance(value, np.ndarray):
        value = value.tolist()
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
    """float64 if all values are floats, and otherwise text."""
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
    if is_numeric(column) or all(_is_plain(text) for text, _ in _chunks(column)):
        return column
    if not all(_is_plain(_edges(text, ends)) for text, ends in _chunks(column)):
        column = pc.utf8_trim(column, BLANKS)
    if all(
        text.max() < _FIRST_ACCENT or unicodedata.is_normalized("NFC", str(text.data, "utf-8"))
        for text, _ in _chunks(column)
    ):
        return column
    distinct = pc.unique(column)
    composed = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    return pa.array(composed, pa.string()).take(pc.index_in(column, distinct))


def holds(column: Column, character: str) -> bool:
    """Whether any cell of a column of text holds this ASCII character."""
    return any((text == ord(character)).any() for text, _ in _chunks(column))


def may_start_with(column: Column, characters: bytes) -> bool:
    """False only if no cell starts with one of these ASCII characters."""
    firsts = (text.take(ends[:-1], mode="clip").tobytes() for text, ends in _chunks(column))
    return any(byte in first for first in firsts for byte in characters)


def with_decimal_points(column: Column) -> Column:
    """Each comma as a point, in a fifth of the time of Arrow's own replacing."""
    chunks = []
    for chunk in _arrays(column):
        *layout, data = chunk.buffers()
        text = np.frombuffer(data, np.uint8)
        text = text + (text == ord(",")) * np.uint8(ord(".") - ord(","))
        buffers = [*layout, pa.py_buffer(text)]
        chunks.append(pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset))
    return pa.chunked_array(chunks, column.type)


def _arrays(column: Column) -> list[pa.Array]:
    return list(filter(len, column.chunks if isinstance(column, pa.ChunkedArray) else [column]))


def _chunks(column: Column) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.integer]]]:
    """The bytes of many cells, end to end, and the bounds between the cells.

    These are quicker to search than each cell.
    """
    for chunk in _arrays(column):
        _, offsets, data = chunk.buffers()
        kind = np.int32 if chunk.type == pa.string() else np.int64
        ends = np.frombuffer(offsets, kind, chunk.offset + len(chunk) + 1)[chunk.offset :]
        if (start := ends[0]) < ends[-1]:
            yield np.frombuffer(data, np.uint8, ends[-1] - start, start), ends - start


def _edges(text: NDArray[np.uint8], ends: NDArray[np.integer]) -> NDArray[np.uint8]:
    """The first and the last byte of each cell."""
    return text.take(np.concatenate([ends, ends - 1]), mode="clip")


def _is_plain(text: NDArray[np.uint8]) -> bool:
    """ASCII without spaces. With a sign, all other bytes are a space's or lower."""
    return bool(text.view(np.int8).min() > ord(" "))


def filled(column: Column) -> NDArray[np.bool_]:
    mask = column.is_valid() if is_numeric(column) else pc.not_equal(column, "")
    return mask.to_numpy(zero_copy_only=False)
