"""What a page is made of. All text is plain text: the page escapes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from rankshift.report.figures.room import PHONE, on_a_phone

if TYPE_CHECKING:
    from PIL.Image import Image

    from rankshift.report.figures.drawing import Drawing

UNRELIABLE = "†"  # after an interval. The page explains it in the caption of every such table.


@dataclass(frozen=True)
class SortableCell:
    """A table cell that shows one thing and sorts by a number."""

    text: str
    value: float
    bold: bool = False


@dataclass(frozen=True)
class ReportTable:
    """A sortable table. With a `name` it is saved in tables/, as LaTeX, Markdown and CSV."""

    frame: pd.DataFrame
    caption: str = ""
    name: str = ""
    digits: int = 3
    limit: int = 500  # rows on the page, which says how many more there are
    # Other titles for columns, wherever people read them. The CSV file keeps the frame's.
    headers: Mapping[str, str] = field(default_factory=dict)
    is_long: bool = False  # in LaTeX, its text wraps and it may run over several pages

    @property
    def titles(self) -> list[str]:
        return [self.headers.get(column, str(column)) for column in self.frame.columns]


@dataclass(frozen=True)
class Figure:
    """With `saved`, it is also written to figures/ as SVG, PDF and PNG."""

    name: str
    drawing: Drawing
    caption: str = ""
    saved: bool = True
    narrow: Drawing | None = None  # shown on a phone instead

    @classmethod
    def drawn(cls, name: str, draw: Callable[[], Drawing], caption: str = "") -> Figure:
        """A figure that is drawn again for a phone, if its text would be too small there."""
        wide = draw()
        if (width := wide.bounds()[2]) < 1.25 * PHONE.width:
            return cls(name, wide, caption)
        with on_a_phone():
            narrow = draw()
        return cls(name, wide, caption, narrow=narrow if narrow.bounds()[2] < width else None)


@dataclass(frozen=True)
class Picture:
    """An image file or an opened image. The page holds a small copy, without its metadata."""

    source: Path | Image
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Labelled rows of pictures."""

    rows: Sequence[tuple[str, Sequence[Picture]]]
    caption: str = ""
    size: int = 128


@dataclass(frozen=True)
class Finding:
    """A paragraph that starts in bold. `rest` follows without a space."""

    bold: str
    rest: str


@dataclass(frozen=True)
class Passage:
    """A paragraph to quote, which is saved in tables/ as LaTeX and Markdown."""

    name: str
    text: str


@dataclass(frozen=True)
class Bullets:
    """A list. With `warning`, it is highlighted."""

    items: Sequence[str]
    warning: bool = False
    title: str = ""


@dataclass(frozen=True)
class Steps:
    """A numbered list of what to do: a sentence each, and a command, which may be ""."""

    items: Sequence[tuple[str, str]]
    title: str
    note: str = ""


@dataclass(frozen=True)
class Facts:
    """Keys and their values."""

    entries: Mapping[str, str]


@dataclass(frozen=True)
class Heading:
    """A heading within a section."""

    text: str


@dataclass(frozen=True)
class Folded:
    """Blocks that stay closed until their title is clicked."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class When:
    """Blocks that show only while the named switches have these values."""

    state: Mapping[str, str]
    blocks: Sequence[Block]
    suggests: Mapping[str, str] = field(default_factory=dict)  # other switches then move to these


# A string is a paragraph.
Block = (
    str
    | Finding
    | Passage
    | ReportTable
    | Figure
    | Gallery
    | Bullets
    | Steps
    | Facts
    | Heading
    | Folded
    | When
)


def with_files(block: Block, change: Callable[[Figure | ReportTable], Block]) -> Block:
    """The block with a `change` to each figure and table in it."""
    if isinstance(block, Folded):
        return replace(block, blocks=[with_files(inner, change) for inner in block.blocks])
    return change(block) if isinstance(block, Figure | ReportTable) else block


@dataclass(frozen=True)
class Section:
    """A titled part of the page, with an entry in its navigation."""

    title: str
    blocks: Sequence[Block]
    lead: bool = False  # highlighted, as the page's answer
    folded: bool = False  # closed until its title is clicked


@dataclass(frozen=True)
class Switch:
    """A drop-down menu, whose value decides which `When` blocks show."""

    name: str
    title: str
    options: Mapping[str, str]  # value to title
    default: str
    # By value: the values of other switches that go with it. Choosing it moves those that don't.
    goes_with: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
