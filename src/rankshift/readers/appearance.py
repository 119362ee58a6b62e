"""What an image looks like, in a few numbers: colour, brightness, sharpness and size."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from rankshift.readers.images import open_image

SIDE = 224  # sharpness depends on scale, so every image is measured at one size
BLACK = 16  # up to this grey level, a pixel is taken for the border around the view


def measure_appearance(path: Path) -> dict[str, float]:
    """The width and height in pixels, and on a scale of 0 to 255, without any black border:
    the mean red, green, blue and brightness, and as sharpness the deviation of the Laplacian."""
    image = open_image(path)
    small = image.resize((SIDE, SIDE), reducing_gap=3)
    colours, grey = np.asarray(small, float), np.asarray(small.convert("L"), float)
    # Shrunk, so that the border's edge doesn't count as detail.
    lit = ndimage.binary_erosion(grey > BLACK, iterations=2)
    if not lit.any():
        lit[:] = True
    red, green, blue = colours[lit].mean(axis=0)
    return {
        "red": red,
        "green": green,
        "blue": blue,
        "brightness": grey[lit].mean(),
        "sharpness": ndimage.laplace(grey)[lit].std(),
        "width": image.width,
        "height": image.height,
    }
