"""The truth of a target's whole videos, on its way from the manifests to the analysis."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from rankshift.analysis.timeline import Timeline
from rankshift.columns.videos import FRAME, VIDEO
from rankshift.datasets.adapters.listing import Segment
from rankshift.datasets.manifest import Manifest
from rankshift.readers.references import file_of, split_reference


def whole_videos(items: pd.DataFrame, manifests: Mapping[str, Manifest]) -> tuple[Segment, ...]:
    """The segments of these items' videos, which are named as the items name them.

    Nothing unless they are all the sampled frames of videos with segments: events among frames
    that a cap or a filter chose would count as missed.
    """
    segments: list[Segment] = []
    for dataset, own in items.groupby("dataset"):
        if not (manifest := manifests[str(dataset)]).segments:
            return ()
        files = own["path"].map(file_of)
        if manifest.frame["path"].map(file_of).isin(set(files)).sum() != len(own):
            return ()
        first = ~files.duplicated()
        names = dict(zip(files[first], own["item"][first].map(file_of), strict=True))
        segments += [
            s._replace(video=names[s.video]) for s in manifest.segments if s.video in names
        ]
    return tuple(segments)


def with_positions(truth: pd.DataFrame) -> pd.DataFrame:
    """With each item's video and frame number, by which the analysis knows to score events."""
    videos, numbers = zip(*map(split_reference, truth["item"].tolist()), strict=True)
    return truth.assign(**{VIDEO: list(videos), FRAME: np.array(numbers, np.int64)})


def timeline_of(stored: Iterable[Sequence], findings: Sequence[str]) -> Timeline | None:
    """From segments as JSON holds them. Of `findings`, some may occur in none."""
    if not (segments := [Segment(*entry) for entry in stored]):
        return None
    labels = sorted({*findings, *(label for segment in segments for label in segment.labels)})
    marks = np.array([[label in segment.labels for label in labels] for segment in segments], bool)
    start, end = np.array([(segment.start, segment.end) for segment in segments], float).T
    return Timeline.from_segments(pd.Series([s.video for s in segments]), start, end, labels, marks)
