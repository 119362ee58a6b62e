"""The output of `scan` as predictions: its file of frames, and the rules by which it decided."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rankshift.analysis.decision_rule import (
    DecisionRule,
    FindingsRule,
    Rule,
    ScoreRule,
    rule_from_json,
)
from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.scan_rules import ScanRules
from rankshift.analysis.timeline import Timeline
from rankshift.columns.marks import JOINED_BY
from rankshift.columns.scans import examined, is_scan, lists_events, model_ids
from rankshift.columns.videos import positions
from rankshift.config.scans import EVENTS, FRAMES
from rankshift.errors import InputError, option
from rankshift.inputs.videos.matching import spelled_as
from rankshift.predictions.origin import read_origin
from rankshift.readers.tables import Table
from rankshift.readers.tables.data_frames import load_table
from rankshift.stats.runs import usual_step
from rankshift.stats.yes_no import POSITIVE

DECIDED = ("positive_score", "threshold", "decision")
NEVER = 2.0  # a threshold that no probability reaches


@dataclass(frozen=True)
class Scan:
    rules: ScanRules
    steps: pd.Series  # by video, also for those of which no frame was examined
    first_rows: pd.Series  # likewise

    def placed(self, timeline: Timeline, known: dict[str, str]) -> tuple[Timeline, dict[str, int]]:
        """With all its videos, spelled as those `known`, and the row where each begins."""
        names = spelled_as(self.steps.index.to_series(), known)
        steps = self.steps.set_axis(names).sort_index()
        whole = replace(timeline.on(list(steps.index)), steps=steps.to_numpy())
        return whole, dict(zip(names, self.first_rows, strict=True))


def frames_of(table: Table) -> Table:
    """In place of a scan's events, its frames: only these say what was examined."""
    if not lists_events(table):
        return table
    frames = table.path.with_name(FRAMES)
    origin = read_origin(table.path) if table.path.name == EVENTS else None
    if origin is None or not frames.is_file() or origin != read_origin(frames):
        raise InputError(
            f"{table.path} lists a scan's events, and not which frames were examined\n  Give the "
            f"scan's folder or its {FRAMES}. To score these rows as plain segments, remove the "
            "column 'peak_time'."
        )
    return load_table(frames, FRAMES)


def read_scan(table: Table, dataset: str) -> tuple[Table, Scan | None]:
    """Its examined rows. Any other table stays as it is."""
    if not is_scan(table):
        return table, None
    kept, videos = examined(table), positions.read_videos(table, None)
    frames = pd.Series(positions.read_frame_numbers(table, "frame"), videos.index)
    steps = frames.groupby(videos).agg(lambda own: usual_step(np.unique(own)))
    first_rows = videos.index.to_series().groupby(videos).first()
    if origin := read_origin(table.path):
        classes = tuple(origin.classes)
        rule = origin.rule and rule_from_json(origin.rule, table.path, classes)
        events = origin.events and EventRule.from_json(origin.events, table.path)
        rules = ScanRules(classes, rule or None, events or None, dataset)
    else:
        others = ("video", "frame", "item", *DECIDED)
        classes = tuple(c for c in kept.columns if c not in others and kept.has_fractions(c))
        rules = ScanRules(classes, _rule_of_decisions(kept, classes), None, dataset)
        note = (
            f"{table.path}: it was copied or changed, so how its scan formed events is unknown. "
            f"Repeat any {option('--event-gap')}, {option('--smoothing')} and "
            f"{option('--min-duration')}, or give the scan's folder"
        )
        kept = replace(kept, warnings=(*kept.warnings, note))
    return kept, Scan(replace(rules, model_ids=tuple(model_ids(table))), steps, first_rows)


def _rule_of_decisions(table: Table, classes: tuple[str, ...]) -> Rule | None:
    """One that gives the table's own decisions, for a file that has lost its origin."""
    if "decision" not in table.columns:
        return None
    scores, decisions = table.numbers(classes), table.text("decision")
    rule: Rule
    if "positive_score" in table.columns:
        summed, threshold = table.numbers(DECIDED[:2]).T
        weights = np.linalg.lstsq(scores, summed)[0]
        positive = tuple(name for name, w in zip(classes, weights, strict=True) if w > 0.5)
        rule = DecisionRule(ScoreRule(positive), float(threshold[0]), "")
        called = (decisions == POSITIVE).to_numpy()
    else:
        kinds, texts = pd.factorize(decisions)
        called = np.array([np.isin(classes, text.split(JOINED_BY)) for text in texts])[kinds]
        lowest = scores.min(axis=0, where=called, initial=NEVER)
        rule = FindingsRule(classes, tuple(lowest.tolist()), "")
    differs = (rule.decide(scores, classes)[1] != called).reshape(len(table), -1).any(axis=1)
    if differs.any():
        raise table.fault(
            differs,
            "no threshold gives this 'decision' from the scores",
            "Give the scan's folder as it was written, or remove that column.",
        )
    return rule
