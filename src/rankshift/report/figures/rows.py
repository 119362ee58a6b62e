"""Charts with one labelled row per model or class, in one panel per target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite, isnan

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Box, Dot, Drawing, Label, Line
from rankshift.report.figures.layout import ROW, legend, linear_scale, row_panels, x_axis
from rankshift.report.figures.style import FAINT, INK, MUTED, PALETTE, SMALL, text_width

Panels = Mapping[str, pd.DataFrame]


def intervals(
    rows: Sequence[str],
    panels: Panels,
    axis: str,
    *,
    kinds: Sequence[str] = (),
    second: str = "",
    from_zero: bool = False,
    reference: str = "",
    shared_axis: bool = False,
) -> Drawing:
    """Points with intervals. A panel is indexed by row, with the columns value, low and high.

    `kinds` names up to four kinds of point, the most notable first, which the column `kind`
    numbers. `second` names another interval, in the columns second_low and second_high.
    `reference` names a line, at the value in the column `reference` of each panel that has one.
    """
    drawing = Drawing()
    styles = [Dot(0, 0, 3.6, INK), Dot(0, 0, 2.3, MUTED), Dot(0, 0, 2.3, MUTED, hollow=True)]
    styles.append(Dot(0, 0, 1.7, FAINT))
    everything = [number for panel in panels.values() for number in _numbers(panel)]
    for panel, left, right, top in row_panels(drawing, rows, panels):
        names = ("value", "low", "high", "kind", "second_low", "second_high")
        absent = [np.nan] * len(panel)
        columns = np.array([panel.get(name, absent) for name in names], float)
        numbers = dict(zip(panel.index, columns.T.tolist(), strict=True))
        shown = everything if shared_axis else _numbers(panel)
        scale = linear_scale([0, *shown] if from_zero else shown, left, right)
        x_axis(drawing, scale, top, top + len(rows) * ROW, axis)
        lines, dots = [], []
        if "reference" in panel and pd.notna(level := panel["reference"].iloc[0]):
            ends = [(scale(level), y) for y in (top, top + len(rows) * ROW)]
            lines.append(Line(ends, INK, 0.8, dashed=True))
        for row, name in enumerate(rows):
            if name not in numbers:
                continue
            value, low, high, kind, *other = numbers[name]
            y = top + (row + 0.5) * ROW
            style = styles[1 if isnan(kind) else int(kind)]
            if isfinite(low + high):
                lines.append(Line([(scale(low), y), (scale(high), y)], style.colour, 1.2))
            if isfinite(sum(other)):
                lines.append(Line([(scale(end), y + 4.6) for end in other], INK, 1.6))
            if isfinite(value):
                tip = f"{value:.3f}"
                dots.append(Dot(scale(value), y, style.radius, style.colour, style.hollow, tip=tip))
        drawing.add(*lines, *dots)
    entries: list[tuple[str, Dot | Line]] = list(zip(kinds, styles, strict=False))
    if second:
        entries.append((second, Line([], INK, 1.6)))
    if reference:
        entries.append((reference, Line([], INK, 0.8, dashed=True)))
    legend(drawing, entries)
    return drawing


def _numbers(panel: pd.DataFrame) -> list[float]:
    columns = ("value", "low", "high", "second_low", "second_high", "reference")
    return [number for column in columns if column in panel for number in panel[column].tolist()]


def strips(rows: Sequence[str], panels: Panels, axis: str) -> Drawing:
    """A strip plot with a row per model. A panel has the columns model, value and series."""
    drawing = Drawing()
    series = sorted({name for panel in panels.values() for name in panel["series"]})
    styles = {
        name: Dot(0, 0, 2.1, (INK, FAINT, MUTED)[index // 2 % 3], hollow=index % 2 == 1)
        for index, name in enumerate(series)
    }
    offsets = dict(zip(series, np.linspace(-5, 5, len(series) + 2)[1:-1], strict=True))
    for panel, left, right, top in row_panels(drawing, rows, panels):
        scale = linear_scale(panel["value"], left, right)
        x_axis(drawing, scale, top, top + len(rows) * ROW, axis)
        heights = {name: top + (row + 0.5) * ROW for row, name in enumerate(rows)}
        points = zip(panel["model"], panel["value"], panel["series"], strict=True)
        known, by_row = [point for point in points if not isnan(point[1])], defaultdict(list)
        for row, value, _ in known:
            by_row[row].append(scale(value))
        for row, xs in sorted(by_row.items()):
            drawing.add(Line([(min(xs), heights[row]), (max(xs), heights[row])], MUTED, 0.6))
        for row, value, name in known:
            style, y = styles[name], heights[row] + offsets[name]
            drawing.add(Dot(scale(value), y, 2.1, style.colour, style.hollow, tip=f"{value:.3f}"))
    if len(series) > 1:
        legend(drawing, list(styles.items()))
    return drawing


def bars(rows: Sequence[str], panels: Panels) -> Drawing:
    """Labelled bars from zero. A panel is indexed by row, with the columns value and text."""
    drawing = Drawing()
    for panel, left, right, top in row_panels(drawing, rows, panels):
        available = right - left - 4 - max(text_width(text, SMALL) for text in panel["text"])
        unit = max(available, 10) / max(panel["value"].max(), 1)
        placed = [
            (top + row * ROW, panel.at[name, "value"] * unit, panel.at[name, "text"])
            for row, name in enumerate(rows)
            if name in panel.index
        ]
        drawing.add(*(Box(left, y + 2, width, ROW - 4, MUTED) for y, width, _ in placed))
        drawing.add(*(Label(left + w + 3, y + ROW / 2, text, size=SMALL) for y, w, text in placed))
    return drawing


def boxes(samples: Mapping[str, pd.Series], axis: str) -> Drawing:
    """A box plot over the points of each named sample. No sample may be empty."""
    drawing, step = Drawing(), 36
    ((_, left, right, top),) = row_panels(drawing, list(samples), {"": None}, step)
    scale = linear_scale(pd.concat(samples.values()), left, right)
    x_axis(drawing, scale, top, top + len(samples) * step, axis)
    for row, sample in enumerate(samples.values()):
        y = top + (row + 0.5) * step
        first, low, median, high, last = map(scale, np.quantile(sample, [0, 0.25, 0.5, 0.75, 1]))
        jitter = (np.arange(len(sample)) * 0.618 % 1 - 0.5) * 18
        for (name, value), offset in zip(sample.items(), jitter, strict=True):
            drawing.add(Dot(scale(value), y + offset, 1.2, PALETTE[5], tip=f"{name}: {value:.3f}"))
        outline = [(low, y - 12), (high, y - 12), (high, y + 12), (low, y + 12), (low, y - 12)]
        drawing.add(Line(outline), Line([(median, y - 12), (median, y + 12)], width=2))
        drawing.add(Line([(first, y), (low, y)]), Line([(high, y), (last, y)]))
    return drawing
