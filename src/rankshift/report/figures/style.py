"""Fonts and colours. Hues are Okabe and Ito's and Tol's, and never alone carry meaning."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.ft2font import FT2Font

FONT_SIZE = 8.0
SMALL = 7.0
HEADING = 9.0

INK = "#1c2430"
MUTED = "#5b6675"
FAINT = "#aab2bd"
GRID = "#e3e7ec"
STRIPE = "#f4f6f8"
WHITE = "#ffffff"
BLUE = "#0072b2"
ORANGE = "#d55e00"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")


def model_colours(notable: Sequence[str]) -> dict[str, str]:
    """In a report of models, a hue stands for one model throughout. All else is grey.

    Once the palette is used up, models share a dark grey.
    """
    return dict.fromkeys(notable, MUTED) | dict(zip(notable, PALETTE, strict=False))


def font_file(bold: bool) -> Path:
    """The copy that ships with Matplotlib, so that figures are the same on every machine."""
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return Path(matplotlib.get_data_path()) / "fonts" / "ttf" / name


@cache
def _font(bold: bool) -> FT2Font:
    # From memory: forked processes would share an open file's position, and read the wrong bytes.
    font = FT2Font(BytesIO(font_file(bold).read_bytes()))
    font.set_size(100, 72)
    return font


@cache
def _advance(character: str, bold: bool) -> float:
    font = _font(bold)
    if not font.get_char_index(ord(character)):
        return 0.0 if unicodedata.combining(character) else 1.2
    return font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


@cache
def text_width(text: str, size: float = FONT_SIZE, bold: bool = False) -> float:
    return size * sum(_advance(character, bold) for character in text)


@cache
def _ramp(name: str) -> list[str]:
    return list(map(to_hex, matplotlib.colormaps[name](np.arange(101) / 100)))


def shade(share: float, ramp: str = "Blues") -> str:
    """The colour at 0 to 1 along a Matplotlib colour map."""
    return _ramp(ramp)[round(100 * min(max(share, 0), 1))]


@cache
def ink_on(colour: str) -> str:
    """The text colour that is readable on this background."""
    red, green, blue = to_rgb(colour)
    return WHITE if 0.299 * red + 0.587 * green + 0.114 * blue < 0.52 else INK


def tint(colour: str) -> str:
    """A pale form of a colour, as a background for dark text. Both are hex strings."""
    red, green, blue = (0.7 + 0.3 * channel for channel in to_rgb(colour))
    return to_hex((red, green, blue))
