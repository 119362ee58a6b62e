"""Charts of a value per period."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from rankshift.report.figures.drawing import Box, Dot, Drawing, Label, Line, Shape
from rankshift.report.figures.layout import (
    heading,
    heading_height,
    legend,
    linear_scale,
    widest,
    y_axis,
)
from rankshift.report.figures.room import PHONE, room
from rankshift.report.figures.style import GRID, INK, MUTED, ORANGE, SMALL, tint

GAP = 56  # between two panels
CHANGED = Box(0, 0, 0, 0, tint(ORANGE))
NOT_JUDGED = Box(0, 0, 0, 0, GRID)
LEVEL = Line([], ORANGE, 1.2, dashed=True)


@dataclass(frozen=True)
class Course:
    """`rows` has one per period: value, low, high, and the flags changed and thin."""

    rows: pd.DataFrame
    level: float = math.nan  # such as a limit
    floor: float = math.nan  # a value that the axis must reach


def over_time(
    panels: Mapping[str, Course], periods: Sequence[str], level: str, height: float = 95
) -> Drawing:
    """`level` names the dashed line. A period without a value is a gap."""
    per_row = 1 if room() is PHONE or len(panels) == 1 else 2
    width = (room().width - 60 + GAP) / per_row - GAP
    drawing, top = Drawing(), 0.0
    for index, (title, course) in enumerate(panels.items()):
        if index % per_row == 0:
            top = drawing.bottom + 10 + heading_height(panels, width)
        left = index % per_row * (width + GAP)
        heading(drawing, title, left, top - 3, width)
        _panel(drawing, course, periods, Box(left, top, width, height, ""))
    rows = pd.concat(course.rows for course in panels.values())
    entries: list[tuple[str, Shape, bool]] = [
        (level, LEVEL, any(math.isfinite(course.level) for course in panels.values())),
        ("95% CI", Line([], tint(INK), 4), rows["low"].notna().any()),
        ("Changed", CHANGED, rows["changed"].any()),
        ("Too few to judge", NOT_JUDGED, rows["thin"].any()),
    ]
    legend(drawing, [(name, shape) for name, shape, is_drawn in entries if is_drawn])
    return drawing


def _panel(drawing: Drawing, course: Course, periods: Sequence[str], box: Box) -> None:
    rows, step, bottom = course.rows, box.width / len(periods), box.y + box.height
    numbers = [*rows[["value", "low", "high"]].to_numpy(float).ravel(), course.level, course.floor]
    y, xs = linear_scale(numbers, bottom, box.y), box.x + step * (np.arange(len(periods)) + 0.5)
    for flag, sample in (("changed", CHANGED), ("thin", NOT_JUDGED)):
        for first, size in _runs(rows[flag]):
            drawing.add(Box(box.x + step * first, box.y, step * size, box.height, sample.colour))
    y_axis(drawing, y, box.x, box.x + box.width, "")
    every = math.ceil((widest(periods, SMALL) + 10) / step)
    for x, name in list(zip(xs, periods, strict=True))[::every]:
        tick = Line([(x, bottom), (x, bottom + 3)], MUTED, 0.6)
        drawing.add(tick, Label(x, bottom + 10, name, "middle", SMALL, MUTED))
    for x, low, high in zip(xs, rows["low"], rows["high"], strict=True):
        if math.isfinite(low + high):
            drawing.add(Line([(x, y(low)), (x, y(high))], tint(INK), min(4, step / 2)))
    if math.isfinite(course.level):
        ends = [(x, y(course.level)) for x in (box.x, box.x + box.width)]
        drawing.add(Line(ends, LEVEL.colour, LEVEL.width, dashed=True))
    points = list(zip(xs, map(y, rows["value"]), strict=True))
    for first, size in _runs(rows["value"].notna()):
        drawing.add(Line(points[first : first + size], INK, 1.2))
    for point, name, value in zip(points, periods, rows["value"], strict=True):
        if math.isfinite(value):
            drawing.add(Dot(*point, min(2.2, step / 3), tip=f"{name}: {value:.3g}"))


def _runs(flags: pd.Series) -> list[tuple[int, int]]:
    """The start and length of each run of true flags."""
    runs = (list(run) for flag, run in groupby(enumerate(flags), lambda pair: pair[1]) if flag)
    return [(run[0][0], len(run)) for run in runs]
