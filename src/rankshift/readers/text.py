"""Bytes as text, for tables and YAML alike."""

import re

import chardet

from rankshift.errors import InputError

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode_text(content: bytes, where: object) -> tuple[str, list[str]]:
    """The text of the file that messages call `where`, and a warning if it isn't Unicode."""
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    try:
        text = content.decode(encoding := found["encoding"] or "undefined")
        if "\0" in text:  # as a crash leaves in a file
            raise UnicodeError
    except UnicodeError:
        raise InputError(
            f"{where} holds binary data, is cut off, or is in an unknown encoding\n"
            "  Check that it is the right file, and save it as UTF-8."
        ) from None
    if encoding.endswith("1252") and (accent := re.search(r"[^\x00-\x7f]", text)):
        example = " ".join(text[max(0, accent.start() - 10) : accent.start() + 10].split())
        return text, [
            f"{where} is not UTF-8, so it was read as Windows-1252. If '{example}' looks "
            "wrong, save it as UTF-8"
        ]
    return text, []
