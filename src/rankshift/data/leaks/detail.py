"""A thumbnail's detail: what is left without its border, lighting and contrast.

Pictures from one camera share a dark border, a colour and a fall of light, and these dominate a
stock perceptual hash. Here the border is masked, slow changes of light are subtracted, and the
rest is scaled to the same contrast everywhere, so that no single edge decides a comparison.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

SIDE = 32
BATCH = 256  # small enough for the processor's cache
ORIENTATIONS = 8
NOISE = 0.7  # grey levels; contrast below this is rounding, and is not amplified
BLANK = 0.25  # the least mean contrast, after scaling, of a picture that can be compared
LEVELS = 32  # steps per unit of contrast, in a map of bytes

Floats = NDArray[np.float32]
Maps = NDArray[np.int8]


@dataclass(frozen=True)
class Details:
    """Square maps of each picture at two scales, and whether it has any detail at all."""

    coarse: Maps
    fine: Maps
    blank: NDArray[np.bool_]

    def take(self, rows: NDArray[np.intp]) -> "Details":
        return Details(self.coarse[rows], self.fine[rows], self.blank[rows])


def describe(thumbnails: NDArray[np.uint8]) -> Details:
    """The detail of grey thumbnails of shape (pictures, SIDE, SIDE)."""
    count = len(thumbnails)
    coarse = np.empty((count, SIDE // 2, SIDE // 2), np.int8)
    fine = np.empty((count, SIDE, SIDE), np.int8)
    blank = np.empty(count, np.bool_)
    centre = window(SIDE, 0.42) / window(SIDE, 0.42).sum()
    halve = kernel(centres(SIDE // 2), SIDE, 0.8)
    for start in range(0, count, BATCH):
        rows = slice(start, start + BATCH)
        grey = thumbnails[rows].astype(np.float32)
        inside = _inside(grey, centre)
        small = _band(grey, inside, 1.3, 2.0)
        fine[rows] = _bytes(small)
        coarse[rows] = _bytes(resample(_band(grey, inside, 3.5, 4.0), halve))
        blank[rows] = (small * small * centre).sum(axis=(1, 2)) < BLANK**2
    return Details(coarse, fine, blank)


def _inside(grey: Floats, centre: Floats) -> Floats:
    """1 within the field of view, and 0 on and next to a dark border."""
    darkest = grey.min(axis=(1, 2), keepdims=True)
    limit = darkest + 0.2 * (grey.mean(axis=(1, 2), keepdims=True) - darkest)
    lit = ((grey > limit) | (darkest > 60)).astype(np.float32)
    before = np.tri(SIDE, dtype=np.float32)
    # The border is what can be reached from an edge, in a straight line, through darkness.
    enclosed = (lit @ before) * (lit @ before.T) * (before @ lit) * (before.T @ lit)
    beside = (abs(np.arange(SIDE)[:, None] - np.arange(SIDE)) <= 1).astype(np.float32)
    inside = (resample((enclosed == 0).astype(np.float32), beside) == 0).astype(np.float32)
    # So much darkness is a background, and the outlines against it are the picture.
    inside[(inside * centre).sum(axis=(1, 2)) < 0.3] = 1
    return inside


def _band(grey: Floats, inside: Floats, scale: float, reach: float) -> Floats:
    """What is smaller than `scale` pixels, over its contrast within `reach` pixels."""
    smooth = _blur(scale)
    share = inside / (resample(inside, smooth) + 1e-6)
    detail = grey * inside
    for _ in range(2):  # once leaves the curvature of the lighting, which all frames share
        detail = detail - resample(detail, smooth) * share
    return detail / np.sqrt(resample(detail * detail, _blur(reach)) + NOISE**2)


def _bytes(contrast: Floats) -> Maps:
    return np.rint(contrast * LEVELS).clip(-127, 127).astype(np.int8)


@cache
def _blur(width: float) -> Floats:
    return kernel(centres(SIDE), SIDE, width)


def centres(side: int) -> Floats:
    """The positions of pixels, on a scale on which the picture spans -0.5 to 0.5."""
    return ((np.arange(side) + 0.5) / side - 0.5).astype(np.float32)


def kernel(positions: Floats, side: int, width: float) -> Floats:
    """Weights (positions, side) that read a row of pixels with a Gaussian of `width` pixels."""
    distance = (positions[:, None] - centres(side)).astype(np.float64) * side / width
    weights = np.exp(-0.5 * distance**2)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.where(weights < 1e-4, 0, weights).astype(np.float32)


def resample(maps: Floats, weights: Floats) -> Floats:
    return weights @ (maps @ np.ascontiguousarray(weights.T))


def window(side: int, radius: float) -> Floats:
    """A disc with a soft edge. Corners hold borders and captions, and crops remove them."""
    distance = np.hypot(centres(side)[:, None], centres(side))
    return np.clip((radius - distance) / 0.08 + 0.5, 0, 1).astype(np.float32)


def orient(maps: NDArray, orientation: int) -> NDArray:
    """One of the eight flips and right-angle turns; 0 changes nothing."""
    maps = maps.swapaxes(-1, -2) if orientation & 4 else maps
    return maps[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-9)[..., None]
