"""Charts with two numeric axes: reliability diagrams, curves and bubbles."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Dot, Drawing, Label, Line, Point, Shape, extent
from rankshift.report.figures.layout import (
    Scale,
    heading,
    heading_height,
    legend,
    linear_scale,
    separate,
    shorten,
    x_axis,
    y_axis,
)
from rankshift.report.figures.room import PHONE, room
from rankshift.report.figures.style import FAINT, INK, MUTED, PALETTE, SMALL, tint

PANEL = (160, 130)

T = TypeVar("T")
CURVE_PANEL = (180, 170)


def _titled_panels(
    drawing: Drawing, panels: Mapping[str, T], size: tuple[int, int] = PANEL
) -> Iterator[tuple[T, float, float]]:
    """Lays out titled panels in rows. Yields each, with its left and top."""
    top, per_row = 0.0, room().square_panels
    for index, (title, panel) in enumerate(panels.items()):
        if index % per_row == 0:
            top = drawing.bottom + 14 + heading_height(panels, size[0])
        left = index % per_row * (size[0] + 62)
        heading(drawing, title, left, top - 3, size[0])
        yield panel, left, top


def reliability(panels: Mapping[str, pd.DataFrame]) -> Drawing:
    """Accuracy against confidence. A point's area shows its share of the column `items`."""
    drawing, (width, height) = Drawing(), PANEL
    for panel, left, top in _titled_panels(drawing, panels):
        x, y = linear_scale([0, 1], left, left + width), linear_scale([0, 1], top + height, top)
        x_axis(drawing, x, top, top + height, "Confidence")
        y_axis(drawing, y, left, left + width, "Accuracy")
        drawing.add(Line([(x(0), y(0)), (x(1), y(1))], MUTED, dashed=True))
        points = list(zip(map(x, panel["confidence"]), map(y, panel["accuracy"]), strict=True))
        items = panel["items"].to_numpy(float)
        radii = (1.2 + 3.3 * np.sqrt(items / items.sum())).tolist()
        drawing.add(Line(points, INK))
        drawing.add(*(Dot(a, b, r, INK) for (a, b), r in zip(points, radii, strict=True)))
    return drawing


def curves(
    panels: Mapping[str, pd.DataFrame], x_title: str, y_title: str, names: tuple[str, str, str]
) -> Drawing:
    """One curve per panel, over x = 1, 2, 4, ... The columns are x, value, low, high and baseline.

    `names` are those of the curve, of its range and of the baseline.
    """
    drawing, (width, height) = Drawing(), PANEL
    for panel, left, top in _titled_panels(drawing, panels):
        steps = np.log2(panel["x"].to_numpy(float))
        ticks = [(step, f"{2**step:,.0f}") for step in steps]
        x = Scale(((steps[0] - 0.3, ""), *ticks, (steps[-1] + 0.3, "")), left, left + width)
        numbers = panel[["value", "low", "high", "baseline"]].to_numpy(float)
        y = linear_scale([0, *numbers.ravel()], top + height, top)
        x_axis(drawing, x, top, top + height, x_title)
        y_axis(drawing, y, left, left + width, y_title)
        value, low, high, baseline = (
            [(x(step), y(number)) for step, number in zip(steps, column, strict=True)]
            for column in numbers.T
        )
        ranges = [ends for ends in zip(low, high, strict=True) if np.isfinite(ends).all()]
        drawing.add(*(Line(ends, tint(INK), 5) for ends in ranges))
        flat = baseline if len(steps) > 1 else [(left + e, baseline[0][1]) for e in (0, width)]
        drawing.add(Line([p for p in flat if math.isfinite(p[1])], MUTED, 1, dashed=True))
        known = [point for point in value if math.isfinite(point[1])]
        drawing.add(Line(known, INK, 1.6), *(Dot(*point, colour=INK) for point in known))
    samples = Line([], INK, 1.6), Line([], tint(INK), 5), Line([], MUTED, 1, dashed=True)
    legend(drawing, list(zip(names, samples, strict=True)))
    return drawing


