"""Heat maps, and grids of names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Box, Drawing, Label
from rankshift.report.figures.layout import (
    ROW,
    heading,
    heading_height,
    legend,
    row_labels,
    shorten,
    widest,
    wrap,
)
from rankshift.report.figures.room import room
from rankshift.report.figures.style import MUTED, SMALL, STRIPE, WHITE, ink_on, shade, tint


@dataclass(frozen=True)
class Colours:
    """A colour scale: maps values from `low` to `high` onto the Matplotlib colour map `ramp`."""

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
    x_title: str = "",
    cell: tuple[float, float] = (28, 16),
) -> Drawing:
    """One heat map per titled frame of numbers. NaN stays grey.

    `text` formats a value, or holds each panel's texts. `x_title` names the columns, and `cell`
    is a cell's least width and its height, in points.
    """
    grids = {}
    for title, frame in panels.items():
        values = frame.to_numpy(float).tolist()
        texts = (
            [["" if isnan(value) else text(value) for value in row] for row in values]
            if callable(text)
            else text[title].to_numpy().tolist()
        )
        fills = [["" if isnan(value) else colours(value) for value in row] for row in values]
        grids[title] = Grid(list(frame.index), list(map(str, frame.columns)), fills, texts)
    drawing = draw_grids(grids, cell, x_title)
    _colour_bar(drawing, colours)
    return drawing


def matrix(
    table: pd.DataFrame, rows: tuple[str, Sequence], columns: tuple[str, Sequence], value: str
) -> pd.DataFrame:
    """As `pivot` and `reindex`, but far quicker. An axis is a column and its wanted labels."""
    (down, index), (across, header) = rows, columns
    keys = zip(table[down].tolist(), table[across].tolist(), strict=True)
    known = dict(zip(keys, table[value].tolist(), strict=True))
    values = np.array([known.get((a, b), np.nan) for a in index for b in header], float)
    return pd.DataFrame(values.reshape(len(index), len(header)), list(index), list(header))


def symmetric(pairs: pd.DataFrame, a: str, b: str, value: str, names: list[str]) -> pd.DataFrame:
    """The matrix (names, names) of a table's column `value`, given each pair (a, b) once."""
    half = matrix(pairs, (a, names), (b, names), value).to_numpy()
    return pd.DataFrame(np.where(np.isnan(half), half.T, half), names, names)


def name_grid(names: pd.DataFrame, colours: Mapping[str, str]) -> Drawing:
    """Cells of text, tinted where the text has one of the `colours`."""
    texts = list(names.stack().unique())
    short = dict(zip(texts, shorten(texts), strict=True))
    grid = _grid(
        names, lambda name: tint(colours[name]) if name in colours else "", short.__getitem__
    )
    return draw_grids({"": grid}, (100, 18))


def percent(share: float) -> str:
    """A share of 100, which reads as 0 or 100 only if it is."""
    return "<1" if 0 < share < 1 else ">99" if 99 < share < 100 - 1e-9 else f"{share:.0f}"


def category_map(cells: pd.DataFrame, styles: Mapping[str, tuple[str, str]], title: str) -> Drawing:
    """A grid from a frame of category names. `styles` gives each category's colour and mark."""
    grid = _grid(cells, lambda name: styles[name][0], lambda name: styles[name][1])
    drawing = draw_grids({title: grid}, (17, 11.5))
    entries = [
        (f"{name} ({mark})" if mark else name, Box(0, 0, 0, 0, colour))
        for name, (colour, mark) in styles.items()
    ]
    legend(drawing, entries)
    return drawing


def _grid(frame: pd.DataFrame, colour: Callable[[str], str], text: Callable[[str], str]) -> Grid:
    cells = frame.to_numpy().tolist()
    colours, texts = ([list(map(style, row)) for row in cells] for style in (colour, text))
    return Grid(list(frame.index), list(frame.columns), colours, texts)


def draw_grids(grids: Mapping[str, Grid], cell: tuple[float, float], x_title: str = "") -> Drawing:
    """Grids side by side while they fit, sharing equal row labels. Cells widen to their text."""
    drawing = Drawing()
    texts = {text for grid in grids.values() for row in grid.texts for text in row}
    width, height = max(cell[0], widest(texts, SMALL) + 4), cell[1]
    spans = {title: len(grid.columns) * width for title, grid in grids.items()}
    headers = {title: _column_labels(grid.columns, width) for title, grid in grids.items()}
    corners = [point for labels in headers.values() for text in labels for point in text.corners()]
    header_height = -min(y for _, y in corners) + (ROW if x_title else 0)
    left = top = 0.0
    rows, max_width = None, 0.0
    for title, grid in grids.items():
        labels_end = max(x for text in headers[title] for x, _ in text.corners())
        span = max(spans[title], labels_end, 110 if title or x_title else 0)
        margin = widest(shorten(grid.rows))
        left += margin + 7 if grid.rows != rows else 0
        if left + span > max_width:
            left, rows, max_width = 0, None, room().width - margin
            title_height = heading_height(grids, max(min(spans.values()), 110))
            top = drawing.bottom + 12 + header_height + title_height
        if grid.rows != rows:
            rows = grid.rows
            row_labels(drawing, rows, top, height, left)
        heading(drawing, title, left, top - header_height, span)
        if x_title:
            drawing.add(Label(left, top - header_height + 5, x_title, size=SMALL, colour=MUTED))
        for label in headers[title]:
            drawing.add(replace(label, x=left + label.x, y=top + label.y))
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
                labels.append(Label(x + width / 2, y + height / 2, text, "middle", SMALL, ink))
    drawing.add(*labels)


def _column_labels(columns: Sequence[str], width: float) -> list[Label]:
    """Above a grid whose corner is (0, 0): level if they fit in three lines, or else slanted."""
    names = shorten(columns)
    xs = [(column + 0.5) * width for column in range(len(names))]
    if all(name.isdigit() for name in names) and widest(names, SMALL) > width - 2:
        names = [name if name == "1" or int(name) % 5 == 0 else "" for name in names]
        return [Label(x, -7, name, "middle", SMALL) for x, name in zip(xs, names, strict=True)]
    lines = [wrap(name, width - 2, SMALL) for name in names]
    words = {word for name in names for word in name.split()}
    if widest(words, SMALL) <= width - 2 and max(map(len, lines)) <= 3:
        return [
            Label(x, -7 - 8.5 * row, line, "middle", SMALL)
            for x, label in zip(xs, lines, strict=True)
            for row, line in enumerate(reversed(label or [""]))
        ]
    return [Label(x, -5, name, size=SMALL, angle=45) for x, name in zip(xs, names, strict=True)]


def _colour_bar(drawing: Drawing, colours: Colours) -> None:
    y, steps, width = drawing.bottom + 12, 20, 5
    values = np.linspace(colours.low, colours.high, steps)
    drawing.add(*(Box(i * width, y, width + 0.3, 7, colours(v)) for i, v in enumerate(values)))
    drawing.add(
        Label(0, y + 14, f"{colours.low:.3g}", "start", SMALL, MUTED),
        Label(steps * width, y + 14, f"{colours.high:.3g}", "end", SMALL, MUTED),
        Label(steps * width + 8, y + 3.5, colours.title),
    )
