"""Whether a file is DICOM. Archives often give them no ending."""

import re
from pathlib import Path

DICOM_SUFFIXES = (".dcm", ".dicom")
# The mark after the preamble. Old archives leave both out, and start with one of a few tags.
_START = re.compile(
    rb".{128}DICM|(\x02\0[\0-\x02]|\x08\0[\0\x05\x08\x16])\0([A-Z]{2}.|.\0\0)\0", re.S
)
_START_BYTES = 132


def is_dicom(source: Path | str | bytes) -> bool:
    """By its ending, or else by its first bytes."""
    if isinstance(source, bytes):
        return _START.match(source) is not None
    if str(source).lower().endswith(DICOM_SUFFIXES):
        return True
    try:
        if not Path(source).is_file():  # A pipe would block.
            return False
        with Path(source).open("rb") as stream:
            return is_dicom(stream.read(_START_BYTES))
    except (OSError, ValueError):
        return False
