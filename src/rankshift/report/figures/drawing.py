"""A figure as a list of shapes, in points from the top left.

A report holds each figure once per metric and label space, often 200 in all. Laying them out from
measured text takes milliseconds each, and leaves room for every label however many models there
are. `svg` and `printing` turn a drawing into files.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rankshift.report.figures.room import PHONE, room
from rankshift.report.figures.style import FONT_SIZE, INK, MUTED, SMALL, text_width

Point = tuple[float, float]
Extent = tuple[float, float, float, float]  # left, top, right and bottom
Anchor = Literal["start", "middle", "end"]
ANCHORS = {"start": 0, "middle": 0.5, "end": 1}
MARGIN = 6.0


@dataclass(frozen=True)
class Label:
    """One line of text, centred on `y`. `angle` rotates it anticlockwise about (x, y)."""

    x: float
    y: float
    text: str
    anchor: Anchor = "start"
    size: float = FONT_SIZE
    colour: str = INK
    bold: bool = False
    angle: float = 0
    key: str = ""  # shapes with one key are highlighted together on hover
    tip: str = ""  # the tooltip

    def corners(self) -> list[Point]:
        width = text_width(self.text, self.size, self.bold)
        left = -width * ANCHORS[self.anchor]
        half = self.size * 0.55
        if not self.angle:
            start, end = self.x + left, self.x + (left + width)
            top, bottom = self.y - half, self.y + half
            return [(start, top), (end, top), (end, bottom), (start, bottom)]
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        box = [(left, -half), (left + width, -half), (left + width, half), (left, half)]
        return [(self.x + x * cos + y * sin, self.y - x * sin + y * cos) for x, y in box]


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    colour: str = INK
    width: float = 1
    dashed: bool = False
    key: str = ""
    tip: str = ""

    def corners(self) -> list[Point]:
        return list(self.points)


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float
    colour: str
    key: str = ""
    tip: str = ""

    def corners(self) -> list[Point]:
        return [(self.x, self.y), (self.x + self.width, self.y + self.height)]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    radius: float = 2.6
    colour: str = INK
    hollow: bool = False
    key: str = ""
    tip: str = ""

    def corners(self) -> list[Point]:
        return [(self.x + sign * self.radius, self.y + sign * self.radius) for sign in (-1, 1)]


Shape = Label | Line | Box | Dot


@dataclass
class Drawing:
    """Later shapes lie on top. The canvas grows to hold them all, so nothing is ever clipped."""

    shapes: list[Shape] = field(default_factory=list)
    # How many of the shapes have been measured, and two corners that enclose those.
    _measured: tuple[int, Sequence[Point]] = field(default=(0, ()), repr=False, compare=False)

    def add(self, *shapes: Shape) -> None:
        self.shapes.extend(shapes)

    def titled(self, title: str) -> "Drawing":
        """With a line above it, since a saved figure is shared without its caption."""
        left, top, _, _ = self._extent()
        lines = textwrap.wrap(title, 60) if room() is PHONE else [title]
        heights = (top - 11 * row for row in range(len(lines), 0, -1))
        labels = (
            Label(left, y, text, colour=MUTED) for y, text in zip(heights, lines, strict=True)
        )
        return Drawing([*self.shapes, *labels], self._measured)

    def stamped(self, stamp: str) -> "Drawing":
        """With a mark in its bottom right corner."""
        left, top, width, height = self.bounds()
        mark = Label(left + width, top + height, stamp, "end", SMALL, INK, bold=True)
        return Drawing([*self.shapes, mark], self._measured)

    def bounds(self) -> tuple[float, float, float, float]:
        """Left, top, width and height, margin included."""
        left, top, right, bottom = self._extent()
        return left - MARGIN, top - MARGIN, right - left + 2 * MARGIN, bottom - top + 2 * MARGIN

    @property
    def bottom(self) -> float:
        return self._extent()[3]

    def _extent(self) -> Extent:
        count, corners = self._measured
        left, top, right, bottom = extent(self.shapes[count:], corners)
        if self.shapes:
            self._measured = len(self.shapes), ((left, top), (right, bottom))
        return left, top, right, bottom


def extent(shapes: Iterable[Shape], points: Iterable[Point] = ()) -> Extent:
    """Of the shapes, and any further points."""
    corners = [*points, *(point for shape in shapes for point in shape.corners())]
    xs, ys = zip(*corners or [(0, 0)], strict=True)
    return min(xs), min(ys), max(xs), max(ys)
