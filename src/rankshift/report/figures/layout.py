"""Axes, labels and legends that all charts share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeVar

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from rankshift.report.figures.drawing import Anchor, Box, Dot, Drawing, Label, Line, Shape
from rankshift.report.figures.room import PAGE, room
from rankshift.report.figures.style import (
    FONT_SIZE,
    GRID,
    HEADING,
    MUTED,
    SMALL,
    STRIPE,
    text_width,
)

T = TypeVar("T")

ROW = 13.0  # a row's height
TICK_SPACING = 25.0


@dataclass(frozen=True)
class Scale:
    """From values to positions. The first and last tick lie at `start` and `end`."""

    ticks: tuple[tuple[float, str], ...]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0][0], self.ticks[-1][0]
        return self.start + (value - low) / (high - low) * (self.end - self.start)


def linear_scale(values: ArrayLike, start: float, end: float, min_range: float = 0.01) -> Scale:
    """A scale with round ticks that enclose the values, over a range of at least `min_range`."""
    numbers = np.asarray(values, dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    low, high = (numbers.min(), numbers.max()) if numbers.size else (0.0, 1.0)
    if high - low < min_range:
        low, high = (high - min_range, high) if high > min_range else (low, low + min_range)
    bins = max(2, int(abs(end - start) / TICK_SPACING))
    return Scale(_round_ticks(float(low), float(high), bins), start, end)


@lru_cache(maxsize=256)
def _round_ticks(low: float, high: float, bins: int) -> tuple[tuple[float, str], ...]:
    ticks = list(map(float, MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(low, high)))
    digits = max(0, -int(np.floor(np.log10(ticks[1] - ticks[0]) + 1e-9)))
    return tuple((tick, f"{tick:z,.{digits}f}") for tick in ticks)


def x_axis(drawing: Drawing, scale: Scale, top: float, bottom: float, title: str) -> None:
    ticks = [(scale(value), label) for value, label in scale.ticks]
    drawing.add(*(Line([(x, top), (x, bottom)], GRID, 0.6) for x, _ in ticks))
    next_free = -np.inf
    for x, label in ticks:
        half = text_width(label, SMALL) / 2
        if label and x - half >= next_free:
            drawing.add(Label(x, bottom + 8, label, "middle", SMALL, MUTED))
            next_free = x + half + 5
    for row, line in enumerate(wrap(title, scale.end - scale.start)):
        drawing.add(Label((scale.start + scale.end) / 2, bottom + 20 + 10 * row, line, "middle"))


def y_axis(drawing: Drawing, scale: Scale, left: float, right: float, title: str) -> None:
    ticks = [(scale(value), label) for value, label in scale.ticks]
    drawing.add(*(Line([(left, y), (right, y)], GRID, 0.6) for y, _ in ticks))
    drawing.add(*(Label(left - 5, y, label, "end", SMALL, MUTED) for y, label in ticks))
    x = left - 14 - widest((label for _, label in ticks), SMALL)
    drawing.add(Label(x, (scale.start + scale.end) / 2, title, "middle", angle=90))


def widest(labels: Iterable[str], size: float = FONT_SIZE, bold: bool = False) -> float:
    return max((text_width(label, size, bold) for label in labels), default=0)


def shorten(labels: Iterable[object], width: float | None = None) -> list[str]:
    """Cuts the middle out of long labels, unless that would make two of them alike."""
    originals = [" ".join(str(label).split()) for label in labels]
    shortened = [_elide(label, width or room().label_width) for label in originals]
    uses = Counter(shortened)
    return [s if uses[s] == 1 else full for s, full in zip(shortened, originals, strict=True)]


@cache
def _elide(label: str, width: float) -> str:
    short, keep = label, min(len(label) // 2, 40)
    while text_width(short) > width:
        keep -= 1
        short = f"{label[:keep]}…{label[-keep:]}"
    return short


def wrap(text: str, width: float, size: float = FONT_SIZE, bold: bool = False) -> list[str]:
    """Lines no wider than `width`, broken between words where possible."""
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
            continue
        lines.append("")
        for character in word:
            if lines[-1] and text_width(lines[-1] + character, size, bold) > width:
                lines.append("")
            lines[-1] += character
    return lines


def heading(
    drawing: Drawing, text: str, x: float, bottom: float, width: float, anchor: Anchor = "start"
) -> None:
    for row, line in enumerate(reversed(wrap(text, width, HEADING, True))):
        drawing.add(Label(x, bottom - 9 - 11 * row, line, anchor, HEADING, bold=True))


def heading_height(texts: Iterable[str], width: float) -> float:
    return 6 + 11 * max(len(wrap(text, width, HEADING, True)) for text in texts)


def row_labels(
    drawing: Drawing, labels: Sequence[str], top: float, step: float = ROW, left: float = 0
) -> None:
    """Labels that end just before `left`."""
    for row, (short, full) in enumerate(zip(shorten(labels), labels, strict=True)):
        tip = "" if short == full else str(full)
        drawing.add(Label(left - 7, top + (row + 0.5) * step, short, "end", tip=tip))


def row_panels(
    drawing: Drawing, rows: Sequence[str], panels: Mapping[str, T], step: float = ROW
) -> Iterator[tuple[T, float, float, float]]:
    """Lays out titled, striped panels that share their rows. Yields each, with its left, right
    and top."""
    titles = list(panels)
    gap, available = 30, max(room().width - widest(shorten(rows)), 0.45 * room().width)
    lines = -(-len(titles) // int((available + gap) // (120 + gap)))
    per_line = -(-len(titles) // lines)
    width = min((available + gap) / per_line - gap, 320)
    top = 0.0
    for index, title in enumerate(titles):
        if index % per_line == 0:
            top = drawing.bottom + 10 + heading_height(titles[index : index + per_line], width)
            row_labels(drawing, rows, top, step)
        left = index % per_line * (width + gap)
        heading(drawing, title, left, top, width)
        for row in range(0, len(rows), 2):
            drawing.add(Box(left, top + row * step, width, step, STRIPE))
        yield panels[title], left, left + width, top


def legend(drawing: Drawing, entries: Sequence[tuple[str, Shape]]) -> None:
    """A legend below everything else. Only the type and style of each sample shape are used."""
    x, y, width = 0.0, drawing.bottom + 14, room().width - room().label_width
    labels = shorten((name for name, _ in entries), PAGE.label_width)
    for label, (_, sample) in zip(labels, entries, strict=True):
        if x and x + 18 + text_width(label) > width:
            x, y = 0, y + ROW
        match sample:
            case Dot():
                drawing.add(Dot(x + 8, y, sample.radius, sample.colour, sample.hollow))
            case Box():
                drawing.add(Box(x + 3, y - 4.5, 9, 9, sample.colour))
            case Line():
                drawing.add(Line([(x, y), (x + 12, y)], sample.colour, sample.width, sample.dashed))
        drawing.add(Label(x + 16, y, label))
        x += 30 + text_width(label)


def separate(positions: Sequence[float], gap: float) -> list[float]:
    """Moves positions as little as possible to lie `gap` apart, in the same order."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(positions, kind="stable")
    steps = gap * np.arange(len(order))
    moved = np.empty(len(order))
    moved[order] = isotonic_regression(np.asarray(positions)[order] - steps).x + steps
    return moved.tolist()
