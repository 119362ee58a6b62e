"""A drawing as PDF and PNG, through Matplotlib."""

import math
import warnings
from itertools import groupby
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection, PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D, Transform

from rankshift.files import atomic
from rankshift.report.drawing import Box, Drawing, Line, Text
from rankshift.report.style import WHITE, font_file
from rankshift.report.svg import BASELINE

DPI = 200
MOST_PIXELS = 16e6
# TrueType, since many journals refuse Type 3 fonts.
SETTINGS = {"pdf.fonttype": 42}


def save(drawing: Drawing, *paths: Path) -> None:
    """Writes the same bytes for the same drawing, whatever the user's matplotlibrc holds."""
    left, top, width, height = drawing.bounds()
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(width / 72, height / 72))
        to_inches = Affine2D().translate(-left, -top - height).scale(1 / 72, -1 / 72)
        for order, (_, run) in enumerate(groupby(drawing.shapes, type)):
            artist = _artist(list(run))
            artist.set(transform=to_inches + figure.dpi_scale_trans, zorder=order)
            figure.add_artist(artist)
        dpi = min(DPI, 72 * math.sqrt(MOST_PIXELS / width / height))
        for path in paths:
            undated = {"CreationDate": None} if path.suffix == ".pdf" else {}
            with atomic(path) as partial:
                figure.savefig(partial, dpi=dpi, metadata=undated)


def _artist(shapes: list[Any]) -> Artist:
    """One artist for a run of shapes of one kind."""
    colours = [shape.colour for shape in shapes]
    if isinstance(shapes[0], Text):
        return _Labels(shapes)
    if isinstance(shapes[0], Line):
        return LineCollection(
            [line.points for line in shapes],
            colors=colours,
            linewidths=[line.width for line in shapes],
            linestyles=["--" if line.dashed else "-" for line in shapes],
        )
    if isinstance(shapes[0], Box):
        outlines = [
            [(left, top), (right, top), (right, bottom), (left, bottom)]
            for (left, top), (right, bottom) in (box.corners() for box in shapes)
        ]
        return PolyCollection(outlines, facecolors=colours, linewidths=0)
    return PatchCollection(
        [Circle((dot.x, dot.y), dot.radius) for dot in shapes],
        facecolors=[WHITE if dot.hollow else dot.colour for dot in shapes],
        edgecolors=colours,
        linewidths=[float(dot.hollow) for dot in shapes],
    )


class _Labels(Artist):
    """Text that is already laid out, and is never read as mathematics."""

    def __init__(self, labels: list[Text]) -> None:
        super().__init__()
        self.labels = labels

    def draw(self, renderer: RendererBase) -> None:
        transform: Transform = self.get_transform()
        context = renderer.new_gc()
        for label in self.labels:
            top_left, _, _, bottom_left = label.corners()
            down = 0.5 + BASELINE / 1.1
            start = [a + down * (b - a) for a, b in zip(top_left, bottom_left, strict=True)]
            x, y = transform.transform(start)
            if renderer.flipy():
                y = renderer.get_canvas_width_height()[1] - y
            font = FontProperties(fname=font_file(label.bold), size=label.size)
            context.set_foreground(label.colour)
            if text := " ".join(label.text.split()):
                renderer.draw_text(context, x, y, text, font, label.angle)
        context.restore()