def bubbles(points: pd.DataFrame, title: str, x_title: str, y_title: str) -> Drawing:
    """Named points, from the columns x, y and best. x is logarithmic, and sets a point's size."""
    drawing = Drawing()
    width, height = (340, 220) if len(points) <= 8 else (480, 330)
    if room() is PHONE:
        width = 200
    logs = np.log10(points["x"].to_numpy(float))
    x = _log_scale(logs, width)
    y = linear_scale(points["y"], height, 0)
    heading(drawing, title, -14, -22, width)
    x_axis(drawing, x, -14, height + 14, x_title)
    y_axis(drawing, y, -14, width + 14, y_title)
    radii = 2.5 + 6.5 * np.sqrt(points["x"] / points["x"].max())
    rows = zip(points.index, logs, points["y"], points["best"], radii, strict=True)
    dots = [
        Dot(x(log), y(value), radius, INK if best else MUTED, not best, str(index), str(name))
        for index, (name, log, value, best, radius) in enumerate(rows)
    ]
    labels = _place_labels(dots, shorten(points.index), width + 14, height + 14)
    for dot, label in zip(dots, labels, strict=True):
        left, top, right, bottom = extent([label])
        end = (min(max(dot.x, left - 1), right + 1), min(max(dot.y, top), bottom))
        if math.dist(end, (dot.x, dot.y)) > dot.radius + 1.7:
            drawing.add(Line([(dot.x, dot.y), end], MUTED, 0.5, key=dot.key))
    drawing.add(*sorted(dots, key=lambda dot: -dot.radius), *labels)
    return drawing


def _log_scale(logs: np.ndarray, width: float) -> Scale:
    steps = [m * 10.0**power for power in range(14) for m in (1, 3)]
    first = max([0, *(i for i, step in enumerate(steps) if math.log10(step) <= logs.min())])
    last = min(i for i, step in enumerate(steps) if math.log10(step) >= logs.max() and i > first)
    units = ((1e9, " B"), (1e6, " M"), (1e3, " k"), (1, ""))
    ticks = (
        (math.log10(step), next(f"{step / unit:g}{name}" for unit, name in units if step >= unit))
        for step in steps[first : last + 1]
    )
    return Scale(tuple(ticks), 0, width)


def _place_labels(dots: list[Dot], names: list[str], right: float, bottom: float) -> list[Label]:
    """Puts each name at the nearest free spot, or else in a column beside the chart."""
    taken = [extent([dot]) for dot in dots]
    labels: list[Label] = []
    crowded = []
    for dot, name in zip(dots, names, strict=True):
        label = Label(right + 12, dot.y, name, size=SMALL, bold=not dot.hollow, key=dot.key)
        for spot in _label_positions(dot, label):
            x0, y0, x1, y1 = box = extent([spot])
            inside = x0 >= -14 and x1 <= right + 6 and y0 >= -20 and y1 <= bottom
            if inside and not any(_overlap(box, other) for other in taken):
                label = spot
                taken.append(box)
                break
        else:
            crowded.append(len(labels))
        labels.append(label)
    if crowded:
        for index, y in zip(crowded, separate([labels[i].y for i in crowded], 9), strict=True):
            labels[index] = replace(labels[index], y=y)
    return labels


def _overlap(a: Sequence[float], b: Sequence[float]) -> bool:
    """Whether two boxes (left, top, right, bottom) overlap or nearly touch."""
    return a[0] - 2 < b[2] and b[0] < a[2] + 2 and a[1] - 0.5 < b[3] and b[1] < a[3] + 0.5


def _label_positions(dot: Dot, label: Label) -> Iterator[Label]:
    for distance in (2.5, 10, 19, 30, 44):
        offset = dot.radius + distance
        for degrees in (0, 180, 90, 270, 35, 325, 145, 215, 65, 295, 115, 245):
            cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            x, y = dot.x + offset * cos, dot.y - (offset + 3) * sin
            if degrees in (90, 270):
                yield replace(label, x=x, y=y, anchor="middle")
            else:
                yield replace(label, x=x, y=y, anchor="start" if cos > 0 else "end")


@dataclass(frozen=True)
class CurvePanel:
    """`curves` and `marks` have the columns model, x and y."""

    curves: pd.DataFrame
    references: Mapping[str, Sequence[Point]]  # by their name in the legend
    marks: pd.DataFrame | None = None
    x_range: tuple[float, float] = (0, 1)
    y_range: tuple[float, float] = (0, 1)
    log_x: bool = False  # then `x_range` is of the values above 0, and 0 lies at the left end
    readers: pd.DataFrame | None = None  # people's points, with the columns reader, x and y


