"""Images and clips that any working network can learn to classify."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

from rankshift.files import file_hash
from rankshift.training.fit.job import Examples, Media
from rankshift.training.images.decoding import Pixels

COLOURS = ("red", "green", "blue")
# Each frame's colour. Only their order tells the classes apart.
ORDERS = {"red first": (0, 0, 2, 1, 1), "green first": (1, 1, 2, 0, 0)}


def draw_images(folder: Path, count: int, size: int, seed: int) -> Examples:
    """Noise, tinted in the colour that names the class."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    paths = [folder / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(_tinted_noise(number % len(COLOURS), size, rng)).save(path)
    return _in_turn(paths, COLOURS)


def draw_clips(folder: Path, count: int, size: int, seed: int) -> Examples:
    """Such images, in the order that names the class."""
    folder.mkdir()
    rng, orders = np.random.default_rng(seed), list(ORDERS.values())
    paths = [folder / f"{number}.mp4" for number in range(count)]
    for number, path in enumerate(paths):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", 15)  # every build of FFmpeg has this one
            stream.width = stream.height = size
            for colour in orders[number % len(orders)]:
                frame = av.VideoFrame.from_ndarray(_tinted_noise(colour, size, rng), "rgb24")
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return _in_turn(paths, tuple(ORDERS))


def _tinted_noise(channel: int, size: int, rng: np.random.Generator) -> Pixels:
    pixels = rng.integers(0, 160, (size, size, 3), np.uint8)
    pixels[..., channel] += 80
    return pixels


def _in_turn(paths: Sequence[Path], classes: Sequence[str]) -> Examples:
    labels = tuple(classes[number % len(classes)] for number in range(len(paths)))
    return Examples(Media(tuple(paths), tuple(map(file_hash, paths))), labels)
