"""One cell in the videos of one part, under one rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.tasks.events.calls import Calls, Scores, Stages, flagged
from rankshift.analysis.tasks.events.counting import (
    Outcomes,
    TrueEvents,
    count_events,
    count_stages,
    outcomes_of,
    true_stages,
)
from rankshift.analysis.timeline import Timeline
from rankshift.stats.events import Counts
from rankshift.stats.runs import Runs, union
from rankshift.stats.tallies import Floats

MOST = 0.5  # of the frames. A model whose alarms needlessly cover more finds events by that alone


@dataclass(frozen=True)
class EventTruth:
    timeline: Timeline
    by_finding: Mapping[str, TrueEvents]

    @classmethod
    def of(cls, timeline: Timeline, findings: Sequence[str], rule: EventRule) -> "EventTruth":
        return cls(timeline, {name: TrueEvents.of(timeline, name, rule) for name in findings})

    @cached_property
    def with_any(self) -> Runs:
        """The frames that show some finding."""
        return union(*(true.frames for true in self.by_finding.values()))

    @cached_property
    def known_frames(self) -> Floats:
        """Shape (videos,)."""
        return self.timeline.frames.frames_per_video(len(self.timeline.videos))

    @cached_property
    def true_frames(self) -> Floats:
        """Shape (findings, videos)."""
        videos = len(self.timeline.videos)
        return np.stack([true.frames.frames_per_video(videos) for true in self.by_finding.values()])

    def judge(self, smoothed: Scores, rules: Sequence[EventRule]) -> list["JudgedEvents"]:
        """The `rules` differ only in their least duration."""
        called, steps = smoothed.called(rules[0]), smoothed.timeline.steps
        scored = [name for name in self.by_finding if name in called]
        return [
            JudgedEvents(
                self,
                {n: Calls.by_rule(called[n], rule, steps) for n in scored},
                smoothed.timeline.frames,
            )
            for rule in rules
        ]


@dataclass(frozen=True)
class JudgedEvents:
    truth: EventTruth
    calls: Mapping[str, Calls]
    scored: Runs  # the frames that the model has scores for

    @property
    def videos(self) -> int:
        return len(self.truth.timeline.videos)

    @cached_property
    def outcomes(self) -> list[Outcomes]:
        return outcomes_of(self.truth.by_finding, self.calls)

    @cached_property
    def counts(self) -> Counts:
        return count_events(self.outcomes, self.scored, self.videos)

    @cached_property
    def flagged(self) -> Floats:
        """Per video, the frames that are called for any finding."""
        return flagged(self.calls).frames_per_video(self.videos)

    @cached_property
    def needless_share(self) -> float:
        """Of the frames that lack some finding, those inside an alarm for one that they lack."""
        true = [of.true.events for of in self.outcomes]
        needless = union(*(of.calls.alarms - of.true.events for of in self.outcomes))
        with_all = true[0]
        for events in true[1:]:
            with_all &= events
        timeline = self.truth.timeline
        lacking = (self.scored if timeline.reviewed else self.scored & timeline.frames) - with_all
        return float(needless.frames_in(lacking).sum() / max(lacking.lengths.sum(), 1))


@dataclass(frozen=True)
class StageTruth:
    timeline: Timeline
    names: Sequence[str]

    @cached_property
    def stages(self) -> Stages:
        return true_stages(self.timeline, self.names)

    @property
    def known_frames(self) -> Floats:
        return self.true_frames.sum(axis=0)

    @cached_property
    def true_frames(self) -> Floats:
        """Shape (stages, videos)."""
        videos, stages = len(self.timeline.videos), range(len(self.names))
        return np.stack([self.stages.frames_of(n).frames_per_video(videos) for n in stages])

    def judge(self, smoothed: Scores, rules: Sequence[EventRule]) -> list["JudgedStages"]:
        """The `rules` differ only in their least duration."""
        called = Stages.of(smoothed.timeline, self.names)
        return [JudgedStages(self, called.lasting(rule.min_duration)) for rule in rules]


@dataclass(frozen=True)
class JudgedStages:
    truth: StageTruth
    called: Stages
    needless_share = 0.0

    @cached_property
    def counts(self) -> Counts:
        sizes = len(self.truth.names), len(self.truth.timeline.videos)
        return count_stages(self.truth.stages, self.called, *sizes)
