"""Whole videos as pieces, each a frame or a segment, with a mark or a score per label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rankshift.stats.runs import SPAN, Runs, places
from rankshift.stats.tallies import Floats, Ints, Mask

REGULAR = 0.9  # the share of the distances between rows that must agree on a step
FEW_ROWS = 10  # a shorter video takes the step of the whole table


@dataclass(frozen=True)
class Timeline:
    """A truth's marks (1, 0, or NaN where a label is not scored), or a model's scores.

    Nothing is known of a frame that lies in no piece.
    """

    videos: tuple[str, ...]  # in the order of the axis in `stats/runs.py`
    pieces: Runs
    labels: tuple[str, ...]
    values: Floats  # (pieces, labels)
    steps: Ints  # (videos,): N where only every Nth frame is given
    of_segments: bool = False
    reviewed: bool = False  # it holds only what a model flagged and a reader then judged

    @classmethod
    def of_frames(
        cls, video: pd.Series, frame: Ints, labels: Sequence[str], values: Floats
    ) -> Self:
        """From a row per frame, in any order."""
        index, videos = pd.factorize(video, sort=True)
        place = places(index, frame)
        if (np.diff(place) < 0).any():
            order = np.argsort(place, kind="stable")
            place, values = place[order], values[order]
        steps = _steps(place, len(videos))
        return cls(tuple(videos), Runs(place, place), tuple(labels), values, steps)

    @classmethod
    def from_segments(
        cls, video: pd.Series, start: Floats, end: Floats, labels: Sequence[str], values: Floats
    ) -> Self:
        """From a row per segment, with frame numbers. Where segments overlap, the highest value
        counts. A row with NaN for its ends only names its video."""
        index, videos = pd.factorize(video, sort=True)
        placed = start <= end
        first, last = (
            places(index[placed], ends[placed].astype(np.int64)) for ends in (start, end)
        )
        cuts = np.unique(np.concatenate([first, last + 1]))
        pieces = Runs(cuts[:-1], cuts[1:] - 1)
        segment, piece = Runs(first, last).pairs(pieces)
        filled = np.zeros((len(pieces), len(labels)), np.float32 if values.dtype == bool else float)
        if (is_covered := np.bincount(piece, minlength=len(pieces))).max(initial=0) > 1:
            np.maximum.at(filled, piece, values[placed][segment])
        else:
            filled[piece] = values[placed][segment]
        kept, steps = is_covered > 0, np.ones(len(videos), np.int64)
        return cls(tuple(videos), pieces[kept], tuple(labels), filled[kept], steps, True)

    @cached_property
    def frames(self) -> Runs:
        return self.pieces.joined(0)

    @property
    def extent(self) -> Runs:
        """Each video from its first frame to its last."""
        return self.pieces.joined(SPAN // 2)

    @property
    def is_whole(self) -> bool:
        """Segments with gaps may well end long before their video does."""
        has_no_gap = len(self.frames) == len(self.videos) < len(self.pieces)
        return not self.of_segments or (has_no_gap and not self.reviewed)

    @property
    def reach(self) -> Runs:
        """The frames, with each standing for those up to the next step."""
        frames = self.frames
        return Runs.covering(frames.start, frames.end + self.steps[frames.video] - 1)

    def piece_at(self, frames: Ints) -> Ints:
        """The index of each frame's piece, or -1. `frames` are places on the axis."""
        piece = np.searchsorted(self.pieces.start, frames, "right") - 1
        return np.where(frames <= np.append(self.pieces.end, -1)[piece], piece, -1)

    def label_at(self, frames: Ints, background: str = "") -> pd.Series:
        """Of a truth in which a frame has one label, or none."""
        marked = np.column_stack([self.values == 1, np.ones(len(self.values), bool)]).argmax(axis=1)
        codes = np.append(marked, -1)[self.piece_at(frames)]
        return pd.Series([*self.labels, background], dtype=str).take(codes).reset_index(drop=True)

    def where(self, kept: Mask | slice) -> Self:
        return replace(self, pieces=self.pieces[kept], values=self.values[kept])

    def on(self, videos: Sequence[str]) -> Self:
        """On the axis of these videos, which are sorted. It loses any others."""
        if tuple(videos) == self.videos:
            return self
        index = pd.Index(videos).get_indexer(pd.Index(self.videos))
        kept = self.where(index[self.pieces.video] >= 0)
        shift = (index[kept.pieces.video] - kept.pieces.video) * SPAN
        steps = np.ones(len(videos), np.int64)
        steps[index[index >= 0]] = self.steps[index >= 0]
        pieces = Runs(kept.pieces.start + shift, kept.pieces.end + shift)
        return replace(kept, videos=tuple(videos), pieces=pieces, steps=steps)

    def filled(self, stretches: Runs) -> Self:
        """With pieces that have no label, wherever the `stretches` have no piece."""
        added = stretches - self.frames
        at = np.searchsorted(self.pieces.start, added.start)
        start, end = np.insert(self.pieces.start, at, added.start), self.pieces.end
        pieces = Runs(start, np.insert(end, at, added.end))
        return replace(self, pieces=pieces, values=np.insert(self.values, at, 0, axis=0))


def _steps(place: Ints, videos: int) -> Ints:
    within = np.diff(place) < SPAN // 2
    distances, video = np.diff(place)[within], place[1:][within] // SPAN
    overall = _step(distances) if len(distances) >= FEW_ROWS / 2 else 1
    by_video = np.split(distances, np.searchsorted(video, np.arange(1, videos)))
    return np.array([_step(own) if len(own) >= FEW_ROWS else overall for own in by_video])


def _step(distances: Ints) -> int:
    """1 unless they are regular. One frame a second, at 29.97 a second, gives 29s among 30s."""
    usual = int(np.median(distances))
    near = distances[np.abs(distances - usual) <= (usual >= 5)]
    return int(near.max()) if len(near) >= REGULAR * len(distances) else 1
