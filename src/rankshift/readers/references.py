"""An item's image is a file, or a frame of one: `exam.mp4#frame=12`. Frames count from 0."""

import hashlib
import re
import threading
from functools import lru_cache
from pathlib import Path

from rankshift.files import file_hash

FRAME_MARK = "#frame="
_REFERENCE = re.compile(rf"(.+){FRAME_MARK}([0-9]{{1,15}})", re.DOTALL)
_HASHING = threading.Lock()


def frame_reference(file: str | Path, frame: int | None) -> str:
    return str(file) if frame is None else f"{file}{FRAME_MARK}{frame}"


def split_reference(reference: str | Path) -> tuple[str, int | None]:
    """The file, and the frame's number if it names one."""
    text = str(reference)
    match = FRAME_MARK in text and _REFERENCE.fullmatch(text)
    return (match[1], int(match[2])) if match else (text, None)


def file_of(reference: str | Path) -> str:
    return split_reference(reference)[0]


def frame_hash(of_file: str, frame: int | None) -> str:
    """What stands for a frame's content, given the hash of its file."""
    if frame is None or not of_file:
        return of_file
    return hashlib.sha256(frame_reference(of_file, frame).encode()).hexdigest()


def reference_hash(reference: str | Path) -> str:
    """As `file_hash`. The frames of one file, asked for in turn, cost one reading of it."""
    file, frame = split_reference(reference)
    if frame is None:
        return file_hash(Path(file))
    status = Path(file).stat()
    with _HASHING:  # or each thread would read it
        return frame_hash(_remembered_hash(file, status.st_size, status.st_ctime_ns), frame)


@lru_cache(1024)
def _remembered_hash(file: str, *stamp: int) -> str:
    return file_hash(Path(file))