def model_curves(
    panels: Mapping[str, CurvePanel], models: Sequence[str], titles: tuple[str, str], mark: str = ""
) -> Drawing:
    """The first few `models` get a colour. `titles` are the axes', and `mark` names the marks."""
    drawing, (width, height) = Drawing(), CURVE_PANEL
    tables = [table for p in panels.values() for table in (p.curves, p.marks) if table is not None]
    drawn = {model for table in tables for model in table["model"].unique()}
    colours = {model: hue for model, hue in zip(models, PALETTE, strict=False) if model in drawn}
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel.references))
    people = (panel.readers["reader"] for panel in panels.values() if panel.readers is not None)
    readers = list(dict.fromkeys(name for column in people for name in column))
    references = {name: Line([], INK, 0.8, dashed=index == 0) for index, name in enumerate(names)}
    for panel, left, top in _titled_panels(drawing, panels, CURVE_PANEL):
        x = (_decades if panel.log_x else linear_scale)(panel.x_range, left, left + width)
        y = linear_scale(panel.y_range, top + height, top)
        x_axis(drawing, x, top, top + height, titles[0])
        y_axis(drawing, y, left, left + width, titles[1])
        for name, points in panel.references.items():
            style = references[name]
            drawing.add(Line(_placed(points, x, y), style.colour, style.width, style.dashed))
        dots = []
        for index, model in reversed(list(enumerate(models))):
            colour, key = colours.get(model, FAINT), str(index)
            if len(line := _placed(_points(panel.curves, model), x, y)) > 1:
                drawing.add(Line(line, colour, 1.4 if model in colours else 0.7, False, key, model))
            for point in _placed(_points(panel.marks, model), x, y):
                dots.append(
                    Dot(*point, 2.8 if model in colours else 1.8, colour, False, key, model)
                )
        drawing.add(*dots)
        for row in () if panel.readers is None else panel.readers.itertuples():
            drawing.add(*_reader(x(row.x), y(row.y), row.reader, readers.index(row.reader) + 1))
    entries: list[tuple[str, Shape]] = [(name, Line([], c, 1.4)) for name, c in colours.items()]
    if len(drawn) > len(colours):
        entries.append(("Other models", Line([], FAINT, 0.7)))
    entries += references.items()
    entries += [(f"{n}: {name}", Dot(0, 0, 3.6, INK, True)) for n, name in enumerate(readers, 1)]
    legend(drawing, [*entries, (mark, Dot(0, 0, 2.8))] if mark else entries)
    return drawing


class _Decades(Scale):
    def __call__(self, value: float) -> float:
        zero, lowest, highest = (self.ticks[index][0] for index in (0, 1, -1))
        steps = 1 + math.log10(value / lowest) if value > zero else 0
        return self.start + steps / (1 + math.log10(highest / lowest)) * (self.end - self.start)


def _decades(values: tuple[float, float], start: float, end: float) -> Scale:
    low, high = np.log10(values) if values[0] > 0 else (0, 0)
    powers = range(math.floor(low), max(math.ceil(high), math.floor(low) + 1) + 1)
    return _Decades(
        ((0, "0"), *((10.0**p, f"{10.0**p:,.{max(-p, 0)}f}") for p in powers)), start, end
    )


def _reader(x: float, y: float, name: str, number: int) -> tuple[Dot, Label]:
    """A ring with the number that the legend explains."""
    label = Label(x, y, str(number), "middle", SMALL - 0.5, bold=True, tip=name)
    return Dot(x, y, 4.6, INK, hollow=True, tip=name), label


def _points(table: pd.DataFrame | None, model: str) -> list[Point]:
    if table is None:
        return []
    x, y = (table[axis].to_numpy(float) for axis in "xy")
    kept = (table["model"].to_numpy() == model) & ~np.isnan(x + y)
    return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))


def _placed(points: Sequence[Point], x: Scale, y: Scale) -> list[Point]:
    """A line ends where it first leaves the panel through its bottom."""
    floor, kept = y.ticks[0][0], []
    for index, (a, b) in enumerate(points):
        if b < floor:
            if index:
                last_a, last_b = points[index - 1]
                kept.append((last_a + (a - last_a) * (last_b - floor) / (last_b - b), floor))
            break
        kept.append((a, b))
    return [(x(a), y(b)) for a, b in kept]
