"""A text file as UTF-8 bytes, which are searched where they lie: a copy costs half of parsing."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankshift.readers.text import decode_text

CACHED_BYTES = 1 << 18  # searched at once


def to_utf8(content: pa.Buffer, path: Path) -> tuple[pa.Buffer, list[str]]:
    """The text, with LF or CRLF after each line, and perhaps a byte-order mark; and warnings."""
    warnings: list[str] = []
    if content[-1:].to_pybytes() == b"\x1a":  # DOS ends a file so
        content = content[:-1]
    if not _is_utf8(content):
        text, warnings = decode_text(content.to_pybytes(), path)
        content = pa.py_buffer(text.encode())
    if contains(content, b"\r") and count(content, b"\r") > count(content, b"\r\n"):
        # Python's csv module on Windows ends lines with \r\r\n.
        lines = content.to_pybytes().replace(b"\r\r\n", b"\n")
        content = pa.py_buffer(lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return content, warnings


def decoded(content: pa.Buffer) -> str:
    """What `to_utf8` gave, or its first bytes, as text with LF alone."""
    text = str(content, "utf-8-sig", "ignore")
    return text.replace("\r\n", "\n") if "\r" in text else text


def contains(content: pa.Buffer, wanted: bytes) -> bool:
    return any(hits.any() for hits in _hits(content, wanted))


def count(content: pa.Buffer, wanted: bytes) -> int:
    return sum(int(np.count_nonzero(hits)) for hits in _hits(content, wanted))


def _hits(content: pa.Buffer, wanted: bytes) -> Iterator[np.ndarray]:
    """Whether `wanted` starts at each byte, block by block."""
    data = np.frombuffer(content, np.uint8)
    places = len(data) - len(wanted) + 1
    for start in range(0, places, CACHED_BYTES):
        end = min(start + CACHED_BYTES, places)
        hits = data[start:end] == wanted[0]
        for shift, byte in enumerate(wanted[1:], 1):
            if hits.any():
                hits &= data[start + shift : end + shift] == byte
        yield hits


def last_line(content: pa.Buffer) -> pa.Buffer:
    for end in range(len(content) - 1, 0, -CACHED_BYTES):
        start = max(0, end - CACHED_BYTES)
        if (place := content[start:end].to_pybytes().rfind(b"\n")) >= 0:
            return content[start + place + 1 :]
    return content


def as_one_cell(content: pa.Buffer) -> pa.Array:
    """For Arrow's functions, whose regular expressions take linear time."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, ends, content])


def _is_utf8(content: pa.Buffer) -> bool:
    """Without the zero bytes that UTF-16 has in every line."""
    lowest = np.frombuffer(content, np.int8).min(initial=1)
    if lowest >= 0:  # ASCII
        return bool(lowest)
    with suppress(pa.ArrowInvalid):
        as_one_cell(content).validate(full=True)
        return not contains(content, b"\0")
    return False
