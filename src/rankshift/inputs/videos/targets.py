"""Timelines as the analysis's target and predictions.

Where every model scores single frames, the target also has a row for each frame that all of them
score, so that they are ranked by frames too. Otherwise it has a row per video.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from rankshift.analysis.cohorts.cohort import History, Loss
from rankshift.analysis.evidence import Predictions, Target
from rankshift.analysis.scan_rules import ScanRules
from rankshift.analysis.tasks.events.labels import BACKGROUND_NAMES
from rankshift.analysis.timeline import Timeline
from rankshift.columns.marks import with_marks
from rankshift.datasets.dropped import Step
from rankshift.errors import InputError, suggest
from rankshift.inputs.truth import extra_name
from rankshift.inputs.videos.rows import Rows, timeline_of
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.predictions.pairing import PredictionFile
from rankshift.readers.spelling import name_key
from rankshift.stats.runs import SPAN
from rankshift.stats.tallies import Ints


@dataclass(frozen=True)
class ScoredVideos:
    """One model, fold and seed on one target."""

    file: PredictionFile
    rows: Sequence[Rows]
    timeline: Timeline
    scan: ScanRules | None = None


def make_target(
    name: str,
    truth: Timeline,
    true_rows: Sequence[Rows],
    has_several: bool,
    scored: Sequence[ScoredVideos],
    settings: VideoSettings,
    warnings: list[str],
) -> tuple[Target, list[Predictions]]:
    """`truth` has just the videos that are scored."""
    scored = [replace(read, timeline=read.timeline.on(truth.videos)) for read in scored]
    for read in scored if not (truth.of_segments and not truth.reviewed) else ():
        if not read.timeline.of_segments and not len(truth.frames & read.timeline.frames):
            raise InputError(
                f"{read.rows[0].table.path}, row {read.rows[0].table.rows[0]}: neither this frame "
                f"nor any other is in {true_rows[0].table.path}\n  Number the frames alike."
            )
    frames = _shared_frames(truth, scored)
    items = None if frames is None else _frame_items(truth, frames, has_several, scored, settings)
    if items is None:
        frames, videos = None, pd.Series(truth.videos, dtype=str)
        items = pd.DataFrame({"item": videos, "label": "", "group": videos})
    dataset = settings.datasets.get(name, name)
    items["dataset"] = dataset
    for column in settings.subgroups:
        items[extra_name(column)] = items["group"].map(_by_video(true_rows, column))
    target = Target(
        name,
        {"": items},
        final=name in settings.final,
        native=frames is not None,
        held_out_of="source" if name == settings.held_out else None,
        timeline=truth,
    )
    return target, [_cell(read, frames, dataset) for read in scored]


def with_history(target: Target, listed: Timeline) -> Target:
    """`listed` is the truth of all videos. Segments don't say how many frames those have."""
    assert target.timeline is not None
    videos = len(listed.videos) - len(target.timeline.videos)
    is_whole = target.native and not listed.of_segments
    frames = len(listed.pieces) - len(target.parts[""]) if is_whole else np.nan if videos else 0
    history = History([Loss(Step.UNPREDICTED, frames, unnamed=videos)], is_whole)
    return replace(target, history=history)


def _shared_frames(truth: Timeline, scored: Sequence[ScoredVideos]) -> Ints | None:
    """Those that the truth and all models have, if every video has some."""
    if truth.reviewed or any(read.timeline.of_segments for read in scored):
        return None
    given = [read.timeline.frames for read in scored] + [truth.frames] * (not truth.of_segments)
    shared = reduce(lambda first, second: first & second, given)
    return shared.frames() if shared.per_video(len(truth.videos)).all() else None


def _frame_items(
    truth: Timeline,
    frames: Ints,
    has_several: bool,
    scored: Sequence[ScoredVideos],
    settings: VideoSettings,
) -> pd.DataFrame | None:
    """None if some frames are background, and nothing names that class."""
    video = pd.Series(truth.videos, dtype=str).take(frames // SPAN).reset_index(drop=True)
    item = video + "#frame=" + pd.Series(frames % SPAN).astype(str)
    items = pd.DataFrame({"item": item, "group": video})
    if has_several:
        piece = truth.piece_at(frames)
        marks = np.where(piece[:, None] >= 0, truth.values[piece], 0)
        return with_marks(items, pd.DataFrame(marks, columns=list(truth.labels)))
    names = set(map(name_key, settings.negative)) or BACKGROUND_NAMES
    known = (*truth.labels, *scored[0].timeline.labels)
    background = next((label for label in known if name_key(label) in names), "")
    labels = truth.label_at(frames, background)
    return None if (labels == "").any() else items.assign(label=labels)


def _by_video(tables: Sequence[Rows], column: str) -> pd.Series:
    if not all(rows.table.find(column) for rows in tables):
        table = next(rows.table for rows in tables if not rows.table.find(column))
        raise InputError(
            f"{table.path} has no column '{column}'\n  {suggest(column, table.columns)}"
        )
    fix = "Give a video the same value in every row."
    values = (
        rows.table.text_per_item(column, rows.video, fix).groupby(rows.video).first()
        for rows in tables
    )
    return pd.concat(values)


def _cell(read: ScoredVideos, frames: Ints | None, dataset: str) -> Predictions:
    file, timeline = read.file, read.timeline
    scores, logits = np.zeros((len(timeline.videos), 0)), None
    if frames is not None:
        is_all = len(frames) == len(timeline.pieces)
        pieces = slice(None) if is_all else timeline.piece_at(frames)
        scores = timeline.values[pieces].astype(np.float64, copy=False)
        if all(rows.logits is not None for rows in read.rows):
            of_logits = timeline_of(read.rows, of_logits=True).on(timeline.videos)
            logits = of_logits.values[pieces].astype(np.float64, copy=False)
    return Predictions(
        file.model,
        file.target,
        "",
        () if frames is None else timeline.labels,
        scores,
        file.fold,
        file.seed,
        file.repeat,
        labels_only=any(rows.labels_only for rows in read.rows),
        dataset=dataset,
        logits=logits,
        of_findings=timeline.of_segments or read.rows[0].has_several,
        timeline=timeline,
        scan=read.scan,
    )
