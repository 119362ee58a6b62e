"""Boxes and arrows: a column for each set, with what leaves it in boxes to the side."""

from collections.abc import Sequence

from rankshift.report.figures.drawing import Box, Drawing, Label, Line, Point
from rankshift.report.figures.layout import heading, heading_height, wrap
from rankshift.report.figures.room import room
from rankshift.report.figures.style import FONT_SIZE, INK, MUTED, SMALL, STRIPE, WHITE

Boxes = Sequence[tuple[bool, Sequence[str]]]  # whether it lies to the side; a title, and lines

WIDTH, GAP = 205.0, 20.0  # of a column, and between two
STEM, INDENT = 14.0, 32.0  # from a column's left, to its arrows and to its side boxes
PADDING, SPACING = 5.0, 12.0
HANGING = 6.0


def flowchart(columns: Sequence[tuple[str, Boxes]]) -> Drawing:
    fitting = max(int((room().width + GAP) // (WIDTH + GAP)), 1)
    rows = -(-len(columns) // fitting)
    per_row, drawing = -(-len(columns) // rows), Drawing()
    for start in range(0, len(columns), per_row):
        row = columns[start : start + per_row]
        top = drawing.bottom + 14 + heading_height((title for title, _ in row), WIDTH)
        for index, (title, boxes) in enumerate(row):
            heading(drawing, title, index * (WIDTH + GAP), top, WIDTH)
            _column(drawing, boxes, index * (WIDTH + GAP), top)
    # Printing makes one artist of each run of shapes.
    drawing.shapes.sort(key=lambda shape: (Box, Line, Label).index(type(shape)))
    return drawing


def _column(drawing: Drawing, boxes: Boxes, left: float, top: float) -> None:
    stem, above = left + STEM, None
    for is_aside, lines in boxes:
        indent = INDENT * is_aside
        bottom = _box(drawing, lines, (left + indent, top), WIDTH - indent, is_aside)
        if is_aside:
            _arrow(drawing, (stem, middle := (top + bottom) / 2), (left + indent, middle))
        else:
            if above is not None:
                _arrow(drawing, (stem, above), (stem, top))
            above = bottom
        top = bottom + SPACING


def _box(
    drawing: Drawing, lines: Sequence[str], corner: Point, width: float, is_aside: bool
) -> float:
    """Returns its bottom."""
    (left, top), size = corner, SMALL if is_aside else FONT_SIZE
    y = top + PADDING
    for number, text in enumerate(lines):
        is_title = not number
        for row, piece in enumerate(_rows(text, width - 2 * PADDING - HANGING, size, is_title)):
            x = left + PADDING + HANGING * bool(row)
            drawing.add(Label(x, y + 0.65 * size, piece, size=size, bold=is_title))
            y += 1.3 * size
    right, bottom = left + width, y + PADDING
    outline = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    drawing.add(
        Box(left, top, width, bottom - top, WHITE if is_aside else STRIPE),
        Line(outline, MUTED if is_aside else INK, 0.7),
    )
    return bottom


def _rows(text: str, width: float, size: float, bold: bool) -> list[str]:
    """Text that is too long for one row breaks first at any line feed."""
    if len(rows := wrap(text, width, size, bold)) == 1:
        return rows
    return [row for piece in text.split("\n") for row in wrap(piece, width, size, bold)]


def _arrow(drawing: Drawing, start: Point, end: Point) -> None:
    """Down, or to the right."""
    x, y = end
    is_down = start[0] == x
    barbs = (
        ((x - 2.5, y - 4), (x + 2.5, y - 4)) if is_down else ((x - 4, y - 2.5), (x - 4, y + 2.5))
    )
    drawing.add(Line([start, end], width=0.7), Line([barbs[0], end, barbs[1]], width=0.7))
