"""A drawing as PDF and PNG, through Matplotlib."""

import math
import warnings
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection, PatchCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Circle
from matplotlib.path import Path as Outline
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from rankshift.files import atomic
from rankshift.report.figures.drawing import ANCHORS, Box, Drawing, Label, Line
from rankshift.report.figures.style import WHITE, font_file
from rankshift.report.figures.svg import BASELINE

DPI = 200
MAX_PIXELS = 16e6


def save(drawing: Drawing, *paths: Path) -> None:
    """Writes the same bytes for the same drawing, whatever the user's matplotlibrc holds."""
    left, top, width, height = drawing.bounds()
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing")
        figure = Figure(figsize=(width / 72, height / 72))
        to_inches = Affine2D().translate(-left, -top - height).scale(1 / 72, -1 / 72)
        for order, (_, run) in enumerate(groupby(drawing.shapes, type)):
            artist = _artist(list(run))
            artist.set(transform=to_inches + figure.dpi_scale_trans, zorder=order, snap=False)
            figure.add_artist(artist)
        dpi = min(DPI, 72 * math.sqrt(MAX_PIXELS / width / height))
        for path in paths:
            undated = {"CreationDate": None} if path.suffix == ".pdf" else {}
            with atomic(path) as partial:
                figure.savefig(partial, dpi=dpi, metadata=undated)


def _artist(shapes: list[Any]) -> Artist:
    """One artist for a run of shapes of one kind."""
    colours = [shape.colour for shape in shapes]
    if isinstance(shapes[0], Label):
        return PathCollection(list(map(_outline, shapes)), facecolors=colours, linewidths=0)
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


def _outline(label: Label) -> Outline:
    """Text as outlines, so that no font is embedded, which would take 0.3 s a file."""
    letters, width = _letters(" ".join(label.text.split()), label.bold)
    shift = -width * ANCHORS[label.anchor], -BASELINE
    transform = Affine2D().translate(*shift).rotate_deg(label.angle).scale(label.size, -label.size)
    return letters.transformed(transform.translate(label.x, label.y))


@lru_cache(maxsize=4096)
def _letters(text: str, bold: bool) -> tuple[Outline, float]:
    """At a font size of 1, with their width. Dollar signs are never read as mathematics."""
    if not text:
        return Outline(np.empty((0, 2))), 0
    font = FontProperties(fname=font_file(bold))
    points, codes = text_to_path.get_text_path(font, text, ismath=False)
    vertices = np.reshape(points, (-1, 2)) / text_to_path.FONT_SCALE
    return Outline(vertices, codes), vertices[:, 0].max(initial=0)
