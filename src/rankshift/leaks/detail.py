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
NOISE = 1.0  # grey levels; contrast below this is rounding, and is not amplified
BLANK = 0.1  # the least contrast, after scaling, of a picture that can be compared
FAINT = 0.33  # detail with less contrast than this counts for less
LEVELS = 32  # steps per unit of contrast, in a map of bytes

Floats = NDArray[np.float32]
Maps = NDArray[np.int8]


@dataclass(frozen=True)
class Details:
    """Square maps of each picture at two scales, and how much they show."""

    coarse: Maps
    fine: Maps
    blank: NDArray[np.bool_]
    richness: Floats  # about how many independent patterns the fine detail consists of

    def take(self, rows: NDArray[np.intp]) -> "Details":
        return Details(self.coarse[rows], self.fine[rows], self.blank[rows], self.richness[rows])


def describe(thumbnails: NDArray[np.uint8]) -> Details:
    """The detail of grey thumbnails of shape (pictures, SIDE, SIDE)."""
    count = len(thumbnails)
    coarse = np.empty((count, SIDE // 2, SIDE // 2), np.int8)
    fine = np.empty((count, SIDE, SIDE), np.int8)
    blank = np.empty(count, np.bool_)
    richness = np.empty(count, np.float32)
    halve = kernel(centres(SIDE // 2), SIDE, 0.8)
    for start in range(0, count, BATCH):
        rows = slice(start, start + BATCH)
        grey = thumbnails[rows].astype(np.float32)
        inside = _inside(grey)
        small = _band(grey, inside, 1.3, 2.0)
        large = resample(_band(grey, inside, 3.5, 4.0), halve)
        fine[rows], coarse[rows] = _bytes(small), _bytes(large)
        blank[rows] = _is_blank(small, large)
        richness[rows] = _richness(small)
    return Details(coarse, fine, blank, richness)


def _inside(grey: Floats) -> Floats:
    """1 within the field of view, and 0 on and near a dark border."""
    darkest = grey.min(axis=(1, 2), keepdims=True)
    limit = darkest + 0.2 * (grey.mean(axis=(1, 2), keepdims=True) - darkest)
    lit = (grey > limit).astype(np.float32)
    before = np.tri(SIDE, dtype=np.float32)
    # The border is what can be reached from an edge, in a straight line, through darkness.
    border = (lit @ before) * (lit @ before.T) * (before @ lit) * (before.T @ lit) == 0
    near = (abs(np.arange(SIDE)[:, None] - np.arange(SIDE)) <= 2).astype(np.float32)
    inside = (resample(border.astype(np.float32), near) == 0).astype(np.float32)

    # Darkness that misses the corners or reaches the middle is part of the picture.
    dark_corners = border[:, :: SIDE - 1, :: SIDE - 1].sum(axis=(1, 2))
    middle = window(SIDE, 0.16)
    clear = (inside * middle).sum(axis=(1, 2)) / middle.sum()
    inside[(darkest.ravel() > 60) | (dark_corners < 2) | (clear < 0.7)] = 1
    return inside


def _is_blank(fine: Floats, coarse: Floats) -> NDArray[np.bool_]:
    """No detail, or only such as looks the same every way up: a vignette or an aperture."""
    own, whole = _asymmetry(fine)
    own_coarse, whole_coarse = _asymmetry(coarse)
    return (own < BLANK**2) | (own < 0.3 * whole) | (own_coarse < 0.05 * whole_coarse)


def _asymmetry(maps: Floats) -> tuple[Floats, Floats]:
    """The mean square of the part that flips and turns change, and that of the whole."""
    maps = maps * window(maps.shape[-1], 0.42)
    symmetric = maps + maps[:, ::-1]
    symmetric = symmetric + symmetric[:, :, ::-1]
    symmetric = (symmetric + symmetric.mT) / 8
    return ((maps - symmetric) ** 2).mean(axis=(1, 2)), (maps**2).mean(axis=(1, 2))


def _richness(fine: Floats) -> Floats:
    """The map's effective rank: about 2 for a lone shape, and 5 to 9 for tissue or a photograph."""
    middle = window(SIDE, 0.42)
    detail = resample(fine, _blur(0.65)) * middle
    energy = (detail**2).sum(axis=(1, 2))
    rank = energy**2 / (((detail @ detail.mT) ** 2).sum(axis=(1, 2)) + 1e-9)
    return rank * np.minimum(1, np.sqrt(energy / middle.sum()) / FAINT)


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
