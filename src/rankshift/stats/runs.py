"""Stretches of frames, so that the work grows with their number and not with a video's length.

All videos lie on one axis, each `SPAN` places after the last, and so no stretch joins two.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rankshift.stats.tallies import Floats, Ints, Mask

SPAN = 2**32
LAST_FRAME = 2**30  # also the most that a gap or a window may be
_WHOLE = 2.0**40  # a probability of 1, in fixed point


def places(videos: Ints, frames: Ints) -> Ints:
    """On the axis, from the videos' indices and the frame numbers."""
    return videos.astype(np.int64) * SPAN + frames


@dataclass(frozen=True)
class Runs:
    """Stretches in order, none overlapping another. `end` is included. Shapes are (runs,)."""

    start: Ints
    end: Ints

    @classmethod
    def covering(cls, start: Ints, end: Ints) -> Self:
        """The frames of any stretches, which may overlap and be in any order."""
        order = np.argsort(start, kind="stable")
        return cls(start[order], np.maximum.accumulate(end[order])).joined(0)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, kept: Mask | Ints | slice) -> "Runs":
        return Runs(self.start[kept], self.end[kept])

    @property
    def video(self) -> Ints:
        return self.start // SPAN

    @property
    def lengths(self) -> Ints:
        return self.end - self.start + 1

    def joined(self, gap: int | Ints) -> Self:
        """Those with at most `gap` frames between them as one. It may be an array, by video."""
        allowed = gap[self.video[1:]] if isinstance(gap, np.ndarray) else gap
        apart = np.flatnonzero(self.start[1:] - self.end[:-1] - 1 > allowed)
        start = np.concatenate([self.start[:1], self.start[apart + 1]])
        return type(self)(start, np.concatenate([self.end[apart], self.end[-1:]]))

    def frames_in(self, stretches: "Runs") -> Ints:
        """How many of these runs' frames lie in each of the `stretches`."""
        return self._frames_before(stretches.end + 1) - self._frames_before(stretches.start)

    def pairs(self, other: "Runs") -> tuple[Ints, Ints]:
        """The indices, here and in `other`, of every two runs that share a frame. In order."""
        first = np.searchsorted(other.end, self.start)
        counts = np.searchsorted(other.start, self.end, "right") - first
        return np.repeat(np.arange(len(self)), counts), _ranges(first, counts)

    def __and__(self, other: "Runs") -> "Runs":
        own, others = self.pairs(other)
        start = np.maximum(self.start[own], other.start[others])
        return Runs(start, np.minimum(self.end[own], other.end[others]))

    def __sub__(self, other: "Runs") -> "Runs":
        between = Runs(np.append(-1, other.end + 1), np.append(other.start - 1, 2**62))
        return self & between[between.lengths > 0]

    def frames(self) -> Ints:
        """Every frame's place."""
        return _ranges(self.start, self.lengths)

    def per_video(self, videos: int, values: Ints | Floats | Mask | None = None) -> Floats:
        """The runs' `values` summed by video, or else their number: shape (videos,)."""
        return np.bincount(self.video, values, videos).astype(np.float64)

    def frames_per_video(self, videos: int) -> Floats:
        return self.per_video(videos, self.lengths)

    @cached_property
    def _summed(self) -> Ints:
        return np.append(0, self.lengths.cumsum())

    def _frames_before(self, place: Ints) -> Ints:
        begun = np.searchsorted(self.start, place)
        return self._summed[begun] - (np.append(-1, self.end)[begun] - place + 1).clip(0)


def union(*runs: Runs) -> Runs:
    none = np.empty(0, np.int64)
    start = np.concatenate([none, *(some.start for some in runs)])
    return Runs.covering(start, np.concatenate([none, *(some.end for some in runs)]))


def _ranges(first: Ints, counts: Ints) -> Ints:
    """`counts` whole numbers from each of `first` on."""
    return np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


def moving_mean(frames: Ints, probabilities: Floats, width: int) -> Floats:
    """Each frame's mean over those of `frames` (frames,) that are at most `width // 2` away.

    `probabilities` has shape (frames, classes). The sums are in fixed point, so that a frame's
    mean is the same to the last bit wherever the array begins.
    """
    if width < 2:
        return probabilities
    first = np.searchsorted(frames, frames - width // 2)
    stop = np.searchsorted(frames, frames + width // 2, "right")
    sums = np.zeros((len(frames) + 1, probabilities.shape[1]), np.int64)
    # Rounded up, so that a steady score still reaches a threshold that it equals.
    np.cumsum(np.ceil(probabilities * _WHOLE).astype(np.int64), axis=0, out=sums[1:])
    return (sums[stop] - sums[first]) / ((stop - first)[:, None] * _WHOLE)


def usual_step(frames: Ints) -> int:
    """The median distance between frame numbers that ascend."""
    distances = np.sort(np.diff(frames))
    return int(distances[(len(distances) - 1) // 2]) if len(distances) else 1
