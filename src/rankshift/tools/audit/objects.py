"""The texture of an object on a flat background.

In the thumbnail of such an image the outline outweighs all else, and unrelated objects of one
shape look like copies. So the object is cut out, and compared by its inside alone.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.tools.audit.detail import SIZE, DetailMaps, centres, describe

WORKING_SIZE = 128  # pixels a side at which the object is segmented
HOLE = 7  # the least width of a hole in the object, in those pixels
MIN_DEPTH = 3  # and the least width of the rim that is left out
FLAT = 8  # grey levels within which a pixel counts as background
MIN_BACKGROUND = 0.3  # of the image; a round aperture leaves 0.21, and is masked as a border
# An outline is clear if the object fills this share of itself with gaps narrower than GAP closed,
# or if its median contrast to the background is this many times the interquartile range.
MIN_SOLIDITY, GAP = 0.95, 11
MIN_CONTRAST = 2.0
MIN_PIXELS = 40  # of an object's thumbnail that must lie inside it
MARGIN = 0.06  # around the object, since a comparison leaves out a thumbnail's edge
SHADING_DEGREE = 4
MIN_TEXTURE = 1.0  # grey levels, root mean square


def has_flat_background(thumbnails: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For thumbnails (images, SIZE, SIZE): whether one grey covers half the edge and much else."""
    edge = _edge(thumbnails)
    level = np.median(edge, axis=-1, keepdims=True)
    flat = np.mean(abs(edge - level) <= FLAT, axis=1) >= 0.5
    for row in np.flatnonzero(flat):
        flat[row] = np.mean(abs(thumbnails[row] - level[row]) <= FLAT) >= MIN_BACKGROUND
    return flat


def object_thumbnail(image: Image.Image) -> NDArray[np.uint8]:
    """The inside of the object, without its shading, stretched to (SIZE, SIZE).

    The texture varies around 128, and 0 marks the background. All is 0 if no object has a clear
    outline, and 128 if there is one but no texture.
    """
    square = image.convert("L").resize((WORKING_SIZE,) * 2, Image.Resampling.BICUBIC, None, 4)
    grey = np.asarray(square, np.float32)
    if (mask := _interior(grey, min(image.size))) is None:
        return np.zeros((SIZE, SIZE), np.uint8)
    untextured = np.full((SIZE, SIZE), 128, np.uint8)
    if not mask.any():
        return untextured
    top, bottom = np.flatnonzero(mask.any(axis=1))[[0, -1]] + (0, 1)
    left, right = np.flatnonzero(mask.any(axis=0))[[0, -1]] + (0, 1)
    down, across = round(MARGIN * (bottom - top)), round(MARGIN * (right - left))
    box = (left - across, top - down, right + across, bottom + down)
    total, coverage = (
        np.asarray(Image.fromarray(plane).crop(box).resize((SIZE, SIZE), Image.Resampling.BILINEAR))
        for plane in (grey * mask, mask.astype(np.float32))
    )
    inside = coverage > 0.5
    if inside.sum() < MIN_PIXELS:
        return untextured
    texture = _without_shading(total[inside] / coverage[inside], inside)
    thumbnail = np.zeros((SIZE, SIZE), np.uint8)
    thumbnail[inside] = np.rint(128 + texture).clip(1, 255)
    return thumbnail if texture.std() >= MIN_TEXTURE else untextured


def describe_objects(thumbnails: NDArray[np.uint8]) -> DetailMaps:
    """The detail maps of object thumbnails of shape (images, SIZE, SIZE)."""
    return describe(thumbnails, masks=thumbnails > 0)


def _edge(images: NDArray) -> NDArray:
    sides = images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]
    return np.concatenate(sides, axis=-1)


def _interior(grey: NDArray[np.float32], original_size: int) -> NDArray[np.bool_] | None:
    """The pixels that the object's outline doesn't blur into, or None without a clear outline."""
    from scipy import ndimage  # slow to import, and most audits meet no such image

    contrast = abs(ndimage.gaussian_filter(grey, 1) - np.median(_edge(grey)))
    if not (contrast > FLAT).any():
        return None
    low, typical, high = np.percentile(contrast[contrast > FLAT], [25, 50, 75])
    foreground = contrast > max(FLAT, typical / 3)
    is_solid = foreground.sum() >= MIN_SOLIDITY * ndimage.grey_closing(foreground, GAP).sum()
    if not is_solid and typical < MIN_CONTRAST * (high - low):
        return None  # the object is about as bright as the background, and falls into patches
    # Small holes are texture that happens to have the background's grey. Large ones are background.
    large_gaps = ndimage.grey_opening(~foreground, HOLE)
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(foreground) & ~large_gaps)
    return depth > max(0.15 * depth.max(), MIN_DEPTH, 2 * WORKING_SIZE / original_size)


def _without_shading(values: NDArray[np.float32], inside: NDArray[np.bool_]) -> NDArray:
    """Subtracts a polynomial fit, since objects that are lit alike share their shading."""
    y, x = (centres(SIZE)[index].astype(np.float64) for index in np.nonzero(inside))
    powers = range(SHADING_DEGREE + 1)
    terms = np.stack([y**i * x**j for i in powers for j in powers if i + j <= SHADING_DEGREE], 1)
    return values - terms @ np.linalg.lstsq(terms, values)[0]
