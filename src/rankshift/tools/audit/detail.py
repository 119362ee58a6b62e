"""Detail maps: what is left of a thumbnail without its border, lighting and contrast.

Pictures from one camera share a dark border, a colour and a fall of light, and these dominate a
stock perceptual hash. Here the border is masked, slow changes of light are subtracted, and the
rest is scaled to the same contrast everywhere, so that no single edge decides a comparison.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

SIZE = 32  # of a thumbnail, in pixels
BATCH = 256  # small enough for the processor's cache
ORIENTATIONS = 8
NOISE = 1.0  # grey levels; contrast below this is rounding, and is not amplified
BLANK = 0.1  # the least contrast, after scaling, of a picture that can be compared
FAINT = 0.33  # detail with less contrast than this counts for less
LEVELS = 32  # steps per unit of contrast, in a map of bytes

Float32s = NDArray[np.float32]
Int8Maps = NDArray[np.int8]  # (images, size, size)


@dataclass(frozen=True)
class DetailMaps:
    """Each image's detail at two scales, whether it has none, and how varied it is."""

    coarse: Int8Maps
    fine: Int8Maps
    blank: NDArray[np.bool_]
    richness: Float32s  # about how many independent patterns the fine detail consists of

    def take(self, rows: NDArray[np.intp]) -> "DetailMaps":
        return DetailMaps(self.coarse[rows], self.fine[rows], self.blank[rows], self.richness[rows])


def describe(thumbnails: NDArray[np.uint8], masks: NDArray[np.bool_] | None = None) -> DetailMaps:
    """The detail maps of grey thumbnails of shape (images, SIZE, SIZE).

    `masks`, of the same shape, mark the pixels to use. By default those within a dark border.
    """
    count = len(thumbnails)
    coarse = np.empty((count, SIZE // 2, SIZE // 2), np.int8)
    fine = np.empty((count, SIZE, SIZE), np.int8)
    blank = np.empty(count, np.bool_)
    richness = np.empty(count, np.float32)
    halve = kernel(centres(SIZE // 2), SIZE, 0.8)
    for start in range(0, count, BATCH):
        rows = slice(start, start + BATCH)
        grey = thumbnails[rows].astype(np.float32)
        mask = _field_of_view(grey) if masks is None else masks[rows].astype(np.float32)
        small = _high_pass(grey, mask, 1.3, 2.0)
        large = resample(_high_pass(grey, mask, 3.5, 4.0), halve)
        fine[rows], coarse[rows] = _quantize(small), _quantize(large)
        blank[rows] = _is_blank(small, large)
        richness[rows] = _richness(small)
    return DetailMaps(coarse, fine, blank, richness)


def _field_of_view(grey: Float32s) -> Float32s:
    """1 within the field of view, and 0 on and near a dark border."""
    darkest = grey.min(axis=(1, 2), keepdims=True)
    limit = darkest + 0.2 * (grey.mean(axis=(1, 2), keepdims=True) - darkest)
    lit = (grey > limit).astype(np.float32)
    triangle = np.tri(SIZE, dtype=np.float32)
    # The border is what can be reached from an edge, in a straight line, through darkness.
    border = (lit @ triangle) * (lit @ triangle.T) * (triangle @ lit) * (triangle.T @ lit) == 0
    near = (abs(np.arange(SIZE)[:, None] - np.arange(SIZE)) <= 2).astype(np.float32)
    mask = (resample(border.astype(np.float32), near) == 0).astype(np.float32)

    # Darkness that misses the corners or reaches the middle is part of the picture.
    dark_corners = border[:, :: SIZE - 1, :: SIZE - 1].sum(axis=(1, 2))
    middle = window(SIZE, 0.16)
    middle_visible = (mask * middle).sum(axis=(1, 2)) / middle.sum()
    mask[(darkest.ravel() > 60) | (dark_corners < 2) | (middle_visible < 0.7)] = 1
    return mask


def _is_blank(fine: Float32s, coarse: Float32s) -> NDArray[np.bool_]:
    """No detail, or only such as looks the same every way up: a vignette or an aperture."""
    asymmetric, total = _asymmetry(fine)
    asymmetric_coarse, total_coarse = _asymmetry(coarse)
    is_symmetric = (asymmetric < 0.3 * total) | (asymmetric_coarse < 0.05 * total_coarse)
    return (asymmetric < BLANK**2) | is_symmetric


def _asymmetry(maps: Float32s) -> tuple[Float32s, Float32s]:
    """The mean square of the part that flips and turns change, and that of the whole."""
    maps = maps * window(maps.shape[-1], 0.42)
    symmetric = maps + maps[:, ::-1]
    symmetric = symmetric + symmetric[:, :, ::-1]
    symmetric = (symmetric + symmetric.mT) / 8
    return ((maps - symmetric) ** 2).mean(axis=(1, 2)), (maps**2).mean(axis=(1, 2))


def _richness(fine: Float32s) -> Float32s:
    """The map's effective rank: about 2 for a lone shape, and 5 to 9 for tissue or a photograph."""
    middle = window(SIZE, 0.42)
    detail = resample(fine, _blur_kernel(0.65)) * middle
    energy = (detail**2).sum(axis=(1, 2))
    rank = energy**2 / (((detail @ detail.mT) ** 2).sum(axis=(1, 2)) + 1e-9)
    return rank * np.minimum(1, np.sqrt(energy / middle.sum()) / FAINT)


def _high_pass(grey: Float32s, mask: Float32s, scale: float, contrast_scale: float) -> Float32s:
    """The detail smaller than `scale` pixels, divided by its local contrast."""
    smooth = _blur_kernel(scale)
    weights = mask / (resample(mask, smooth) + 1e-6)
    detail = grey * mask
    for _ in range(2):  # once leaves the curvature of the lighting, which all frames share
        detail = detail - resample(detail, smooth) * weights
    return detail / np.sqrt(resample(detail * detail, _blur_kernel(contrast_scale)) + NOISE**2)


def _quantize(contrast: Float32s) -> Int8Maps:
    return np.rint(contrast * LEVELS).clip(-127, 127).astype(np.int8)


@cache
def _blur_kernel(width: float) -> Float32s:
    return kernel(centres(SIZE), SIZE, width)


def centres(size: int) -> Float32s:
    """The positions of pixels, on a scale on which the picture spans -0.5 to 0.5."""
    return ((np.arange(size) + 0.5) / size - 0.5).astype(np.float32)


def kernel(positions: Float32s, size: int, width: float) -> Float32s:
    """Weights (positions, size) that read a row of pixels with a Gaussian of `width` pixels."""
    distance = (positions[:, None] - centres(size)).astype(np.float64) * size / width
    weights = np.exp(-0.5 * distance**2)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.where(weights < 1e-4, 0, weights).astype(np.float32)


def resample(maps: Float32s, weights: Float32s) -> Float32s:
    return weights @ (maps @ np.ascontiguousarray(weights.T))


def window(size: int, radius: float) -> Float32s:
    """A disc with a soft edge. Corners hold borders and captions, and crops remove them."""
    distance = np.hypot(centres(size)[:, None], centres(size))
    return np.clip((radius - distance) / 0.08 + 0.5, 0, 1).astype(np.float32)


def orient(maps: NDArray, orientation: int) -> NDArray:
    """One of the eight flips and right-angle turns; 0 changes nothing."""
    maps = maps.swapaxes(-1, -2) if orientation & 4 else maps
    return maps[..., :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def unit(vectors: Float32s) -> Float32s:
    return vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-9)[..., None]
