"""What an image looks like, in a few numbers: colour, brightness, sharpness and size."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageStat

from rankshift.readers.images import ImageSource, open_image

SIDE = 224  # sharpness depends on scale, so every image is measured at one size
BLACK = 16  # up to this grey level, a pixel is taken for the border around the view


def measure_appearance(source: ImageSource) -> dict[str, float]:
    """The width and height in pixels, and on a scale of 0 to 255, without any black border:
    the mean red, green, blue and brightness, and as sharpness the deviation of the Laplacian."""
    image = open_image(source)
    small = image.resize((SIDE, SIDE), reducing_gap=3)
    grey = small.convert("L")
    levels = np.asarray(grey, np.int16)
    # Shrunk, so that the border's edge doesn't count as detail.
    lit = _eroded(_eroded(levels > BLACK))
    if not lit.any():
        lit[:] = True
    mask = Image.fromarray(lit)
    red, green, blue = ImageStat.Stat(small, mask).mean
    laplacian = sum(_neighbours(np.pad(levels, 1, "edge"))) - 4 * levels
    return {
        "red": red,
        "green": green,
        "blue": blue,
        "brightness": ImageStat.Stat(grey, mask).mean[0],
        "sharpness": float(laplacian[lit].std()),
        "width": image.width,
        "height": image.height,
    }


def _neighbours(padded: NDArray) -> list[NDArray]:
    """Each pixel's four neighbours. Slices are several times faster than SciPy's filters."""
    return [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]


def _eroded(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_and.reduce([mask, *_neighbours(np.pad(mask, 1))])
