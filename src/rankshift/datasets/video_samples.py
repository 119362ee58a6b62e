"""Which frames of a dataset's videos are its items."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rankshift.datasets.adapters.listing import Request
from rankshift.datasets.dropped import Dropped, Step
from rankshift.errors import InputError
from rankshift.readers.dicom import DicomFile, is_dicom
from rankshift.readers.hashes import cached_per_file
from rankshift.readers.video import VideoFile
from rankshift.stats.tallies import Floats, Ints

MOST_FILES_NAMED = 20


@dataclass(frozen=True)
class Sample:
    length: int  # of the whole video, in frames
    numbers: Ints  # ascending
    seconds: Floats  # of all its frames, if they were asked for


def dropped_frames(samples: Sequence[Sample], every: int) -> list[Dropped]:
    """Every video keeps some."""
    sampled = sum(len(range(0, sample.length, every)) for sample in samples)
    return [
        Dropped(Step.UNSAMPLED, sum(sample.length for sample in samples) - sampled, 0, str(every)),
        Dropped(Step.DAMAGED, sampled - sum(len(sample.numbers) for sample in samples)),
    ]


def sample_videos(
    paths: Sequence[str], request: Request, timed: bool, warnings: list[str]
) -> list[Sample]:
    """Every Nth frame from the first, without those that can't be decoded."""
    every = request.dataset.every

    def describe(path: Path) -> str:
        if is_dicom(path):  # whose frames are checked with its hash
            cine = DicomFile(path)
            length, seconds, damaged = cine.frames, cine.seconds() or [np.nan], []
        else:
            video = VideoFile(path)
            length, seconds = len(video), video.seconds.tolist()
            damaged = [f.number for f in video.frames(video.numbers[::every]) if f.image is None]
        if len(damaged) == len(range(0, length, every)):
            raise InputError(
                f"{path} has no frame that can be decoded\n  Replace it with a whole copy."
            )
        if timed and np.isnan(seconds).any():
            raise InputError(f"{path} gives its frames no times\n  Give segments as frame numbers.")
        return json.dumps([length, damaged, seconds if timed else []])

    files = [f"{request.root}{os.sep}{path}" for path in paths]
    kind = f"frames of a video, every {every}{', with times' * timed}"
    described, faults = cached_per_file(files, request.cache, kind, describe)
    if faults:
        more = [f"and so for {len(faults) - MOST_FILES_NAMED:,} more videos"]
        named = list(faults.values())[:MOST_FILES_NAMED]
        raise InputError(*named, *more * (len(faults) > MOST_FILES_NAMED))
    samples, lost = [], dict[str, list[int]]()
    for path, (length, damaged, seconds) in zip(paths, map(json.loads, described), strict=True):
        numbers = np.setdiff1d(np.arange(0, length, every), np.array(damaged, np.int64))
        samples.append(Sample(length, numbers, np.array(seconds, float)))
        lost |= {path: damaged} if damaged else {}
    if lost:
        path, damaged = next(iter(lost.items()))
        warnings.append(
            f"{sum(map(len, lost.values())):,} frame(s) of {len(lost):,} video(s) are damaged and "
            f"left out, such as frame {damaged[0]} of '{path}'"
        )
    return samples
