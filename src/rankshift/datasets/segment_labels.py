"""From segments to the labels of a video's sampled frames. What no segment covers is background."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from rankshift.columns.videos.segments import Segments
from rankshift.config.data import Dataset
from rankshift.datasets.dataset_marks import unmatched_findings
from rankshift.datasets.video_samples import Sample
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Ints, Mask

BACKGROUND = "background"
USUAL_BACKGROUNDS = (
    BACKGROUND,
    "normal",
    "healthy",
    "negative",
    "none",
    "no finding",
    "normal clean mucosa",
)
TIME_TOLERANCE = 1e-6  # so that a frame shown at 0.12 s is in a segment that starts there

Piece = tuple[int, int, tuple[str, ...]]  # the first frame, the last, and their labels


@dataclass(frozen=True)
class VideoLabels:
    """Arrays are for the sampled frames of all videos, one video after the other."""

    classes: list[str]  # "" where the dataset has findings
    marks: pd.DataFrame | None
    rows: Ints  # the position in the table of a segment that holds the frame, or -1
    pieces: list[list[Piece]]  # by video: the truth of all its frames, sampled or not


def label_videos(
    segments: Segments,
    videos: Sequence[str],
    samples: Sequence[Sample],
    dataset: Dataset,
    warnings: list[str],
) -> VideoLabels:
    """`videos` are named as in the `segments`, and each has one of the `samples`."""
    names, marks = _labels(segments, dataset, warnings)
    is_unknown = segments.marks @ _among(segments.labels, dataset.missing)
    rest = "" if dataset.findings else _rest_class(names, dataset)
    rows_of = pd.Series(segments.video.to_numpy()).groupby(segments.video.to_numpy()).indices
    sampled, holders, unknown, pieces, unsampled = [], [], [], [], 0
    for video, sample in zip(videos, samples, strict=True):
        own = np.zeros((sample.length, len(names)), bool)
        holder, lacks_label = np.full(sample.length, -1), np.zeros(sample.length, bool)
        for row, first, last in _in_frames(segments, rows_of[video], sample):
            own[first : last + 1] |= marks[row]
            holder[first : last + 1] = row
            lacks_label[first : last + 1] |= is_unknown[row]
            start, stop = np.searchsorted(sample.numbers, [first, last + 1])
            unsampled += bool(start == stop and marks[row].any())
        sampled.append(own[sample.numbers])
        holders.append(holder[sample.numbers])
        unknown.append(lacks_label[sample.numbers])
        pieces.append(list(_pieces(own, names, rest)))
    if unsampled:
        warnings.append(
            f"{unsampled:,} segment(s) hold no sampled frame. They train nothing, and on a target "
            "they count as missed. To see them, lower `every`"
        )
    present, rows, is_blank = map(np.concatenate, (sampled, holders, unknown))
    if dataset.findings:
        found = pd.DataFrame(present, columns=names).astype(np.float32)
        return VideoLabels([""] * len(rows), found.mask(is_blank[:, None] & ~present), rows, pieces)
    is_rest = ~present.any(axis=1) & ~is_blank
    if is_rest.any() and dataset.rest_class is None:
        warnings.append(
            f"{is_rest.sum():,} of {len(rows):,} frames lie in no labelled segment, and get the "
            f"class '{rest}'. `rest_class` names another, or with '' none"
        )
    choice = np.column_stack([is_blank, present, is_rest]).argmax(axis=1)
    return VideoLabels(np.array(["", *names, rest])[choice].tolist(), None, rows, pieces)


def _among(labels: Sequence[str], names: Sequence[str]) -> Mask:
    return np.isin(list(map(name_key, labels)), list(map(name_key, names)))


def _labels(segments: Segments, dataset: Dataset, warnings: list[str]) -> tuple[list[str], Mask]:
    """The dataset's classes or findings, and each segment's marks of them."""
    kept = ~_among(segments.labels, [*dataset.missing, *dataset.negative])
    names, marks = list(compress(segments.labels, kept)), segments.marks[:, kept]
    if named := list(dataset.named_findings):
        warnings += unmatched_findings(named, names)
        return named, np.column_stack([marks[:, _among(names, [n])].any(axis=1) for n in named])
    if dataset.findings and not names:
        raise InputError(f"{segments.table.path}: no segment has a finding\n  Fill them in.")
    if dataset.findings:
        warnings.append(f"took {len(names)} finding(s): {', '.join(names)}")
    return names, marks


def _rest_class(classes: Sequence[str], dataset: Dataset) -> str:
    """As the table spells it, if it has that class."""
    wanted = USUAL_BACKGROUNDS if dataset.rest_class is None else [dataset.rest_class]
    return next(compress(classes, _among(classes, wanted)), wanted[0])


def _in_frames(segments: Segments, rows: Ints, sample: Sample) -> Iterator[tuple[int, int, int]]:
    """The row, first frame and last frame of each of a video's segments."""
    for row in rows[~np.isnan(segments.start[rows])].tolist():
        start, end = segments.start[row], segments.end[row]
        if segments.in_seconds:
            times = sample.seconds + TIME_TOLERANCE
            first, last = (np.searchsorted(times, [start, end]) - [0, 1]).tolist()
            # Annotations give a video's end in whole seconds.
            limit = sample.seconds[-1] + np.diff(sample.seconds).max(initial=0)
            is_beyond, ending = start > limit or end > limit + 1, f"{limit:.2f} s"
        else:
            first, last = int(start), int(end)
            is_beyond, ending = last >= sample.length, f"frame {sample.length - 1}"
        if is_beyond:
            video = segments.video.iloc[row]
            cause = f"the segment ends at {end:.10g}, but '{video}' ends at {ending}"
            fix = "Check that the video is whole. Frames count from 0, and `end` is the last one."
        else:
            cause, fix = f"no frame is shown from {start:.10g} to {end:.10g} s", "Lengthen it."
        if is_beyond or last < first:
            raise segments.table.fault(np.arange(len(segments.table)) == row, cause, fix)
        yield row, first, last


def _pieces(marks: Mask, names: Sequence[str], rest: str) -> Iterator[Piece]:
    starts = [0, *(np.flatnonzero((marks[1:] != marks[:-1]).any(axis=1)) + 1).tolist()]
    for first, stop in zip(starts, [*starts[1:], len(marks)], strict=True):
        yield first, stop - 1, tuple(compress(names, marks[first])) or (rest,) * bool(rest)
