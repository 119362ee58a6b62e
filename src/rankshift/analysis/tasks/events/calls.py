"""What a model calls in each video, by `EventRule`, on runs and for all videos at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rankshift.analysis.decision_rule import ScoreRule
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.timeline import Timeline
from rankshift.stats.runs import SPAN, Runs, moving_mean, union
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import lowest_positive

HALF = 0.5
ANY_SCORE = float(np.finfo(np.float32).tiny)
# None: the top class, or for findings 0.5. Otherwise one for all, or one per finding.
Threshold = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Calls:
    """Of one finding."""

    frames: Runs
    alarms: Runs  # the events that they form

    @classmethod
    def by_rule(cls, called: Runs, rule: EventRule, steps: Ints) -> Self:
        alarms = called.joined(rule.bridged(steps))
        lasts = rule.lasts(alarms.start, alarms.end, steps[alarms.video])
        return cls(called if lasts.all() else called & alarms[lasts], alarms[lasts])


@dataclass(frozen=True)
class Scores:
    """One cell's scores in the videos of one part, and how each frame is decided."""

    timeline: Timeline
    of_findings: bool  # each label has a score of its own; or else a frame has one class
    threshold: Threshold = None
    # Of a scan: what its threshold sees, its own background, and whether that threshold is its own.
    score: ScoreRule | None = None
    silent: tuple[str, ...] = ()
    is_scanned: bool = False

    def smoothed(self, width: int) -> Self:
        """Segments become a vote among the frames of the window."""
        if width < 2 or not self.timeline.values.size:
            return self
        timeline, pieces = self.timeline, self.timeline.pieces
        if not timeline.of_segments:
            values = moving_mean(pieces.start, timeline.values, width)
            return replace(self, timeline=replace(timeline, values=values))
        called = timeline.values >= self._levels(timeline.labels)
        starts, ends, votes = zip(*_votes(pieces, called, width), strict=True)
        voted = Runs(np.concatenate(starts), np.concatenate(ends))
        timeline = replace(timeline, pieces=voted, values=np.concatenate(votes))
        return replace(self, timeline=timeline, threshold=HALF)

    def called(self, rule: EventRule) -> dict[str, Runs]:
        """By finding, the frames that are called, before any event is dropped."""
        timeline, labels, rule = self.timeline, self.timeline.labels, self._own(rule)
        if self.of_findings:
            calls = timeline.values >= self._levels(labels)
        else:
            assert not isinstance(self.threshold, Mapping)
            flagged = None
            if self.threshold is not None:
                flagged = self._risk(rule) >= lowest_positive(self.threshold)
            calls = rule.top_finding(timeline.values, labels, flagged) & self._has_class[:, None]
        return {
            labels[column]: timeline.pieces[calls[:, column]].joined(0)
            for column in np.flatnonzero(rule.is_finding(labels))
        }

    def candidates(self, rule: EventRule) -> Iterator[tuple[str, Runs, Floats]]:
        """By finding, the pieces that some threshold would call, with the scores that it sees."""
        timeline, labels, rule = self.timeline, self.timeline.labels, self._own(rule)
        if not self.of_findings:
            top, risk = rule.top_finding(timeline.values, labels, self._has_class), self._risk(rule)
        for column in np.flatnonzero(rule.is_finding(labels)):
            scores = timeline.values[:, column] if self.of_findings else risk * top[:, column]
            yield labels[column], timeline.pieces[scores > 0], scores[scores > 0]

    def _own(self, rule: EventRule) -> EventRule:
        return replace(rule, negative=(*rule.negative, *self.silent))

    @cached_property
    def _has_class(self) -> np.ndarray:
        return self.timeline.values.sum(axis=1) > 0

    def _risk(self, rule: EventRule) -> Floats:
        """The summed probability of all findings, as in a yes-or-no question."""
        if self.score:
            return self.score.scores(self.timeline.values, self.timeline.labels)
        columns = np.flatnonzero(rule.is_finding(self.timeline.labels))
        return sum((self.timeline.values[:, c] for c in columns), np.zeros(len(self._has_class)))

    def _levels(self, labels: Sequence[str]) -> Floats:
        """A segment is a call as it stands, whatever its score, unless a threshold is given."""
        default, given = ANY_SCORE if self.timeline.of_segments else HALF, self.threshold
        by_label = given if isinstance(given, Mapping) else dict.fromkeys(labels, given)
        levels = [default if (own := by_label.get(label)) is None else own for label in labels]
        return lowest_positive(np.array(levels).clip(ANY_SCORE * self.timeline.of_segments))


def _votes(pieces: Runs, called: np.ndarray, width: int) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For one video at a time, pieces within which no label crosses half of the votes."""
    for video in np.unique(pieces.video):
        rows = pieces.video == video
        frames = pieces[rows].frames()
        shares = moving_mean(frames, np.repeat(called[rows], pieces[rows].lengths, axis=0), width)
        state = np.column_stack([shares >= HALF, shares > 0, shares.argmax(axis=1)])
        first = np.flatnonzero(np.append(True, (state[1:] != state[:-1]).any(axis=1)))
        yield frames[first], frames[np.append(first[1:], len(frames)) - 1], shares[first]


@dataclass(frozen=True)
class Stages:
    """Pieces of videos, each with the index of its stage, or -1 for none or for several."""

    pieces: Runs
    stage: Ints
    steps: Ints

    @classmethod
    def of(cls, timeline: Timeline, stages: Sequence[str]) -> Self:
        values = np.zeros((len(timeline.values), len(stages)))
        for index, name in enumerate(stages):
            if name in timeline.labels:
                values[:, index] = np.nan_to_num(timeline.values[:, timeline.labels.index(name)])
        has_one = (values.sum(axis=1) > 0) & ((values == 1).sum(axis=1) < 2)
        stage = np.where(has_one, values.argmax(axis=1), -1)
        return cls(timeline.pieces, stage, timeline.steps)

    def lasting(self, min_duration: int) -> Self:
        """A stretch that is too short stays in the stage before it, or else takes the next."""
        if min_duration < 2:
            return self
        segments, stage = self.segments
        lasting = pd.Series(stage).where(segments.lengths >= min_duration)
        filled = lasting.groupby(segments.video).ffill().groupby(segments.video).bfill()
        stage = filled.fillna(pd.Series(stage)).to_numpy(np.intp)
        within = np.searchsorted(segments.start, self.pieces.start, "right") - 1
        return replace(self, stage=stage[within])

    def frames_of(self, stage: int) -> Runs:
        return self.pieces[self.stage == stage].joined(0)

    @cached_property
    def segments(self) -> tuple[Runs, Ints]:
        """The stretches of one stage, and that stage. Each lasts until the next begins."""
        video = self.pieces.video
        first = np.flatnonzero(
            np.diff(video * (self.stage.max(initial=0) + 2) + self.stage, prepend=-2)
        )
        last = np.append(first[1:], len(video))[: len(first)] - 1
        start = self.pieces.start[first]
        end = self.pieces.end[last] + self.steps[video[last]] - 1
        follows = np.flatnonzero(np.diff(start) < SPAN // 2)
        end[follows] = start[follows + 1] - 1
        return Runs(start, end), self.stage[first]


def flagged(calls: Mapping[str, Calls]) -> Runs:
    """The frames that are called for any finding."""
    return union(*(of_finding.frames for of_finding in calls.values()))
