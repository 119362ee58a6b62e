"""Image signatures: small grey thumbnails, cached by content hash, and their detail maps."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.leaks.detail import SIZE, DetailMaps, describe
from rankshift.readers.array_cache import ArrayCache, cache_folder
from rankshift.readers.images import MAX_PIXELS, open_image

THUMBNAIL_VERSION = 1  # raise it when thumbnails change; each version has a separate folder
FILES_PER_TASK = 32
LARGE_FILE = 50_000  # bytes; threads only slow down the decoding of smaller files


@dataclass(frozen=True)
class Signatures:
    details: DetailMaps
    rows: Mapping[str, int]  # by content hash; a file that cannot be decoded has none

    def details_of(self, hashes: Iterable[str]) -> DetailMaps:
        return self.details.take(np.array([self.rows[key] for key in hashes], np.intp))


def thumbnail(path: Path) -> NDArray[np.uint8]:
    """The image in grey, of shape (SIZE, SIZE)."""
    # A JPEG can give its brightness alone, at a reduced size, in two thirds of the time. Its EXIF
    # orientation doesn't matter here. Any other file, or any fault, is left to `open_image`.
    with suppress(Exception), Image.open(path, formats=["JPEG"]) as image:
        if image.width * image.height <= MAX_PIXELS:
            image.draft("L", (SIZE * 3 // 2,) * 2)
            return _shrink(image)
    return _shrink(open_image(path))


def _shrink(image: Image.Image) -> NDArray[np.uint8]:
    grey = image if image.mode == "L" else image.convert("L")
    return np.asarray(grey.resize((SIZE, SIZE), Image.Resampling.BICUBIC, reducing_gap=4))


def load_signatures(files: Mapping[str, str], cache: Path) -> Signatures:
    """The signatures of image files, given as hash to path. Only unknown content is decoded."""
    folder = cache_folder(cache, "signatures", f"thumbnails{THUMBNAIL_VERSION}")
    cached = ArrayCache(folder, (SIZE, SIZE), np.uint8).load(
        list(files), lambda hashes: _decode([Path(files[key]) for key in hashes]), "Reading images"
    )
    thumbnails = cached.take(range(len(cached))) if cached else np.empty((0, SIZE, SIZE), np.uint8)
    return Signatures(describe(thumbnails), {key: row for row, key in enumerate(cached.hashes)})


def _decode(paths: list[Path]) -> Iterator[NDArray[np.uint8] | None]:
    large = paths[0].is_file() and paths[0].stat().st_size > LARGE_FILE
    tasks = [
        paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)
    ]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1) if large else 1) as pool:
        for thumbnails in pool.map(lambda task: [*map(_thumbnail_if_readable, task)], tasks):
            yield from thumbnails


def _thumbnail_if_readable(path: Path) -> NDArray[np.uint8] | None:
    try:
        return thumbnail(path)
    except InputError:
        return None
