"""Bytes as text, for tables and YAML alike."""

import re

from charset_normalizer import from_bytes

from rankshift.errors import InputError

# The lowest rank that fits wins. By how natural the text looks, UTF-8 can lose to Windows-1252.
ENCODING_RANKS = {"utf_8": 0, "utf_32": 1, "utf_16": 2, "cp1252": 3, "utf_16_le": 4, "utf_16_be": 4}
# The library's default suits prose, and would reject tables full of symbols.
MESS_THRESHOLD = 3


def decode_text(content: bytes, where: object) -> tuple[str, list[str]]:
    """The text of the file that messages call `where`, and a warning if it isn't Unicode."""
    matches = from_bytes(content, cp_isolation=list(ENCODING_RANKS), threshold=MESS_THRESHOLD)
    match = min(matches, key=lambda match: ENCODING_RANKS[match.encoding], default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{where} holds binary data, is cut off, or is in an unknown encoding\n"
            "  Check that it is the right file, and save it as UTF-8."
        )
    text = str(match)
    if match.encoding == "cp1252" and (accent := re.search(r"[^\x00-\x7f]", text)):
        example = " ".join(text[max(0, accent.start() - 10) : accent.start() + 10].split())
        return text, [
            f"{where} is not UTF-8, so it was read as Windows-1252. If '{example}' looks wrong, "
            "save it as UTF-8"
        ]
    return text, []
