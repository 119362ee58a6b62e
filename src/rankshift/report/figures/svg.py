"""A drawing as SVG, whose text can still be edited and searched."""

import re
from functools import lru_cache
from html import escape

from rankshift.report.figures.drawing import Box, Dot, Drawing, Label, Line, Shape
from rankshift.report.figures.style import FONT_SIZE, INK, WHITE

# Text is measured in DejaVu Sans. The others are narrower, so they fit as well.
FONTS = "'DejaVu Sans',Arial,Helvetica,sans-serif"
BASELINE = 0.35  # below the middle of a line, in font sizes
NOT_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def to_svg(drawing: Drawing) -> str:
    left, top, width, height = drawing.bounds()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}pt" height="{height:.0f}pt" '
        f'viewBox="{left:.1f} {top:.1f} {width:.1f} {height:.1f}" font-family="{FONTS}" '
        f'font-size="{FONT_SIZE:g}" fill="{INK}" stroke-linejoin="round" '
        'text-rendering="geometricPrecision">'
        + "".join(map(_element, [Box(left, top, width, height, WHITE), *drawing.shapes]))
        + "</svg>\n"
    )


def _element(shape: Shape) -> str:
    content = f"<title>{_escape(shape.tip)}</title>" if shape.tip else ""
    match shape:
        case Label():
            tag, attributes = "text", _text_attributes(shape)
            content += _escape(shape.text)
        case Line():
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
            tag, attributes = "polyline", f'points="{points}" fill="none" stroke="{shape.colour}"'
            attributes += f' stroke-width="{shape.width:g}"'
            if shape.dashed:
                attributes += ' stroke-dasharray="3 2"'
        case Box():
            tag, attributes = "rect", f'x="{shape.x:.1f}" y="{shape.y:.1f}"'
            attributes += f' width="{shape.width:.1f}" height="{shape.height:.1f}"'
            attributes += f' fill="{shape.colour}"'
        case Dot():
            tag, attributes = "circle", f'cx="{shape.x:.1f}" cy="{shape.y:.1f}"'
            paint = f'"{WHITE}" stroke="{shape.colour}"' if shape.hollow else f'"{shape.colour}"'
            attributes += f' r="{shape.radius:.1f}" fill={paint}'
    if shape.key:
        attributes += f' data-key="{_escape(shape.key)}"'
    return f"<{tag} {attributes}>{content}</{tag}>" if content else f"<{tag} {attributes}/>"


def _text_attributes(text: Label) -> str:
    """Defaults are left out, to keep the page small."""
    attributes = f'x="{text.x:.1f}" y="{text.y + BASELINE * text.size:.1f}"'
    if text.anchor != "start":
        attributes += f' text-anchor="{text.anchor}"'
    if text.size != FONT_SIZE:
        attributes += f' font-size="{text.size:g}"'
    if text.colour != INK:
        attributes += f' fill="{text.colour}"'
    if text.bold:
        attributes += ' font-weight="bold"'
    if text.angle:
        attributes += f' transform="rotate({-text.angle:g} {text.x:.1f} {text.y:.1f})"'
    return attributes


@lru_cache(maxsize=4096)
def _escape(text: str) -> str:
    return escape(NOT_XML.sub(" ", text))
