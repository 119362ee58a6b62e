"""The tasks of whole videos: the events that a model finds, and the stages that it tells apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankshift.analysis import slices
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import ModelScores, Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.building import build_views
from rankshift.analysis.tasks.events.details import add_events, add_stages
from rankshift.analysis.tasks.events.views import EventView, StageView, VideoView
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.views import TargetView
from rankshift.config.analysis import Options
from rankshift.config.events import DEFAULT_METRIC, FALSE_ALARMS, OF_VIDEOS
from rankshift.errors import InputError, option
from rankshift.stats.events import EVENT_FORMULAS, STAGE_FORMULAS

OF_FRAMES = ("per_group", "prevalence", "class_mix", "interval", "order")  # options


class _VideoTask(Task):
    def chance_metric(self, metric: str) -> str:
        return "frame_mcc"

    def leading_metric(self, requested: str, scored: Mapping[str, int]) -> str:
        """A review gives only precision."""
        return next(metric for metric in (requested, *self.formulas) if scored.get(metric))

    def add_details(
        self, tables: TableBuilder, view: Any, rankings: Mapping[str, Ranking], options: Options
    ) -> None:
        (add_events if isinstance(view, EventView) else add_stages)(tables, view)
        for column in options.subgroups:
            slices.add_subgroups(tables, view, column, rankings)


class EventTask(_VideoTask):
    """It makes the views of stages too, as both come from the same timelines."""

    formulas = EVENT_FORMULAS
    barred_for = Reason.FLAGS_MOST

    def views(
        self,
        tables: TableBuilder,
        evidence: Evidence,
        earlier: Sequence[TargetView],
        options: Options,
    ) -> list[VideoView]:
        views = build_views(tables, evidence, earlier, options)
        if not evidence.chosen_from:  # A final model may have trained on all videos.
            _check_is_scored(views, bool(earlier), options)
        for view in views:
            if isinstance(view, EventView) and view.flag_most:
                tables.caveat(facts.FlagsMost(view.flag_most, target=view.target.name))
        return views

    def beats_guessing(
        self, metric: str, on_target: Mapping[str, ModelScores], barred: Any
    ) -> bool:
        """A review can't tell."""
        return "frame_mcc" not in on_target or super().beats_guessing(metric, on_target, barred)

    def barred(self, in_space: Sequence[Ranking], metric: str) -> Mapping[str, set[str]]:
        views = (r.view for r in in_space if r.metric == metric and metric.startswith("event_"))
        return {v.target.name: set(v.flag_most) for v in views if isinstance(v, EventView)}

    def upper_limit(
        self, view: EventView, metric: str, tail: float
    ) -> Mapping[str, tuple[float, float, float]]:
        """A model whose alarms cover the video has few of them, which shows nothing."""
        if metric == FALSE_ALARMS and view.is_review:
            return {}
        rates = {model: view.rate(model, metric, tail) for model in view.predictions}
        for model in view.flag_most if metric == FALSE_ALARMS else ():
            rates[model] = (*rates[model][:2], np.nan)
        return rates


class StageTask(_VideoTask):
    formulas = STAGE_FORMULAS

    def views(
        self,
        tables: TableBuilder,
        evidence: Evidence,
        earlier: Sequence[TargetView],
        options: Options,
    ) -> list[StageView]:
        return []  # `EventTask` has made them


def for_stages(options: Options, views: Sequence[TargetView]) -> Options:
    """Where every label is a stage, the stages' own default leads."""
    tasks = {view.task for view in views}
    if options.metric == DEFAULT_METRIC and StageView.task in tasks and EventView.task not in tasks:
        return replace(options, metric="video_accuracy")
    return options


def _check_is_scored(views: Sequence[VideoView], has_frames: bool, options: Options) -> None:
    """Raises InputError for options that ask for what no target has."""
    if not views and (options.shapes_events or OF_VIDEOS.intersection(options.asked_metrics)):
        raise InputError(
            "events and stages need whole videos, and no target's items are numbered frames\n"
            f"  Name the columns with {option('--group')} and {option('--frame-column')}."
        )
    for name in (name for name in OF_FRAMES if views and getattr(options, name) and not has_frames):
        raise InputError(
            f"{option('--' + name.replace('_', '-'))} needs every model's scores for the same "
            "frames\n  Give those, or leave it out."
        )
    of_stages = [m for m in options.asked_metrics if m in STAGE_FORMULAS.keys() - EVENT_FORMULAS]
    if of_stages and not any(isinstance(view, StageView) for view in views):
        raise InputError(
            f"{of_stages[0]} is a metric of stages, and none is scored\n"
            f"  Name each with {option('--stage')}."
        )
