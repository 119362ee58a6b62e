"""Whether a frame is black, or the same picture as another, from a coarse sketch of it.

The limits lie well below those of real capsule frames; docs/validation.md has the margins.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 32  # cells, each the mean of its pixels, which evens out noise and compression
BLACK = 24  # of 255. A recorder's black is often 16
LIT_SHARE = 0.1  # so much may be a caption or a logo, as the view is larger
SAME = 3  # the most by which any cell differs between two copies of a picture

Sketch = NDArray[np.uint8]  # (SIDE, SIDE, 3)


def sketch(image: Image.Image) -> Sketch:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX, reducing_gap=1))


def brightness(cells: Sketch) -> int:
    """The level that the brightest tenth of the frame reaches, so a dark rim doesn't count."""
    levels = np.maximum(np.maximum(cells[..., 0], cells[..., 1]), cells[..., 2]).ravel()
    rank = int(len(levels) * (1 - LIT_SHARE))
    return int(np.partition(levels, rank)[rank])


def is_black(cells: Sketch) -> bool:
    return brightness(cells) <= BLACK


def change(before: Sketch, after: Sketch) -> int:
    """In the cell that changes most, so that a small thing moving in a still view counts."""
    return int(np.abs(before.astype(np.int16) - after).max())
