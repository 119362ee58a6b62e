"""Videos along a time axis, with a row for the truth and one for each model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.report.figures.drawing import Box, Dot, Drawing, Label, Shape
from rankshift.report.figures.layout import (
    Scale,
    heading,
    heading_height,
    legend,
    linear_scale,
    row_labels,
    shorten,
    widest,
)
from rankshift.report.figures.room import room
from rankshift.report.figures.style import MUTED, SMALL, STRIPE, text_width

STEP = 11.0  # a row's height
NARROWEST = 1.6  # of a mark, and of the space between two


@dataclass(frozen=True)
class Style:
    """A mark fills its row from `top` to `bottom`, which are shares of the row. Or it is a ring."""

    colour: str
    top: float = 0.1
    bottom: float = 0.9
    is_ring: bool = False


@dataclass(frozen=True)
class Video:
    start: int
    end: int
    # By row, then by style: the stretches' first and last frames, in order. Shape (stretches, 2).
    rows: Sequence[tuple[str, Mapping[str, np.ndarray]]]


def timelines(videos: Mapping[str, Video], styles: Mapping[str, Style]) -> Drawing:
    """`videos` is by title, and `styles` by their name in the legend."""
    drawing, used = Drawing(), set[str]()
    labels = [label for video in videos.values() for label, _ in video.rows]
    width = max(room().width - widest(shorten(labels)) - 40, 0.5 * room().width)
    bottom = 0.0
    for title, video in videos.items():
        top = bottom + 8 + heading_height([title], width)
        heading(drawing, title, 0, top, width)
        row_labels(drawing, [label for label, _ in video.rows], top, STEP)
        x = Scale(((video.start, ""), (video.end + 1, "")), 0, width)
        for index, (_, stretches) in enumerate(video.rows):
            drawing.add(Box(0, top + index * STEP + 0.5, width, STEP - 1, STRIPE))
            for name in (name for name in styles if name in stretches):
                drawing.add(*_marks(stretches[name], x, top + index * STEP, styles[name], name))
            used |= stretches.keys()
        bottom = top + len(video.rows) * STEP + 12
        drawing.add(*_ticks(video, x, bottom - 6))
    drawing.add(Label(width / 2, bottom + 6, "Frame", "middle"))
    legend(drawing, [(name, _sample(style)) for name, style in styles.items() if name in used])
    return drawing


def _sample(style: Style) -> Shape:
    return Dot(0, 0, 2.2, style.colour, True) if style.is_ring else Box(0, 0, 0, 0, style.colour)


def _ticks(video: Video, x: Scale, y: float) -> Iterator[Label]:
    next_free = -np.inf
    for value, text in linear_scale([video.start, video.end], 0, x.end / 2.5, 5).ticks:
        half = text_width(text, SMALL) / 2
        if video.start <= value <= video.end and x(value) - half >= next_free:
            yield Label(x(value), y, text, "middle", SMALL, MUTED)
            next_free = x(value) + half + 5


def _marks(frames: np.ndarray, x: Scale, top: float, style: Style, name: str) -> Iterator[Shape]:
    """Stretches that would touch on the page are drawn as one."""
    first, last = frames[:, 0], np.maximum.accumulate(frames[:, 1])
    left, right, own_end = (x(0) + at * (x(1) - x(0)) for at in (first, last + 1, frames[:, 1] + 1))
    right = np.maximum(right, left + NARROWEST)
    if style.is_ring:
        middles = np.unique(np.round((left + own_end) / 6) * 3)
        yield from (Dot(at, top + STEP / 2, 2.2, style.colour, True) for at in middles.tolist())
        return
    begins = np.flatnonzero(np.append(True, left[1:] - right[:-1] > NARROWEST / 2))
    y, height = top + style.top * STEP, (style.bottom - style.top) * STEP
    for a, b in zip(begins.tolist(), [*(begins[1:] - 1).tolist(), -1], strict=True):
        yield Box(float(left[a]), y, float(right[b] - left[a]), height, style.colour)
