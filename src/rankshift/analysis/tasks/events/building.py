"""From the evidence to each target's views of events and of stages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rankshift.analysis import description
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.evidence import CellKey, Evidence, Predictions
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.calls import Scores, Threshold
from rankshift.analysis.tasks.events.judging import EventTruth, StageTruth
from rankshift.analysis.tasks.events.labels import findings_on, sort_labels
from rankshift.analysis.tasks.events.notes import note_frames, note_untried
from rankshift.analysis.tasks.events.rules import best_rule, given_rule
from rankshift.analysis.tasks.events.scanned import common_rule, follow_scans, scanned_scores
from rankshift.analysis.tasks.events.timelines import Videos, videos_of
from rankshift.analysis.tasks.events.views import EventView, StageView, VideoCell, VideoView
from rankshift.analysis.tasks.findings.views import FindingsView
from rankshift.analysis.tasks.yes_no.question import needs_sides
from rankshift.analysis.tasks.yes_no.thresholds import CARRIED, DEFAULT_THRESHOLD, GIVEN, promise_of
from rankshift.analysis.tasks.yes_no.views import PER_ITEM, YesNoView
from rankshift.analysis.units import find_units
from rankshift.analysis.views import (
    COMMON,
    NATIVE,
    PartItems,
    TargetView,
    by_model,
    cells_by_target,
    home_view,
    order_spaces,
)
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key

View = TypeVar("View", bound=VideoView)
Parts = Mapping[str, Videos]


def build_views(
    tables: TableBuilder, evidence: Evidence, earlier: Sequence[TargetView], options: Options
) -> list[VideoView]:
    """`earlier` are the views of the frames, which give the label space and any thresholds."""
    cells = cells_by_target(evidence)
    space, of_frames = _space(evidence, earlier, options)
    by_target: dict[str, Parts] = {}
    for target in (t for t in evidence.targets if t.has_videos):
        own = of_frames.get(target.name, cells[target.name])
        if native := videos_of(target, own):
            by_target[target.name] = {n: videos.in_space(space) for n, videos in native.items()}
    if not by_target:
        return []
    every_part = [videos for parts in by_target.values() for videos in parts.values()]
    labels = sort_labels(tables, every_part, space, options)
    negative = (*labels.background, *labels.stages)
    rule = replace(common_rule(evidence.predictions, options), negative=negative)
    follow_scans(tables, evidence.predictions, options)
    units = find_units([target for target in evidence.targets if cells[target.name]])
    taken = {view.name for view in earlier}
    events, stages = list[EventView](), list[StageView]()
    for target in (t for t in evidence.targets if t.name in by_target):
        parts = by_target[target.name]
        note_frames(tables, target.name, list(parts.values()), labels, rule)
        first_rows = {n: np.unique(v.of_row, return_index=True)[1] for n, v in parts.items()}
        rows = {
            name: PartItems(first, np.arange(len(first)), units[target.name].of_part[name][first])
            for name, first in first_rows.items()
        }
        predictions = by_model((cell for v in parts.values() for cell, _ in v.cells), parts)
        shared = rows, predictions, units[target.name]
        if findings := findings_on(tables, target.name, list(parts.values()), labels):
            truths = {n: EventTruth.of(v.truth, findings, rule) for n, v in parts.items()}
            view = EventView(target, space, tuple(findings), *shared, videos=parts, truths=truths)
            events.append(replace(view, title=_title(EventView.task, taken)))
        if labels.stages and not any(v.truth.reviewed for v in parts.values()):
            staged = {n: StageTruth(v.truth, labels.stages) for n, v in parts.items()}
            of_stages = StageView(
                target, space, labels.stages, *shared, videos=parts, truths=staged
            )
            if of_stages.labels:
                stages.append(replace(of_stages, title=_title(StageView.task, taken)))
    if not events and not stages:
        raise InputError(
            "no label is left to form events\n  Name only the background with "
            f"{option('--negative')}, and spell the findings alike in all files."
        )
    deciding = _Deciding(tables, evidence, options, _thresholds(earlier, options, events))
    views = [*deciding.decided(events, rule), *deciding.decided(stages, replace(rule, negative=()))]
    for judged in views:
        description.add_counts(tables, judged)
        if judged.target.name not in of_frames:
            description.note_models(tables, judged, description.ranked_models(evidence))
    return views


def _title(name: str, taken: set[str]) -> str:
    """A label space of the user's keeps its name."""
    return f"{name}-in-videos" if name in taken else name


