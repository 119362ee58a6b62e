"""A target as whole videos, with each cell's counts per video."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rankshift.analysis.cell_means import seed_effects, seed_variance
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.evidence import CellKey, Predictions
from rankshift.analysis.facts import Reason
from rankshift.analysis.tasks.events.calls import Scores
from rankshift.analysis.tasks.events.judging import (
    MOST,
    EventTruth,
    JudgedEvents,
    JudgedStages,
    StageTruth,
)
from rankshift.analysis.tasks.events.timelines import Videos
from rankshift.analysis.views import FEW, ClassMix, TargetView, Variation
from rankshift.config.events import FALSE_ALARMS, FLAGGED_SHARE
from rankshift.stats.estimates import Trials
from rankshift.stats.events import (
    EVENT_FORMULAS,
    STAGE_FORMULAS,
    Counts,
    VideoTallier,
    rate_interval,
    summed_by_unit,
)
from rankshift.stats.metrics import Formula
from rankshift.stats.tallies import Floats, Ints, Tally

MIXED = "(mixed)"  # a column's value for a video whose frames differ in it


@dataclass(frozen=True)
class VideoCell:
    """One cell in one part."""

    predictions: Predictions
    scores: Scores
    rule: EventRule
    judged: JudgedEvents | JudgedStages

    @property
    def counts(self) -> Counts:
        return self.judged.counts

    @property
    def scored_frames(self) -> Floats:
        return self.scores.timeline.frames.frames_per_video(len(self.scores.timeline.videos))


@dataclass(frozen=True)
class CellCounts:
    classes: tuple[str, ...]
    counts: Counts
    units: Ints

    @property
    def predicted(self) -> Ints:
        raise TypeError("a video has no one class")

    def tallier(self, size: int, mix: ClassMix | None = None) -> VideoTallier:
        return VideoTallier(self.counts, self.units, size)

    def at_mixes(self, tallier: Any, mixes: list[ClassMix]) -> Tally:
        raise TypeError("videos have no class mix")


PerVideo = Callable[[VideoCell], Any]  # gives an array with the videos on its last axis


@dataclass(frozen=True)
class VideoView(TargetView):
    """Its parts have each video's first row, and in place of a `truth` that video's index."""

    exclusive: ClassVar[bool] = False
    unseen_groups: ClassVar[int] = 1  # that an interval allows for
    is_pooled: bool = True
    title: str = ""  # its space's name
    videos: Mapping[str, Videos] = field(default_factory=dict)  # by part
    truths: Mapping[str, EventTruth | StageTruth] = field(default_factory=dict)
    judged: Mapping[tuple[CellKey, str], VideoCell] = field(default_factory=dict)
    tuned_here: frozenset[str] = frozenset()  # the models whose decision was set on these videos

    @property
    def space_name(self) -> str:
        return self.title

    @property
    def exclusions(self) -> Mapping[str, int]:
        return {}

    @property
    def is_review(self) -> bool:
        return any(videos.truth.reviewed for videos in self.videos.values())

    @cached_property
    def size(self) -> int:
        """The frames that the truth knows."""
        return int(sum(self.truths[n].known_frames[p.truth].sum() for n, p in self.parts.items()))

    @cached_property
    def class_sizes_by_part(self) -> dict[str, dict[str, tuple[int, int]]]:
        return {name: self._sizes([name]) for name in self.parts}

    @cached_property
    def class_sizes(self) -> dict[str, tuple[int, int]]:
        """Each label's true frames, and the groups that they lie in."""
        return self._sizes(list(self.parts))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.class_sizes)

    def _sizes(self, parts: Sequence[str]) -> dict[str, tuple[int, int]]:
        frames = np.hstack([self.truths[n].true_frames[:, self.parts[n].truth] for n in parts])
        units = np.concatenate([self.parts[name].units for name in parts])
        return {
            label: (int(own.sum()), len(np.unique(units[own > 0])))
            for label, own in zip(self.classes, frames, strict=True)
            if own.any()
        }

    def column(self, name: str, part: str) -> pd.Series:
        """A video leaks if any of its frames does."""
        by_video = self.target.parts[part][name].groupby(self.videos[part].of_row)
        if name == "leaked":
            return by_video.any().iloc[self.parts[part].truth]
        values = by_video.first().astype(object).mask(by_video.nunique(dropna=False) > 1, MIXED)
        return values.iloc[self.parts[part].truth]

    def is_defined(self, formula: Formula, predictions: Predictions) -> bool:
        return True

    def is_optimistic(self, model: str, metric: str) -> bool:
        return model in self.tuned_here

    def scored_cell(self, predictions: Predictions) -> CellCounts:
        part, cell = self.parts[predictions.part], self.judged[predictions.key, predictions.part]
        return CellCounts(self.classes, cell.counts.where(part.truth), part.units)

    def ranked_cells(self, model: str) -> list[VideoCell]:
        return [self.judged[c.key, c.part] for c in self.predictions[model] if not c.repeat]

    def per_video(self, model: str, value: PerVideo) -> Floats:
        """The mean over the cells that score each part, for one part's videos after another's."""
        by_part = defaultdict(list)
        for cell in self.ranked_cells(model):
            name = cell.predictions.part
            by_part[name].append(value(cell)[..., self.parts[name].truth])
        return np.concatenate([np.mean(values, axis=0) for values in by_part.values()], axis=-1)

    def per_group(self, model: str, value: PerVideo) -> Floats:
        """As `per_video`, summed over the videos of each unit."""
        parts = dict.fromkeys(cell.predictions.part for cell in self.ranked_cells(model))
        units = np.concatenate([self.parts[name].units for name in parts])
        return summed_by_unit(self.per_video(model, value), units, self.units.size)

    @cached_property
    def _totals(self) -> dict[str, Floats]:
        """By model: each unit's events found and missed, false alarms, and true and called frames.
        Shape (5, units)."""

        def totals(cell: VideoCell) -> Floats:
            c = cell.counts
            return np.sum([c.found, c.missed, c.false_alarms, c.true_frames, c.called_frames], 1)

        return {m: self.per_group(m, totals) for m in self.predictions if self.ranked_cells(m)}

    def variation(self, metric: str, models: Sequence[str]) -> Variation:
        """A few videos tend to hold most of the events, and a sample that lacks them shows too
        little spread. So the intervals allow for one more group, as those of rare classes do."""
        by_model = np.stack([self._totals[model] for model in models], axis=1)
        found, missed, false_alarms, true_frames, called = by_model
        events, alarms = (found + missed).max(axis=0), found + false_alarms
        units, trials = self.present, None
        if metric == "event_sensitivity":
            units = np.flatnonzero(events)
            trials = Trials(events.sum(), len(units), unseen_failure=True)
        elif metric == "event_precision":
            trials = Trials(alarms.sum(axis=1), (alarms > 0).sum(axis=1), unseen_failure=True)
        reasons: list[Reason | None] = []
        for errors, calls in zip((missed + false_alarms).sum(1), called.sum(1), strict=True):
            if self.target.is_remnant:
                reasons.append(Reason.REMNANT)
            elif not calls:
                reasons.append(Reason.CONSTANT)
            elif metric in ("event_f1", "segmental_f1") and not errors:
                reasons.append(Reason.PERFECT)
            else:
                is_thin = trials is None and np.count_nonzero(events) <= FEW
                reasons.append(Reason.FEW_EVENTS if is_thin else None)
        varies = any(part.units.min() < part.units.max() for part in self.parts.values())
        weights = true_frames.max(axis=0) if metric.startswith("frame_") else events
        share = float(np.square(weights).sum() / weights.sum() ** 2) if weights.any() else 1
        effect = share * self.unseen_groups
        return Variation(units, varies, trials, effect, True, reasons, either_way=True)


