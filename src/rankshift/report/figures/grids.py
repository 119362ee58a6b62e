"""Heat maps, and grids of names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Box, Drawing, Text
from rankshift.report.figures.parts import (
    ROW,
    SHEET,
    heading,
    heading_height,
    legend,
    row_labels,
    shorten,
    widest,
    wrap,
)
from rankshift.report.figures.style import MUTED, PALETTE, SMALL, STRIPE, WHITE, ink_on, shade, tint


@dataclass(frozen=True)
class Colours:
    title: str
    low: float = 0
    high: float = 1
    ramp: str = "Blues"

    def __call__(self, value: float) -> str:
        return shade((value - self.low) / (self.high - self.low), self.ramp)


@dataclass(frozen=True)
class Grid:
    """A colour and a text for each cell. A cell without a colour shows the background."""

    rows: Sequence[str]
    columns: Sequence[str]
    colours: Sequence[Sequence[str]]
    texts: Sequence[Sequence[str]]


def heat_map(
    panels: Mapping[str, pd.DataFrame],
    colours: Colours,
    text: Callable[[float], str] | Mapping[str, pd.DataFrame] = "{:z.2f}".format,
    *,
    across: str = "",
    cell: tuple[float, float] = (28, 16),
) -> Drawing:
    """`text` formats a value, or holds each panel's texts. NaN stays grey."""
    grids = {}
    for title, frame in panels.items():
        values = frame.to_numpy(float).tolist()
        texts = (
            [["" if np.isnan(value) else text(value) for value in row] for row in values]
            if callable(text)
            else text[title].to_numpy().tolist()
        )
        paint = [["" if np.isnan(value) else colours(value) for value in row] for row in values]
        grids[title] = Grid(list(frame.index), list(map(str, frame.columns)), paint, texts)
    drawing = draw_grids(grids, cell, across)
    _colour_bar(drawing, colours)
    return drawing


def name_grid(names: pd.DataFrame) -> Drawing:
    """Cells of text, tinted alike where the text is the same and among the most frequent."""
    frequent = names.stack().value_counts(sort=False).drop("", errors="ignore")
    frequent = frequent.sort_values(ascending=False, kind="stable")
    tints = dict(zip(frequent.index, map(tint, PALETTE), strict=False))
    short = dict(zip(frequent.index, shorten(frequent.index), strict=True))
    cells = names.to_numpy().tolist()
    grid = Grid(
        list(names.index),
        list(names.columns),
        [[tints.get(name, "") for name in row] for row in cells],
        [[short.get(name, "") for name in row] for row in cells],
    )
    return draw_grids({"": grid}, (100, 18))


def category_map(cells: pd.DataFrame, styles: Mapping[str, tuple[str, str]], title: str) -> Drawing:
    """`styles` gives each category's colour and mark."""
    values = cells.to_numpy().tolist()
    grid = Grid(
        list(cells.index),
        list(cells.columns),
        [[styles[value][0] for value in row] for row in values],
        [[styles[value][1] for value in row] for row in values],
    )
    drawing = draw_grids({title: grid}, (17, 11.5))
    entries = [
        (f"{name} ({mark})" if mark else name, Box(0, 0, 0, 0, colour))
        for name, (colour, mark) in styles.items()
    ]
    legend(drawing, entries, SHEET - 170)
    return drawing


def draw_grids(grids: Mapping[str, Grid], cell: tuple[float, float], across: str = "") -> Drawing:
    """Side by side while they fit, sharing rows that are the same. Cells widen to their text."""
    drawing = Drawing()
    texts = {text for grid in grids.values() for row in grid.texts for text in row}
    width, height = max(cell[0], widest(texts, SMALL) + 4), cell[1]
    spans = {title: len(grid.columns) * width for title, grid in grids.items()}
    heads = {title: _column_labels(grid.columns, width) for title, grid in grids.items()}
    corners = [point for labels in heads.values() for text in labels for point in text.corners()]
    head = -min(y for _, y in corners) + ROW * bool(across)
    left = top = 0.0
    rows, room = None, 0.0
    for title, grid in grids.items():
        reach = max(x for text in heads[title] for x, _ in text.corners())
        span = max(spans[title], reach, 110 if title or across else 0)
        margin = widest(shorten(grid.rows))
        left += (margin + 7) * (grid.rows != rows)
        if left + span > room:
            left, rows, room = 0, None, SHEET - margin
            top = drawing.bottom + 12 + head + heading_height(grids, max(min(spans.values()), 110))
        if grid.rows != rows:
            rows = grid.rows
            row_labels(drawing, rows, top, height, left)
        heading(drawing, title, left, top - head, span)
        if across:
            drawing.add(Text(left, top - head + 5, across, size=SMALL, colour=MUTED))
        for label in heads[title]:
            x, y = left + label.x, top + label.y
            drawing.add(Text(x, y, label.text, label.anchor, SMALL, angle=label.angle))
        _cells(drawing, grid, Box(left, top, width, height, STRIPE))
        left += span + 18
    return drawing


def _cells(drawing: Drawing, grid: Grid, first: Box) -> None:
    width, height = first.width, first.height
    drawing.add(Box(first.x, first.y, len(grid.columns) * width, len(grid.rows) * height, STRIPE))
    labels = []
    for row, (colours, texts) in enumerate(zip(grid.colours, grid.texts, strict=True)):
        for column, (colour, text) in enumerate(zip(colours, texts, strict=True)):
            x, y = first.x + column * width, first.y + row * height
            if colour:
                drawing.add(Box(x + 0.4, y + 0.4, width - 0.8, height - 0.8, colour))
            if text:
                ink = ink_on(colour or WHITE)
                labels.append(Text(x + width / 2, y + height / 2, text, "middle", SMALL, ink))
    drawing.add(*labels)


def _column_labels(columns: Sequence[str], width: float) -> list[Text]:
    """Above a grid whose corner is (0, 0): level if they fit in three lines, or else slanted."""
    names = shorten(columns)
    places = [(column + 0.5) * width for column in range(len(names))]
    if all(name.isdigit() for name in names) and widest(names, SMALL) > width - 2:
        names = [name if name == "1" or int(name) % 5 == 0 else "" for name in names]
        return [Text(x, -7, name, "middle", SMALL) for x, name in zip(places, names, strict=True)]
    lines = [wrap(name, width - 2, SMALL) for name in names]
    words = {word for name in names for word in name.split()}
    if widest(words, SMALL) <= width - 2 and max(map(len, lines)) <= 3:
        return [
            Text(x, -7 - 8.5 * row, line, "middle", SMALL)
            for x, label in zip(places, lines, strict=True)
            for row, line in enumerate(reversed(label or [""]))
        ]
    return [Text(x, -5, name, size=SMALL, angle=45) for x, name in zip(places, names, strict=True)]


def _colour_bar(drawing: Drawing, colours: Colours) -> None:
    y, steps, width = drawing.bottom + 12, 20, 5
    values = np.linspace(colours.low, colours.high, steps)
    drawing.add(*(Box(i * width, y, width + 0.3, 7, colours(v)) for i, v in enumerate(values)))
    drawing.add(
        Text(0, y + 14, f"{colours.low:.3g}", "start", SMALL, MUTED),
        Text(steps * width, y + 14, f"{colours.high:.3g}", "end", SMALL, MUTED),
        Text(steps * width + 8, y + 3.5, colours.title),
    )