def _space(
    evidence: Evidence, earlier: Sequence[TargetView], options: Options
) -> tuple[LabelSpace | None, dict[str, list[Predictions]]]:
    """The leading label space that has the named labels. Also, by target, the cells that can be
    scored there by frames."""
    named = set(map(name_key, [*options.negative, *options.positive, *options.stages]))
    plain = [v for v in earlier if v.task == "classes" and not v.name.endswith(COMMON)]
    if not plain:
        return next(iter(evidence.spaces), None), {}
    by_space = [[view for view in plain if view.name == name] for name in order_spaces(plain)]
    fitting = (s for s in by_space if named <= {name_key(c) for view in s for c in view.classes})
    views = next(fitting, by_space[0])
    cells = {view.target.name: list[Predictions]() for view in plain}
    return views[0].space, cells | {view.target.name: view.cells for view in views}


@dataclass(frozen=True)
class _Thresholds:
    by_cell: Mapping[CellKey, Threshold]
    otherwise: Threshold
    tuned_on: Mapping[str, frozenset[str]]  # by target, the models whose threshold was set there


def _thresholds(
    earlier: Sequence[TargetView], options: Options, views: Sequence[EventView]
) -> _Thresholds:
    """Those that were set on the frames, for a sensitivity or a specificity."""
    if (promise := promise_of(options)) is None:
        # Beside targets of images, naming a side asks the question, which the model then carries.
        is_asked = needs_sides(options) and any(view.name == PER_ITEM for view in earlier)
        given = DEFAULT_THRESHOLD if is_asked and options.threshold is None else options.threshold
        return _Thresholds({}, given, {})
    by_cell: dict[CellKey, Threshold] = {}
    tuned_on: dict[str, frozenset[str]] = {}
    for view in (view for view in earlier if view.target.name not in tuned_on and not view.mix):
        if isinstance(view, YesNoView) and view.name == PER_ITEM:
            by_cell |= view.thresholds
            tuned_on[view.target.name] = view.tuned_here
        elif isinstance(view, FindingsView):
            for key, levels in view.thresholds.items():
                known = {n: v for n, v in zip(view.classes, levels, strict=True) if np.isfinite(v)}
                by_cell[key] = {**by_cell.get(key, {}), **known}  # type: ignore[dict-item]
            tuned_on[view.target.name] = view.tuned_here
    if lacking := [cell for view in views for cell in view.cells if cell.key not in by_cell]:
        raise InputError(
            f"{option(f'--{promise.metric}')} sets a threshold on frames, and {lacking[0].model} "
            "has no score per frame where it is set\n  Give every model's scores for the same "
            f"frames, or give {option('--threshold')}."
        )
    return _Thresholds(by_cell, None, tuned_on)


