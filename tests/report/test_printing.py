"""PDF figures hold real text, as journals ask. Poppler reads them, as a publisher's check would."""

import shutil
import subprocess

import psutil
import pytest
from PIL import Image

from rankshift.report.figures.drawing import Box, Dot, Drawing, Label, Line
from rankshift.report.figures.printing import DPI, save
from rankshift.report.figures.style import _font

TEXTS = ["Érosion ≥ 0.5 (κ)", "$x_1$ \\ <b> & 100%", "Язва"]
DRAWING = Drawing(
    [
        Box(0, 0, 40, 20, "#0072b2"),
        Line([(0, 30), (80, 30)], dashed=True),
        Dot(60, 10, hollow=True),
        Label(0, 50, TEXTS[0]),
        Label(100, 70, TEXTS[1], "end", bold=True),
        Label(130, 40, TEXTS[2], "middle", angle=90),
    ]
)


@pytest.fixture
def files(tmp_path):
    save(DRAWING, *(paths := (tmp_path / "a.pdf", tmp_path / "a.png")))
    return paths


def poppler(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"no {command[0]} on PATH")
    return subprocess.check_output(command, text=True).splitlines()


def test_the_text_can_be_copied_as_it_was_written(files):
    assert set(TEXTS) <= set(poppler("pdftotext", files[0], "-"))


def test_every_font_is_truetype_and_embedded(files):
    fonts = [line.split() for line in poppler("pdffonts", files[0])[2:]]
    assert [(kind, embedded) for _, kind, _, embedded, *_ in fonts] == [("TrueType", "yes")] * 2


def test_the_png_shows_the_drawing_upright_and_states_its_resolution(files):
    left, top, _, _ = DRAWING.bounds()
    with Image.open(files[1]) as image:
        assert image.info["dpi"] == pytest.approx((DPI, DPI), abs=0.01)
        assert image.getpixel(((20 - left) * DPI / 72, (10 - top) * DPI / 72)) == (0, 0x72, 0xB2)


def test_measuring_text_leaves_no_font_file_open_for_forked_processes_to_share():
    before = set(psutil.Process().open_files())
    font = _font.__wrapped__(bold=False)
    assert font.load_char(ord("W")).linearHoriAdvance > 0
    assert not [f for f in set(psutil.Process().open_files()) - before if f.path.endswith(".ttf")]


def test_the_same_drawing_gives_the_same_bytes(files, tmp_path):
    save(Drawing([Label(0, 0, "other letters: ßøπ")]), tmp_path / "b.pdf", tmp_path / "b.png")
    save(DRAWING, *(again := (tmp_path / "c.pdf", tmp_path / "c.png")))
    assert [path.read_bytes() for path in again] == [path.read_bytes() for path in files]
