"""One curve per model in a panel per target: ROC, precision-recall, calibration, net benefit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rankshift.report.figures.drawing import Dot, Drawing, Line, Point, Shape
from rankshift.report.figures.layout import Scale, legend, linear_scale, x_axis, y_axis
from rankshift.report.figures.style import FAINT, INK, PALETTE
from rankshift.report.figures.xy import titled_panels

SIZE = (180, 170)


@dataclass(frozen=True)
class CurvePanel:
    """`curves` and `marks` have the columns model, x and y."""

    curves: pd.DataFrame
    references: Mapping[str, Sequence[Point]]  # by their name in the legend
    marks: pd.DataFrame | None = None
    x_range: tuple[float, float] = (0, 1)
    y_range: tuple[float, float] = (0, 1)


def model_curves(
    panels: Mapping[str, CurvePanel], models: Sequence[str], titles: tuple[str, str], mark: str = ""
) -> Drawing:
    """The first few `models` get a colour. `titles` are the axes', and `mark` names the marks."""
    drawing, (width, height) = Drawing(), SIZE
    drawn = {model for panel in panels.values() for model in panel.curves["model"].unique()}
    colours = {model: hue for model, hue in zip(models, PALETTE, strict=False) if model in drawn}
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel.references))
    references = {name: Line([], INK, 0.8, dashed=index == 0) for index, name in enumerate(names)}
    for panel, left, top in titled_panels(drawing, panels, SIZE):
        x = linear_scale(panel.x_range, left, left + width)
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
    entries: list[tuple[str, Shape]] = [(name, Line([], c, 1.4)) for name, c in colours.items()]
    if len(drawn) > len(colours):
        entries.append(("Other models", Line([], FAINT, 0.7)))
    entries += references.items()
    legend(drawing, [*entries, (mark, Dot(0, 0, 2.8))] if mark else entries)
    return drawing


def _points(table: pd.DataFrame | None, model: str) -> list[Point]:
    if table is None:
        return []
    rows = table[table["model"] == model].dropna(subset=["x", "y"])
    return list(zip(rows["x"], rows["y"], strict=True))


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