@dataclass(frozen=True)
class _Deciding:
    tables: TableBuilder
    evidence: Evidence
    options: Options
    thresholds: _Thresholds

    def decided(self, views: Sequence[View], given: EventRule) -> Iterator[View]:
        """All targets' views of one task, each with its cells judged by their rules."""
        scans = {cell.key: cell.scan for view in views for cell in view.cells}
        given, keys, home = replace(given, set_on=GIVEN), list(scans), None
        rules = {key: given_rule(self.options, given, scan) for key, scan in scans.items()}
        if views and (carried := self.evidence.carried_rules.get(views[0].task)):
            kept = replace(carried, negative=given.negative, is_exact=given.is_exact)
            rules = dict.fromkeys(keys, replace(kept, set_on=CARRIED))
            home = next((view for view in views if view.target.name == carried.set_on), None)
        elif views and self.options.sets_a_rule:
            home = self._where_rules_are_set(views)
            rules |= dict(self._best_rules(home, rules))
            if lacking := [key[0] for key in keys if rules[key].set_on == GIVEN]:
                self.tables.caveat(facts.NoRule(list(dict.fromkeys(lacking)), home.target.name))
        self._add_rules(views, rules)
        for view in views:
            tuned = self.thresholds.tuned_on.get(view.target.name, frozenset())
            tuned = tuned if isinstance(view, EventView) else frozenset()
            if home and (view is home or view.units.overlap(home.units)):
                tuned |= {key[0] for key, rule in rules.items() if rule.set_on != GIVEN}
                self.tables.caveat(facts.RuleSetHere(home.target.name, target=view.target.name))
            judged = {}
            for cell_, scores in self._scores(view):
                rule, truth = rules[cell_.key], view.truths[cell_.part]
                if isinstance(view, EventView):
                    note_untried(self.tables, view.target.name, rule, scores.timeline)
                (outcome,) = truth.judge(scores.smoothed(rule.smoothing), [rule])
                judged[cell_.key, cell_.part] = VideoCell(cell_, scores, rule, outcome)
            yield replace(view, judged=judged, tuned_here=tuned)

    def _add_rules(self, views: Sequence[VideoView], rules: Mapping[CellKey, EventRule]) -> None:
        given = {cell.key: (view, cell, own) for view in views for cell, own in self._scores(view)}
        for key, (view, cell, scores) in given.items():
            called_by = "scan" if scores.is_scanned else "threshold"
            if cell.labels_only or (scores.timeline.of_segments and scores.threshold is None):
                called_by = "calls"
            elif isinstance(view, StageView) or (
                scores.threshold is None and not scores.of_findings
            ):
                called_by = "top_class"
            self.tables.add(
                "event_rules",
                space=view.name,
                **dict(zip(("model", "fold", "seed"), key, strict=True)),
                **vars(rules[key]),
                called_by=called_by,
                named_in=view.space.name if view.space else NATIVE,
                background=TIE.join(rules[key].negative),
            )

    def _scores(self, view: VideoView) -> Iterator[tuple[Predictions, Scores]]:
        for cell, timeline in (pair for videos in view.videos.values() for pair in videos.cells):
            threshold = self.thresholds.by_cell.get(cell.key, self.thresholds.otherwise)
            if cell.labels_only or isinstance(view, StageView):
                yield cell, Scores(timeline, cell.of_findings)
            elif cell.scan:
                yield cell, scanned_scores(cell.scan, timeline, threshold, view.space, self.options)
            else:
                yield cell, Scores(timeline, cell.of_findings, threshold)

    def _where_rules_are_set(self, views: Sequence[View]) -> View:
        name = self.options.threshold_from
        home = next((v for v in views if v.target.name == name), None) if name else home_view(views)
        if home is None or home.is_review:
            cause = f"{name} has no whole videos" if name else "only final targets have videos"
            cause = f"the truth of {home.target.name} lacks the misses" if home else cause
            raise InputError(
                f"no smoothing or least duration can be set, as {cause}\n  Name another target "
                f"with {option('--threshold-from')}, or give numbers in place of auto."
            )
        if final := [v for v in views if v.target.final and v.units.overlap(home.units)]:
            raise InputError(
                f"{home.target.name} shares videos with the final target {final[0].target.name}, "
                f"whose labels must set nothing\n  Name another with {option('--threshold-from')}."
            )
        return home

    def _best_rules(
        self, home: VideoView, given: Mapping[CellKey, EventRule]
    ) -> Iterator[tuple[CellKey, EventRule]]:
        parts = defaultdict(list)
        for cell, scores in self._scores(home):
            parts[cell.key].append((home.truths[cell.part], scores))
        for key, own in parts.items():
            yield key, replace(best_rule(own, given[key], self.options), set_on=home.target.name)
