"""Caveats on which frames a target's truth and its models have."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_high

import numpy as np

from rankshift.analysis.event_rule import EventRule
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events import facts
from rankshift.analysis.tasks.events.labels import Labels
from rankshift.analysis.tasks.events.timelines import Videos
from rankshift.analysis.timeline import Timeline

WHOLE = 0.9  # of a video's frames, which a truth must list to stand for it
UNSCORED = 0.02  # of the truth's frames. Fewer may lie before the first of every Nth


def note_frames(
    tables: TableBuilder, target: str, parts: Sequence[Videos], labels: Labels, rule: EventRule
) -> None:
    def are_apart(step: int) -> bool:
        return bool(labels.findings and rule.bridged(step) < step - 1)

    truths = [part.truth for part in parts]
    if labels.findings and not all(part.has_length for part in parts):
        tables.caveat(facts.UnknownLength(target=target))
    if any(truth.reviewed for truth in truths):
        tables.caveat(facts.OnlyReviewed(target=target))
        return
    if (step := _step(truths)) > 1:
        tables.caveat(facts.EveryNth(step, None, are_apart(step), target=target))
    spanned = sum(int(truth.extent.lengths.sum()) for truth in truths)
    if labels.findings and sum(t.reach.lengths.sum() for t in truths) < WHOLE * spanned:
        listed = sum(int(truth.frames.lengths.sum()) for truth in truths)
        tables.caveat(facts.SampledTruth(listed, spanned, target=target))
    if labels.findings and all(_lacks_background(truth, labels) for truth in truths):
        tables.caveat(facts.NoBackground(target=target))
    timelines, unscored = defaultdict(list), defaultdict[str, float](float)
    for part in parts:
        for cell, own in part.cells:
            timelines[cell.model].append(own)
            known = part.truth.frames
            share = 1 - own.reach.frames_in(known).sum() / max(known.lengths.sum(), 1)
            unscored[cell.model] = max(unscored[cell.model], float(share))
    steps = {model: _step(own) for model, own in timelines.items()}
    for every in sorted(set(steps.values()) - {1, step}):
        models = [model for model in steps if steps[model] == every]
        tables.caveat(facts.EveryNth(every, models, are_apart(every), target=target))
    if shares := {model: share for model, share in unscored.items() if share > UNSCORED}:
        tables.caveat(facts.UnscoredFrames(shares, target=target))


def note_untried(tables: TableBuilder, target: str, rule: EventRule, scored: Timeline) -> None:
    """A length that lies between two scored frames does nothing here, but will in a scan."""
    step = _step([scored])
    if 0 < rule.smoothing // 2 < step or 1 < rule.min_duration <= step:
        tables.caveat(facts.UntriedLength(step, target=target))


def _step(timelines: Sequence[Timeline]) -> int:
    return int(median_high(np.concatenate([timeline.steps for timeline in timelines])))


def _lacks_background(truth: Timeline, labels: Labels) -> bool:
    """Whether it lists only frames with a finding."""
    marks = truth.values[:, np.isin(truth.labels, labels.findings)]
    has_gaps = len(truth.reach) > len(truth.videos)
    return has_gaps and bool((marks == 1).any(axis=1).all())
