"""Charts with two numeric axes, whose lines and points are named where they lie."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Dot, Drawing, Line, Text, extent
from rankshift.report.figures.parts import (
    Scale,
    heading,
    heading_height,
    legend,
    linear_scale,
    shorten,
    spread,
    x_axis,
    y_axis,
)
from rankshift.report.figures.style import BLUE, MUTED, ORANGE, SMALL, tint

PANEL = (160, 130)


def _corners(drawing: Drawing, titles: list[str]) -> Iterator[tuple[float, float]]:
    """Heads each panel, three to a row, and yields its left and top."""
    top = 0.0
    for place, title in enumerate(titles):
        if place % 3 == 0:
            top = drawing.bottom + 14 + heading_height(titles, PANEL[0])
        left = place % 3 * (PANEL[0] + 62)
        heading(drawing, title, left, top - 3, PANEL[0])
        yield left, top


def reliability(panels: Mapping[str, pd.DataFrame]) -> Drawing:
    """Accuracy against confidence. A point's area shows its share of the column `items`."""
    drawing, (width, height) = Drawing(), PANEL
    for (left, top), panel in zip(_corners(drawing, list(panels)), panels.values(), strict=True):
        x, y = linear_scale([0, 1], left, left + width), linear_scale([0, 1], top + height, top)
        x_axis(drawing, x, top, top + height, "Confidence")
        y_axis(drawing, y, left, left + width, "Accuracy")
        drawing.add(Line([(x(0), y(0)), (x(1), y(1))], MUTED, dashed=True))
        points = list(zip(map(x, panel["confidence"]), map(y, panel["accuracy"]), strict=True))
        radii = 1.2 + 3.3 * np.sqrt(panel["items"] / panel["items"].sum())
        drawing.add(Line(points, BLUE))
        drawing.add(*(Dot(a, b, r, BLUE) for (a, b), r in zip(points, radii, strict=True)))
    return drawing


def curves(
    panels: Mapping[str, pd.DataFrame], x_title: str, y_title: str, names: tuple[str, str, str]
) -> Drawing:
    """One curve per panel, over x = 1, 2, 4, ... The columns are x, value, low, high and baseline.

    `names` are those of the curve, of its range and of the baseline.
    """
    drawing, (width, height) = Drawing(), PANEL
    for (left, top), panel in zip(_corners(drawing, list(panels)), panels.values(), strict=True):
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
        drawing.add(*(Line(ends, tint(BLUE), 5) for ends in ranges))
        flat = baseline if len(steps) > 1 else [(left + e, baseline[0][1]) for e in (0, width)]
        drawing.add(Line([p for p in flat if math.isfinite(p[1])], MUTED, 1, dashed=True))
        known = [point for point in value if math.isfinite(point[1])]
        drawing.add(Line(known, BLUE, 1.6), *(Dot(*point, colour=BLUE) for point in known))
    samples = Line([], BLUE, 1.6), Line([], tint(BLUE), 5), Line([], MUTED, 1, dashed=True)
    legend(drawing, [entry for entry in zip(names, samples, strict=True) if entry[0]], 520)
    return drawing


def bubbles(points: pd.DataFrame, title: str, x_title: str, y_title: str) -> Drawing:
    """Named points, from the columns x, y and best. x is logarithmic, and sets a point's size."""
    drawing = Drawing()
    width, height = (340, 220) if len(points) <= 8 else (480, 330)
    along = np.log10(points["x"].to_numpy(float))
    x = _logarithmic(along, width)
    y = linear_scale(points["y"], height, 0)
    heading(drawing, title, -14, -22, width)
    x_axis(drawing, x, -14, height + 14, x_title)
    y_axis(drawing, y, -14, width + 14, y_title)
    radii = 2.5 + 6.5 * np.sqrt(points["x"] / points["x"].max())
    dots = [
        Dot(x(a), y(b), radius, ORANGE if best else BLUE, not best, str(place), str(name))
        for place, (name, a, b, best, radius) in enumerate(
            zip(points.index, along, points["y"], points["best"], radii, strict=True)
        )
    ]
    labels = _place(dots, shorten(points.index), width + 14, height + 14)
    for dot, label in zip(dots, labels, strict=True):
        left, top, right, bottom = extent([label])
        end = (min(max(dot.x, left - 1), right + 1), min(max(dot.y, top), bottom))
        if math.dist(end, (dot.x, dot.y)) > dot.radius + 1.7:
            drawing.add(Line([(dot.x, dot.y), end], MUTED, 0.5, key=dot.key))
    drawing.add(*sorted(dots, key=lambda dot: -dot.radius), *labels)
    return drawing


def _logarithmic(logs: np.ndarray, width: float) -> Scale:
    steps = [m * 10.0**power for power in range(14) for m in (1, 3)]
    first = max([0, *(i for i, step in enumerate(steps) if math.log10(step) <= logs.min())])
    last = min(i for i, step in enumerate(steps) if math.log10(step) >= logs.max() and i > first)
    units = ((1e9, " B"), (1e6, " M"), (1e3, " k"), (1, ""))
    ticks = (
        (math.log10(step), next(f"{step / unit:g}{name}" for unit, name in units if step >= unit))
        for step in steps[first : last + 1]
    )
    return Scale(tuple(ticks), 0, width)


def _place(dots: list[Dot], names: list[str], right: float, bottom: float) -> list[Text]:
    """Puts each name at the nearest free spot, or else in a column beside the chart."""
    taken = [extent([dot]) for dot in dots]
    labels: list[Text] = []
    crowded = []
    for dot, name in zip(dots, names, strict=True):
        label = Text(right + 12, dot.y, name, size=SMALL, bold=not dot.hollow, key=dot.key)
        for spot in _spots(dot, label):
            a, b, c, d = box = extent([spot])
            inside = a >= -14 and c <= right + 6 and b >= -20 and d <= bottom
            if inside and not any(
                a - 2 < r and left < c + 2 and b - 0.5 < e and t < d + 0.5
                for left, t, r, e in taken
            ):
                label = spot
                taken.append(box)
                break
        else:
            crowded.append(len(labels))
        labels.append(label)
    if crowded:
        for place, y in zip(crowded, spread([labels[i].y for i in crowded], 9), strict=True):
            labels[place] = replace(labels[place], y=y)
    return labels


def _spots(dot: Dot, label: Text) -> Iterator[Text]:
    for distance in (2.5, 10, 19, 30, 44):
        reach = dot.radius + distance
        for degrees in (0, 180, 90, 270, 35, 325, 145, 215, 65, 295, 115, 245):
            cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            x, y = dot.x + reach * cos, dot.y - (reach + 3) * sin
            if degrees in (90, 270):
                yield replace(label, x=x, y=y, anchor="middle")
            else:
                yield replace(label, x=x, y=y, anchor="start" if cos > 0 else "end")
