"""Predictions that name items, and a truth that gives each item's video and frame number."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from rankshift.analysis.evidence import Target
from rankshift.analysis.tasks.events.timelines import true_timeline
from rankshift.analysis.timeline import Timeline
from rankshift.columns.videos import FRAME, positions
from rankshift.errors import InputError, option
from rankshift.inputs.gathering import Gathered, gather_evidence
from rankshift.inputs.truth import Truth
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.options import GivenPredictions, TableSource

MOST = 0.9  # of the truth's frames must be near a scored one


def gather_named_frames(
    sources: Mapping[str, tuple[TableSource, GivenPredictions]], settings: VideoSettings
) -> Gathered:
    """Models may score every Nth frame. The events are still those of the whole truth."""
    if settings.frame_column is None or not (settings.group or settings.group_pattern):
        raise InputError(
            "events need each item's video and its place in it\n  Name the truth's columns with "
            f"{option('--group')} and {option('--frame-column')}."
        )
    gathered = gather_evidence(sources, replace(settings, only_predicted=True))
    targets, evidence = [], gathered.evidence
    for target in evidence.targets:
        truth = gathered.truths[target.name]
        whole = _numbered(truth, settings.frame_column)
        parts = {name: part.assign(**{FRAME: whole[FRAME]}) for name, part in target.parts.items()}
        targets.append(target := replace(target, parts=parts))
        if sum(map(len, parts.values())) < len(whole):
            timeline = true_timeline(whole, whole["group"])
            if not (settings.only_predicted or _are_evenly_spread(target, timeline)):
                gather_evidence(sources, settings)  # which names the missing items
            targets[-1] = replace(target, timeline=timeline)
    return replace(gathered, evidence=replace(evidence, targets=targets))


def _numbered(truth: Truth, column: str) -> pd.DataFrame:
    items, table = truth.items, truth.wanted.table
    table = table.take(pd.Index(table.rows).isin(items.index))
    frames = positions.read_frame_numbers(table, table.column(column))
    if (unnamed := (items["group"] == "").to_numpy()).any():
        raise table.fault(unnamed, "the frame is of no known video", "Name each row's video.")
    positions.check_no_repeats(table, items["group"], frames)
    return items.assign(**{FRAME: frames})


def _are_evenly_spread(target: Target, whole: Timeline) -> bool:
    items = pd.concat(target.parts.values())
    scored = true_timeline(items, items["group"]).on(whole.videos)
    near = scored.reach.frames_in(whole.frames).sum()
    return bool((scored.steps > whole.steps).all() and near >= MOST * whole.frames.lengths.sum())
