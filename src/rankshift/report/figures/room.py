"""The room that a chart lays itself out for: a page, or a phone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Room:
    """Widths are in points."""

    width: float  # panels wrap at it
    label_width: float  # longer labels are shortened
    square_panels: int  # side by side


PAGE = Room(660, 170, 3)
PHONE = Room(290, 110, 1)

_current = ContextVar("room", default=PAGE)


def room() -> Room:
    return _current.get()


@contextmanager
def on_a_phone() -> Iterator[None]:
    """Charts that are drawn in this block are narrow, and stack their panels."""
    token = _current.set(PHONE)
    try:
        yield
    finally:
        _current.reset(token)
