"""Image signatures: small grey thumbnails, cached by content hash, and their detail maps."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.readers.array_cache import ArrayCache, cache_folder
from rankshift.readers.frames import FrameStream, reading_order
from rankshift.readers.images import open_image
from rankshift.readers.pixel_limit import MAX_PIXELS
from rankshift.readers.references import split_reference
from rankshift.tools.audit.detail import SIZE, DetailMaps, describe
from rankshift.tools.audit.objects import (
    WORKING_SIZE,
    describe_objects,
    has_flat_background,
    object_thumbnail,
)

THUMBNAIL_VERSION = 1  # raise it when thumbnails change; each version has a separate folder
OBJECT_VERSION = 1  # the same for the thumbnails of objects
FILES_PER_TASK = 32
LARGE_FILE = 50_000  # bytes; threads only slow down the decoding of smaller files

Reader = Callable[[Path | Image.Image], NDArray[np.uint8]]


@dataclass(frozen=True, eq=False)
class DetailsByHash:
    details: DetailMaps
    rows: Mapping[str, int]  # of each content hash in `details`

    def details_of(self, hashes: Iterable[str]) -> DetailMaps:
        return self.details.take(np.array([self.rows[key] for key in hashes], np.intp))


@dataclass(frozen=True)
class Signatures:
    images: DetailsByHash  # of every file that can be decoded
    objects: DetailsByHash  # of those that show a textured object on a flat background
    outlined: frozenset[str]  # the hashes of all that show such an object, textured or not

    def for_pair(self, first: str, second: str) -> DetailsByHash:
        """The details that decide whether the files with these two hashes are copies."""
        are_objects = first in self.objects.rows and second in self.objects.rows
        return self.objects if are_objects else self.images


def thumbnail(path: Path | Image.Image) -> NDArray[np.uint8]:
    """The image in grey, of shape (SIZE, SIZE)."""
    if isinstance(path, Image.Image):
        return _shrink(path)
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
    hashes, thumbnails = _cached(files, cache, f"thumbnails{THUMBNAIL_VERSION}", thumbnail)
    images = DetailsByHash(describe(thumbnails), {key: row for row, key in enumerate(hashes)})
    flat = {key: files[key] for key in compress(hashes, has_flat_background(thumbnails))}
    hashes, thumbnails = _cached(flat, cache, f"objects{OBJECT_VERSION}", _read_object)
    details = describe_objects(thumbnails)
    rows = {key: row for row, key in enumerate(hashes) if not details.blank[row]}
    outlined = frozenset(compress(hashes, map(np.any, thumbnails)))
    return Signatures(images, DetailsByHash(details, rows), outlined)


def _read_object(path: Path | Image.Image) -> NDArray[np.uint8]:
    return object_thumbnail(open_image(path, min_size=WORKING_SIZE))


def _cached(
    files: Mapping[str, str], cache: Path, variant: str, read: Reader
) -> tuple[list[str], NDArray[np.uint8]]:
    """The hashes of the files that can be decoded, and their thumbnails (files, SIZE, SIZE)."""
    store = ArrayCache(cache_folder(cache, "signatures", variant), (SIZE, SIZE), np.uint8)
    stream = FrameStream(files.values())
    cached = store.load(
        list(files),
        lambda keys: _decode([Path(files[key]) for key in keys], read, stream),
        "Reading images",
        lambda key: reading_order(files[key]),
    )
    empty = np.empty((0, SIZE, SIZE), np.uint8)
    return cached.hashes, cached.take(range(len(cached))) if cached else empty


def _decode(
    paths: list[Path], read: Reader, stream: FrameStream
) -> Iterator[NDArray[np.uint8] | None]:
    def read_if_readable(path: Path) -> NDArray[np.uint8] | None:
        try:
            return read(stream.opened(path))
        except InputError:
            return None

    has_frames = split_reference(paths[-1])[1] is not None  # They come last, and need one thread.
    large = not has_frames and paths[0].is_file() and paths[0].stat().st_size > LARGE_FILE
    tasks = [paths[n : n + FILES_PER_TASK] for n in range(0, len(paths), FILES_PER_TASK)]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1) if large else 1) as pool:
        for thumbnails in pool.map(lambda task: [*map(read_if_readable, task)], tasks):
            yield from thumbnails
