"""Text in whichever encoding it was saved, as UTF-8."""

import codecs
import re
from pathlib import Path

from rankshift.errors import InputError

# UTF-32's mark begins with UTF-16's, so it comes first.
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def as_utf8(path: Path, content: bytes) -> tuple[bytes, list[str]]:
    """The content as UTF-8 with plain line feeds, and a warning if the encoding was a guess."""
    warnings = []
    try:
        if encoding := _marked_encoding(content):
            content = content.decode(encoding).encode()
        elif not content.isascii() and not _is_utf8(content):
            text = content.decode("cp1252")
            content = text.encode()
            warnings.append(
                f"{path} is not UTF-8, so it was read as Windows-1252. If '{_example(text)}' "
                "looks wrong, save it as UTF-8"
            )
    except UnicodeError as error:
        raise InputError(
            f"{path} is cut off, or not text in an encoding that can be told ({error})\n"
            "  Save it as CSV in UTF-8, xlsx, JSON or Parquet."
        ) from None
    if b"\0" in content:
        raise InputError(
            f"{path} holds binary data, not a table\n  Save it as CSV, xlsx, JSON or Parquet."
        )
    if b"\r" in content:
        # Python's csv module on Windows ends lines with \r\r\n.
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removesuffix(b"\x1a"), warnings


def _marked_encoding(content: bytes) -> str | None:
    for mark, encoding in MARKS:
        if content.startswith(mark):
            return encoding
    start = content[:200]
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if start[zeros::2].count(0) > len(start) / 4 and 0 not in start[others::2]:
            return encoding
    return None


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def _example(text: str) -> str:
    found = re.search(r"[^\x00-\x7f]", text)
    place = found.start() if found else 0
    return " ".join(text[max(0, place - 10) : place + 10].split())
