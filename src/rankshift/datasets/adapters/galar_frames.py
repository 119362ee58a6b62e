"""The frames of one of Galar's label files, and the order in which a cap takes them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rankshift.datasets.dropped import Dropped, Step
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


def dropped_in_turn(
    sizes: Mapping[int, Sequence[int]], steps: Sequence[Step], kept: Sequence[int], cap: int
) -> list[Dropped]:
    """`sizes` has each video's frames, and then those that each of `steps` takes. The cap takes
    the rest, apart from one for each time that `kept` names the video."""
    counts = np.array(list(sizes.values()), np.int64)
    left = np.column_stack([counts[:, :1], counts[:, :1] - counts[:, 1:].cumsum(axis=1)])
    items = -np.diff([*left.sum(axis=0), len(kept)])
    videos = -np.diff([*(left > 0).sum(axis=0), len(set(kept))])
    return [
        Dropped(step, int(n), int(lost), str(cap) if step is Step.CAP else "")
        for step, n, lost in zip([*steps, Step.CAP], items, videos, strict=True)
    ]