def _summed(name: str) -> PerVideo:
    return lambda cell: getattr(cell.counts, name).sum(axis=0)


@dataclass(frozen=True)
class EventView(VideoView):
    """Its `classes` are the findings."""

    task: ClassVar[str] = "events"

    @property
    def formulas(self) -> Mapping[str, Formula]:
        """What a model missed is not among the events that a reader reviewed."""
        only = {"event_precision": EVENT_FORMULAS["event_precision"]}
        return only if self.is_review else EVENT_FORMULAS

    @property
    def has_length(self) -> bool:
        return all(videos.has_length for videos in self.videos.values())

    def needless_share(self, model: str) -> float:
        return float(np.mean([cell.judged.needless_share for cell in self.ranked_cells(model)]))

    @cached_property
    def flag_most(self) -> list[str]:
        ranked = (model for model in self.predictions if self.ranked_cells(model))
        return [model for model in ranked if self.needless_share(model) > MOST]

    def rate(self, model: str, name: str, tail: float) -> tuple[float, float, float]:
        """One of the UPPER_LIMITS, with ends that each miss with the chance `tail`."""
        amount, size = RATES[name]
        of_cells = [
            (cell.predictions, np.array([amount(cell).sum() / max(size(cell).sum(), 1)]))
            for cell in self.ranked_cells(model)
        ]
        of_seeds = float(seed_variance(seed_effects(of_cells))[0])
        by_group = self.per_group(model, amount), self.per_group(model, size)
        if name == FALSE_ALARMS:
            return rate_interval(*by_group, tail, of_seeds)
        value, low, high = rate_interval(*by_group, tail, of_seeds, worst_rate=1 / 3)
        return value, low * self.has_length, float(np.minimum(high, 1))


@dataclass(frozen=True)
class StageView(VideoView):
    """Its `classes` are the stages."""

    task: ClassVar[str] = "stages"
    unseen_groups: ClassVar[int] = 2  # a video that goes wrong does so in many stages at once

    @property
    def formulas(self) -> Mapping[str, Formula]:
        return STAGE_FORMULAS

    @property
    def exclusions(self) -> Mapping[str, int]:
        known = sum(int(videos.truth.frames.lengths.sum()) for videos in self.videos.values())
        return {"no stage, or several": known - self.size}


def _flagged(cell: VideoCell) -> Floats:
    assert isinstance(cell.judged, JudgedEvents)
    return cell.judged.flagged


# What is counted in each video, and what it is a rate of.
RATES: Mapping[str, tuple[PerVideo, PerVideo]] = {
    FALSE_ALARMS: (_summed("false_alarms"), lambda cell: np.ones(cell.counts.found.shape[1])),
    FLAGGED_SHARE: (_flagged, lambda cell: cell.scored_frames),
}
