"""A picture's signature, a small grey thumbnail, and the cache that holds it under its hash."""

import os
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rankshift.errors import InputError
from rankshift.files import atomic
from rankshift.leaks.detail import SIDE, Details, describe
from rankshift.progress import progress
from rankshift.readers.images import MAX_PIXELS, open_image

FORMAT = 1  # raise it when thumbnails change; each format has a folder of its own
RECORD = np.dtype([("hash", "S64"), ("thumbnail", np.uint8, (SIDE, SIDE))])
PER_FILE = 4096  # at most this many are decoded again after an interruption
PER_TASK = 32
LARGE_FILE = 50_000  # bytes; threads only slow down the decoding of smaller files


@dataclass(frozen=True)
class Signatures:
    details: Details
    rows: Mapping[str, int]  # by content hash; a file that cannot be decoded has none


def thumbnail(path: Path) -> NDArray[np.uint8]:
    # A JPEG can give its brightness alone, at a reduced size, in two thirds of the time. Its EXIF
    # orientation doesn't matter here. Any other file, or any fault, is left to `open_image`.
    with suppress(Exception), Image.open(path, formats=["JPEG"]) as image:
        if image.width * image.height <= MAX_PIXELS:
            image.draft("L", (SIDE * 3 // 2,) * 2)
            return _shrink(image)
    return _shrink(open_image(path))


def _shrink(image: Image.Image) -> NDArray[np.uint8]:
    grey = image if image.mode == "L" else image.convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=4))


def load_signatures(files: Mapping[str, str], cache: Path) -> Signatures:
    """The signatures of image files, given as hash to path. Only unknown content is decoded."""
    folder = cache / "signatures" / f"v{FORMAT}"
    rows = {content: row for row, content in enumerate(files)}
    thumbnails = np.zeros((len(rows), SIDE, SIDE), np.uint8)
    missing = dict(rows)
    for stored in sorted(folder.glob("[!.]*.npy")):
        records = _read(stored)
        for place, content in enumerate(records["hash"].astype(str).tolist()):
            if content in missing:
                thumbnails[missing.pop(content)] = records["thumbnail"][place]

    wanted = list(missing)
    with progress("Reading images", len(wanted)) as advance:
        for start in range(0, len(wanted), PER_FILE):
            contents = wanted[start : start + PER_FILE]
            results = _decode([Path(files[content]) for content in contents])
            for content, result in zip(contents, results, strict=True):
                if result is None:
                    del rows[content]
                else:
                    thumbnails[rows[content]] = result
            _store(folder, {key: thumbnails[rows[key]] for key in contents if key in rows})
            advance(len(contents))
    return Signatures(describe(thumbnails), rows)


def _decode(paths: list[Path]) -> list[NDArray[np.uint8] | None]:
    large = paths[0].is_file() and paths[0].stat().st_size > LARGE_FILE
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1) if large else 1) as pool:
        tasks = [paths[start : start + PER_TASK] for start in range(0, len(paths), PER_TASK)]
        done = pool.map(lambda task: [_thumbnail_if_readable(path) for path in task], tasks)
        return [result for task in done for result in task]


def _thumbnail_if_readable(path: Path) -> NDArray[np.uint8] | None:
    try:
        return thumbnail(path)
    except InputError:
        return None


def _read(stored: Path) -> NDArray[np.void]:
    """A damaged cache file counts as empty: its pictures are decoded and stored again."""
    try:
        records = np.load(stored, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return np.empty(0, RECORD)
    return records if records.dtype == RECORD else np.empty(0, RECORD)


def _store(folder: Path, thumbnails: Mapping[str, NDArray[np.uint8]]) -> None:
    # Files are only ever added, under new names, so audits can share a cache without a lock.
    if thumbnails:
        with atomic(folder / f"{uuid.uuid4().hex}.npy") as partial:
            np.save(partial, np.array(list(thumbnails.items()), RECORD))
