"""A drawing as PDF, with real text in an embedded TrueType font, and as a PNG of that page."""

import math
import threading
from contextlib import closing
from functools import cache
from io import BytesIO
from pathlib import Path

from pypdfium2 import PdfDocument
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from rankshift.files import atomic
from rankshift.report.figures.drawing import ANCHORS, Box, Dot, Drawing, Label, Line, Shape
from rankshift.report.figures.style import WHITE, font_file
from rankshift.report.figures.svg import BASELINE

DPI = 200
MAX_PIXELS = 16e6
ROUND_JOINS = 1
_PDFIUM = threading.Lock()  # it crashes if two threads call it


def save(drawing: Drawing, pdf: Path, png: Path) -> None:
    """Writes the same bytes for the same drawing."""
    content = to_pdf(drawing)
    with atomic(pdf) as partial:
        partial.write_bytes(content)
    with _PDFIUM, closing(PdfDocument(content)) as document, atomic(png) as partial:
        page = document[0]
        dpi = min(DPI, 72 * math.sqrt(MAX_PIXELS / math.prod(page.get_size())))
        page.render(scale=dpi / 72).to_pil().save(partial, "PNG", dpi=(dpi, dpi), compress_level=3)


def to_pdf(drawing: Drawing) -> bytes:
    left, top, width, height = drawing.bounds()
    # The default font would be listed without being embedded, which journals' checks refuse.
    canvas = Canvas(BytesIO(), (width, height), invariant=True, initialFontName=_font(False))
    canvas.setCreator("rankshift")
    for describe in (canvas.setAuthor, canvas.setSubject, canvas.setTitle):
        describe("")
    canvas.transform(1, 0, 0, -1, -left, top + height)  # a drawing's y grows downwards
    canvas.setLineJoin(ROUND_JOINS)
    for shape in [Box(left, top, width, height, WHITE), *drawing.shapes]:
        _draw(shape, canvas)
    return canvas.getpdfdata()


def _draw(shape: Shape, canvas: Canvas) -> None:
    canvas.saveState()
    match shape:
        case Label():
            text, font = " ".join(shape.text.split()), _font(shape.bold)
            canvas.setFillColor(shape.colour)
            canvas.setFont(font, shape.size)
            canvas.transform(1, 0, 0, -1, shape.x, shape.y)
            canvas.rotate(shape.angle)
            start = -canvas.stringWidth(text) * ANCHORS[shape.anchor]
            canvas.drawString(start, -BASELINE * shape.size, text)
        case Line() if shape.points:
            path = canvas.beginPath()
            path.moveTo(*shape.points[0])
            for point in shape.points[1:]:
                path.lineTo(*point)
            canvas.setStrokeColor(shape.colour)
            canvas.setLineWidth(shape.width)
            canvas.setDash([3, 2] if shape.dashed else [])
            canvas.drawPath(path)
        case Box():
            canvas.setFillColor(shape.colour)
            canvas.rect(shape.x, shape.y, shape.width, shape.height, stroke=False, fill=True)
        case Dot():
            canvas.setFillColor(WHITE if shape.hollow else shape.colour)
            canvas.setStrokeColor(shape.colour)
            canvas.circle(shape.x, shape.y, shape.radius, stroke=shape.hollow, fill=True)
    canvas.restoreState()


@cache
def _font(bold: bool) -> str:
    """The name under which ReportLab knows it, in a list that the whole process shares."""
    name = f"rankshift-{font_file(bold).stem}"
    registerFont(TTFont(name, font_file(bold)))
    return name
