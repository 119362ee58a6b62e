"""A drawing as SVG, whose text can still be edited and searched."""

import re
from html import escape

from rankshift.report.figures.drawing import Box, Dot, Drawing, Line, Shape, Text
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
    content = f"<title>{_text(shape.tip)}</title>" if shape.tip else ""
    match shape:
        case Text():
            tag, settings = "text", _text_settings(shape)
            content += _text(shape.text)
        case Line():
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
            tag = "polyline"
            settings = (
                f'points="{points}" fill="none" stroke="{shape.colour}" '
                f'stroke-width="{shape.width:g}"' + ' stroke-dasharray="3 2"' * shape.dashed
            )
        case Box():
            tag = "rect"
            settings = (
                f'x="{shape.x:.1f}" y="{shape.y:.1f}" width="{shape.width:.1f}" '
                f'height="{shape.height:.1f}" fill="{shape.colour}"'
            )
        case Dot():
            tag = "circle"
            paint = f'"{WHITE}" stroke="{shape.colour}"' if shape.hollow else f'"{shape.colour}"'
            settings = f'cx="{shape.x:.1f}" cy="{shape.y:.1f}" r="{shape.radius:.1f}" fill={paint}'
    if shape.key:
        settings += f' data-key="{_text(shape.key)}"'
    return f"<{tag} {settings}>{content}</{tag}>" if content else f"<{tag} {settings}/>"


def _text_settings(text: Text) -> str:
    return (
        f'x="{text.x:.1f}" y="{text.y + BASELINE * text.size:.1f}"'
        + f' text-anchor="{text.anchor}"' * (text.anchor != "start")
        + f' font-size="{text.size:g}"' * (text.size != FONT_SIZE)
        + f' fill="{text.colour}"' * (text.colour != INK)
        + ' font-weight="bold"' * text.bold
        + f' transform="rotate({-text.angle:g} {text.x:.1f} {text.y:.1f})"' * bool(text.angle)
    )


def _text(text: str) -> str:
    return escape(NOT_XML.sub(" ", text))
