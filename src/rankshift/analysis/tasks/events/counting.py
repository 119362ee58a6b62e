"""A model's calls against the truth: events found and false alarms, or stages' segments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.tasks.events.calls import Calls, Stages
from rankshift.analysis.timeline import Timeline
from rankshift.stats.events import Counts
from rankshift.stats.metrics import safe_divide
from rankshift.stats.runs import Runs, union
from rankshift.stats.tallies import Mask

MIN_OVERLAP = 0.5  # the intersection over union at which a stage's segment is matched
NO_CALLS = Calls(union(), union())


@dataclass(frozen=True)
class TrueEvents:
    """Of one finding."""

    frames: Runs
    events: Runs
    known: Runs  # the frames on which it is scored, present or not
    rejected: Runs | None = None  # of a review, the events that it turned down

    @classmethod
    def of(cls, truth: Timeline, finding: str, rule: EventRule) -> Self:
        """A finding that the truth never names is absent throughout."""
        if finding not in truth.labels:
            none = union()
            return cls(none, none, none, none) if truth.reviewed else cls(none, none, truth.frames)
        marks = truth.values[:, truth.labels.index(finding)]
        frames, unscored = truth.pieces[marks == 1].joined(0), np.isnan(marks)
        known = truth.pieces[~unscored].joined(0) if unscored.any() else truth.frames
        if truth.reviewed:
            return cls(frames, frames, known, truth.pieces[marks == 0].joined(0))
        return cls(frames, frames.joined(rule.bridged(truth.steps)), known)


@dataclass(frozen=True)
class Outcomes:
    """Of one finding's events and alarms."""

    true: TrueEvents
    calls: Calls

    @cached_property
    def right(self) -> Runs:
        return self.calls.frames & self.true.frames

    @cached_property
    def judged(self) -> Runs:
        """The calls on frames that the truth scores."""
        return self.calls.frames & self.true.known

    @cached_property
    def is_found(self) -> Mask:
        return self.right.frames_in(self.true.events) > 0

    @cached_property
    def hits(self) -> Runs:
        return self.calls.alarms[self.right.frames_in(self.calls.alarms) > 0]

    @cached_property
    def false_alarms(self) -> Runs:
        """An alarm of which the truth scores no frame is neither a hit nor false."""
        if (rejected := self.true.rejected) is not None:
            return rejected[self.calls.frames.frames_in(rejected) > 0]
        alarms = self.calls.alarms
        return alarms[(self.right.frames_in(alarms) == 0) & (self.judged.frames_in(alarms) > 0)]


def count_events(outcomes: Sequence[Outcomes], scored: Runs, videos: int) -> Counts:
    """`scored` are the frames that the model has scores for."""
    counts, in_both = Counts.zeros(len(outcomes), videos), {}
    for row, of in enumerate(outcomes):
        if id(known := of.true.known) not in in_both:  # most findings share theirs
            in_both[id(known)] = known.per_video(videos, scored.frames_in(known))
        counts.found[row] = of.true.events.per_video(videos, of.is_found)
        counts.missed[row] = of.true.events.per_video(videos, ~of.is_found)
        counts.false_alarms[row] = of.false_alarms.per_video(videos)
        counts.right_frames[row] = of.right.frames_per_video(videos)
        counts.true_frames[row] = of.true.frames.per_video(videos, scored.frames_in(of.true.frames))
        counts.called_frames[row] = of.judged.frames_per_video(videos)
        counts.frames[row] = in_both[id(known)]
    return counts


def outcomes_of(true: Mapping[str, TrueEvents], calls: Mapping[str, Calls]) -> list[Outcomes]:
    return [Outcomes(events, calls.get(finding, NO_CALLS)) for finding, events in true.items()]


def true_stages(truth: Timeline, stages: Sequence[str]) -> Stages:
    """Frames without a stage, or with several, are not scored."""
    return Stages.of(truth.where(Stages.of(truth, stages).stage >= 0), stages)


def count_stages(true: Stages, called: Stages, stages: int, videos: int) -> Counts:
    counts = Counts.zeros(stages, videos)
    in_both = true.pieces.joined(0) & called.pieces.joined(0)
    counts.frames[:] = frames = in_both.frames_per_video(videos)
    for row in range(stages):
        is_true, is_called = true.frames_of(row) & in_both, called.frames_of(row) & in_both
        counts.right_frames[row] = (is_true & is_called).frames_per_video(videos)
        counts.true_frames[row] = is_true.frames_per_video(videos)
        counts.called_frames[row] = is_called.frames_per_video(videos)
        wanted, given = stage_segments(true, called, row)
        counts.found[row] = _matched(wanted, given).per_video(videos)
        counts.missed[row] = wanted.per_video(videos) - counts.found[row]
        counts.false_alarms[row] = given.per_video(videos) - counts.found[row]
    counts.right_share[:] = safe_divide(counts.right_frames, frames)
    counts.true_share[:] = safe_divide(counts.true_frames, frames)
    return counts


def stage_segments(true: Stages, called: Stages, stage: int) -> tuple[Runs, Runs]:
    """The truth's, and the model's as far as the truth goes."""
    (wanted, of_wanted), (given, of_given) = true.segments, called.segments
    return wanted[of_wanted == stage], given[of_given == stage] & wanted.joined(0)


def _matched(wanted: Runs, given: Runs) -> Runs:
    """The true segments that a called one overlaps enough (Lea et al. 2017)."""
    (own, others), shared = wanted.pairs(given), (wanted & given).lengths
    overlap = shared / (wanted.lengths[own] + given.lengths[others] - shared)
    return wanted[np.unique(own[overlap >= MIN_OVERLAP])]
