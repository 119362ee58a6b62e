"""Items that are frames of a file, and the hashes of all items."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.datasets.adapters.listing import Request
from rankshift.errors import InputError
from rankshift.readers.clips import check_clip
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.frames import dicom_frames, frames_in
from rankshift.readers.hashes import cached_per_file, check_and_hash
from rankshift.readers.images import is_picture_name, open_image
from rankshift.readers.references import FRAME_MARK, file_of, frame_hash, split_reference
from rankshift.readers.tables.names import column_key
from rankshift.readers.video import VideoFile

FRAME_COLUMNS = ("frame", "framenumber", "frameindex", "frameno")


def with_frames(frame: pd.DataFrame, request: Request, warnings: list[str]) -> pd.DataFrame:
    """A DICOM file of several frames gives an item for each, with the file's label. Frames that
    have no group are grouped by their file, as they are not independent."""
    if request.dataset.media == "clip":
        return frame
    paths = [f"{request.root}{os.sep}{path}" for path in frame["path"].tolist()]
    counts = dicom_frames(paths, request.cache)
    if (sizes := np.array([max(counts.get(path, 1), 1) for path in paths])).max() > 1:
        if column := next((c for c in frame.columns if column_key(c) in FRAME_COLUMNS), None):
            raise InputError(
                f"{request.path}: {frame['path'].iloc[sizes.argmax()]} holds {sizes.max():,} "
                f"frames, and the column '{column}' may say which one a row means\n"
                f"  If it counts them from 0, set `frame: {column}`. Otherwise rename it."
            )
        warnings.append(
            f"{(sizes > 1).sum():,} DICOM file(s) hold several frames. Each of their "
            f"{sizes[sizes > 1].sum():,} frames is an item, with its file's label"
        )
        named = {
            column: [n for row in zip(frame[column], sizes, strict=True) for n in frames_in(*row)]
            for column in ("item", "path")
        }
        frame = frame.iloc[np.repeat(np.arange(len(frame)), sizes)].assign(**named)
        frame = frame.sort_values("item", ignore_index=True)
    if (alone := names_frames(frame["path"]) & (frame["group"] == "")).any():
        frame.loc[alone, "group"] = frame.loc[alone, "item"].map(file_of)
    return frame


def names_frames(paths: pd.Series) -> pd.Series:
    return paths.str.contains(f"{FRAME_MARK}[0-9]+$")


def hash_items(paths: Sequence[str], request: Request) -> tuple[list[str], dict[int, str]]:
    """As `check_and_hash`, for a manifest's paths. Each file is read once, whatever its frames."""
    references = list(map(split_reference, paths))
    whole = [path for path, number in references if number is None]
    framed = list(dict.fromkeys(path for path, number in references if number is not None))

    def on_disk(names: Sequence[str]) -> list[str]:
        return [f"{request.root}{os.sep}{name}" for name in names]

    check = check_clip if request.dataset.media == "clip" else check_image
    hashes, failed = check_and_hash(on_disk(whole), request.cache, check)
    if not framed:
        return hashes, failed
    known = {(path, False): (hashes[i], failed.get(i)) for i, path in enumerate(whole)}
    hashes, failed = check_and_hash(on_disk(framed), request.cache, check_frames)
    known |= {(path, True): (hashes[i], failed.get(i)) for i, path in enumerate(framed)}
    counted, _ = cached_per_file(on_disk(framed), request.cache, "frames", _count_frames)
    counts = {path: int(count or 0) for path, count in zip(framed, counted, strict=True)}
    hashes, failed = [], {}
    for index, (path, number) in enumerate(references):
        digest, fault = known[path, number is not None]
        if not fault and number is not None and number >= counts[path]:
            fault = (
                f"{on_disk([path])[0]} has no frame {number}\n"
                f"  Its frames are numbered from 0 to {counts[path] - 1}."
            )
        hashes.append("" if fault else frame_hash(digest, number))
        if fault:
            failed[index] = fault
    return hashes, failed


def check_image(path: Path) -> None:
    # A JPEG decoded at an eighth of its size is still read to its end.
    open_image(path, min_size=1)


def check_frames(path: Path) -> None:
    """Decodes all of a DICOM file. Of a video, only the frames in use need to be whole."""
    if is_dicom(path):
        DicomFile(path).check()
    elif is_picture_name(path.name):
        raise InputError(f"{path} is a single picture\n  Name no frame of it.")
    else:
        VideoFile(path)


def _count_frames(path: Path) -> str:
    return str(DicomFile(path).frames if is_dicom(path) else len(VideoFile(path)))
