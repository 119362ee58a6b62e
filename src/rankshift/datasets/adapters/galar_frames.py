"""The frames of one of Galar's label files, and the order in which a cap takes them."""

import numpy as np
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.files import content_hash
from rankshift.readers.tables import Table

NEAR_NAMES = {
    "angiectasia": ("angioectasia",),
    "lymphangioectasis": ("lymphangiectasia", "lymphangiectasis", "lymphangioectasia"),
    "esophagitis": ("oesophagitis",),
}


def frame_numbers(table: Table) -> NDArray[np.int64]:
    numbers = table.numbers([table.column("frame")])[:, 0]
    if (invalid := (numbers % 1 != 0) | (numbers < 0) | (numbers >= 2**32)).any():
        raise InputError(
            f"{table.path}, row {table.rows[invalid.argmax()]}: {numbers[invalid][0]:g} is no "
            "frame number\n  Use Galar's label files as they were published."
        )
    return numbers.astype(np.int64)


def random_keys(seed: int, video: int, frames: NDArray[np.int64]) -> NDArray[np.uint64]:
    """A pseudo-random number per frame, independent of file order and of NumPy's generators."""
    salt = np.uint64(int(content_hash(seed)[:16], 16))
    # SplitMix64's mixing function. It is one to one, so no two frames tie.
    keys = frames.astype(np.uint64) + np.uint64(video << 32)
    keys = keys * np.uint64(0x9E3779B97F4A7C15) + salt
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
