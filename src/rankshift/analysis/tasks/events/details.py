"""The tables of events and of stages, beyond their scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.events.calls import Stages
from rankshift.analysis.tasks.events.counting import stage_segments
from rankshift.analysis.tasks.events.curves import operating_points
from rankshift.analysis.tasks.events.judging import EventTruth, JudgedEvents, JudgedStages
from rankshift.analysis.tasks.events.views import RATES, EventView, StageView, VideoCell, VideoView
from rankshift.config.events import FALSE_ALARMS, FLAGGED_SHARE
from rankshift.stats.events import rate_interval, share_interval
from rankshift.stats.intervals import TAIL
from rankshift.stats.metrics import safe_divide
from rankshift.stats.runs import SPAN, Runs
from rankshift.stats.tallies import Floats

# The outcomes in the table `timelines`.
TRUE, HIT, FALSE_ALARM, MISSED, CALLED = "true", "hit", "false_alarm", "missed", "called"


def add_events(tables: TableBuilder, view: EventView) -> None:
    for model in view.predictions:
        key = view.key | {"model": model}
        _add_findings(tables, view, model)
        _add_totals(tables, view, model)
        events = view.per_video(model, lambda c: (c.counts.found + c.counts.missed).sum(axis=0))
        tables.add(
            "videos",
            **key,
            **_video_columns(view, model),
            events=_whole(events),
            found=_whole(view.per_video(model, lambda cell: cell.counts.found.sum(axis=0))),
            false_alarms=_whole(view.per_video(model, RATES[FALSE_ALARMS][0])),
            flagged_frames=_whole(view.per_video(model, RATES[FLAGGED_SHARE][0])),
            accuracy=np.nan,
        )
        cells = view.ranked_cells(model)
        if not (view.is_review or any(cell.predictions.labels_only for cell in cells)):
            points = operating_points([(_events(c).truth, c.scores, c.rule) for c in cells])
            names = "threshold", "sensitivity", FALSE_ALARMS, FLAGGED_SHARE
            tables.add("event_curves", **key, **dict(zip(names, points, strict=True)))
    _add_timelines(tables, view)


def add_stages(tables: TableBuilder, view: StageView) -> None:
    for model in view.predictions:
        key = view.key | {"model": model}

        def summed(name: str, model: str = model) -> Floats:
            return view.per_video(model, lambda cell: getattr(cell.counts, name).sum(axis=0))

        tables.add(
            "videos",
            **key,
            **_video_columns(view, model),
            events=_whole(summed("found") + summed("missed")),
            found=_whole(summed("found")),
            false_alarms=_whole(summed("false_alarms")),
            flagged_frames=np.nan,
            accuracy=safe_divide(summed("right_share"), summed("true_share"), np.nan),
        )
        _add_transitions(tables, view, model)
    _add_timelines(tables, view)


def _events(cell: VideoCell) -> JudgedEvents:
    assert isinstance(cell.judged, JudgedEvents)
    return cell.judged


def _whole(means: Floats) -> np.ndarray:
    """Counts stay whole numbers, unless they are means over cells."""
    return means if (means % 1).any() else means.astype(np.int64)


def _video_columns(view: VideoView, model: str) -> dict[str, np.ndarray]:
    parts = dict.fromkeys(cell.predictions.part for cell in view.ranked_cells(model))
    start, end = np.hstack([view.videos[part].ends for part in parts])
    return {
        "video": np.concatenate([view.videos[part].truth.videos for part in parts]),
        "start": start,
        "end": end,
        "frames": _whole(view.per_video(model, lambda cell: cell.scored_frames)),
    }


def _add_findings(tables: TableBuilder, view: EventView, model: str) -> None:
    def flagged(cell: VideoCell) -> Floats:
        judged = _events(cell)
        return np.stack([of.calls.frames.frames_per_video(judged.videos) for of in judged.outcomes])

    found = view.per_group(model, lambda cell: cell.counts.found)
    events = found + view.per_group(model, lambda cell: cell.counts.missed)
    columns = {
        "events": events.sum(axis=1).round(),
        "found": found.sum(axis=1),
        "false_alarms": view.per_video(model, lambda cell: cell.counts.false_alarms).sum(axis=1),
        "flagged_frames": view.per_video(model, flagged).sum(axis=1),
        "groups": (events > 0).sum(axis=1),
    }
    shares = np.array(list(map(share_interval, found, events))).T + (
        np.nan if view.is_review else 0
    )
    kept = columns["events"] + columns["flagged_frames"] > 0
    tables.add(
        "events",
        **view.key,
        model=model,
        finding=np.array(view.classes)[kept],
        **{name: _whole(values[kept]) for name, values in columns.items()},
        **dict(zip(("sensitivity", "low", "high"), shares[:, kept], strict=True)),
    )


def _add_totals(tables: TableBuilder, view: EventView, model: str) -> None:
    def total(name: str, plain: bool = False) -> float:
        def per_video(cell: VideoCell) -> Floats:
            return getattr((_plain(cell) if plain else cell.judged).counts, name).sum(axis=0)

        return view.per_video(model, per_video).sum()

    def true_frames(cell: VideoCell) -> Floats:
        judged = _events(cell)
        return (judged.truth.with_any & judged.scored).frames_per_video(judged.videos)

    frames = view.per_video(model, lambda cell: cell.scored_frames)
    counts = {
        "videos": len(frames),
        "frames": frames.sum(),
        "events": round(total("found") + total("missed")),
        "found": total("found"),
        "false_alarms": total("false_alarms"),
        "flagged_frames": view.per_video(model, RATES[FLAGGED_SHARE][0]).sum(),
        "true_frames": view.per_video(model, true_frames).sum(),
        "plain_found": total("found", plain=True),
        "plain_false_alarms": total("false_alarms", plain=True),
    }
    row = {name: _whole(np.array(value)).item() for name, value in counts.items()}
    for name in (FALSE_ALARMS, FLAGGED_SHARE):
        ends = name, f"{name}_low", f"{name}_high"
        row |= dict(zip(ends, view.rate(model, name, TAIL), strict=True))
    row |= {"needless_share": view.needless_share(model), "flags_most": model in view.flag_most}
    tables.add("event_totals", **view.key, model=model, has_length=view.has_length, **row)


def _plain(cell: VideoCell) -> JudgedEvents:
    """Without smoothing and a least duration."""
    plain = replace(cell.rule, smoothing=1, min_duration=1)
    judged = _events(cell)
    return judged if plain == cell.rule else judged.truth.judge(cell.scores, [plain])[0]


def _add_transitions(tables: TableBuilder, view: StageView, model: str) -> None:
    cells = view.ranked_cells(model)
    delays = [_delays(cell) for cell in cells]
    of_cell = {id(cell): own for cell, own in zip(cells, delays, strict=True)}
    errors = view.per_group(model, lambda cell: np.nan_to_num(np.abs(of_cell[id(cell)]), posinf=0))
    timed = view.per_group(model, lambda cell: np.isfinite(of_cell[id(cell)]))
    never = view.per_group(model, lambda cell: np.isinf(of_cell[id(cell)]))
    for row, stage in enumerate(view.classes):
        if not (videos := round(timed[row].sum() + never[row].sum())):
            continue
        own = pd.Series(np.concatenate([d[row][np.isfinite(d[row])] for d in delays]))
        error = rate_interval(errors[row], timed[row], TAIL)
        tables.add(
            "transitions",
            **view.key,
            model=model,
            stage=stage,
            videos=videos,
            never_called=_whole(never[row].sum()).item(),
            **dict(zip(("mean_error", "low", "high"), error, strict=True)),
            median_error=own.abs().median(),
            median_delay=own.median(),
        )


def _delays(cell: VideoCell) -> Floats:
    """By stage and video, how much later it is first called than it first begins. NaN where it
    doesn't begin after another, and infinite where it is never called."""
    judged = cell.judged
    assert isinstance(judged, JudgedStages)
    true, videos = judged.truth.stages, len(judged.truth.timeline.videos)

    def first(runs: Runs) -> Floats:
        starts = np.full(videos, np.inf)
        np.minimum.at(starts, runs.video, runs.start)
        return starts

    opening, delays = first(true.segments[0]), []
    for stage in range(len(judged.truth.names)):
        begins, is_called = map(first, stage_segments(true, judged.called, stage))
        delays.append(is_called - np.where((opening < begins) & (begins < np.inf), begins, np.nan))
    return np.array(delays)


def _add_timelines(tables: TableBuilder, view: VideoView) -> None:
    """Of each model, the first cell that scores a part."""
    for part, videos in view.videos.items():
        names, firsts = np.array(videos.truth.videos, object), {}
        for model in view.predictions:
            own = (cell for cell in view.ranked_cells(model) if cell.predictions.part == part)
            if (cell := next(own, None)) is not None:
                firsts[model] = cell.judged
        stretches = [("", *true) for judged in list(firsts.values())[:1] for true in _true(judged)]
        stretches += [(model, *own) for model, judged in firsts.items() for own in _called(judged)]
        for model, label, outcome, runs in stretches:
            place = {"video": names[runs.video], "start": runs.start % SPAN, "end": runs.end % SPAN}
            tables.add("timelines", **view.key, model=model, label=label, outcome=outcome, **place)


def _true(judged: JudgedEvents | JudgedStages) -> Iterator[tuple[str, str, Runs]]:
    if isinstance(truth := judged.truth, EventTruth):
        return ((name, TRUE, true.events) for name, true in truth.by_finding.items())
    return ((name, TRUE, _segments(truth.stages, n)) for n, name in enumerate(truth.names))


def _called(judged: JudgedEvents | JudgedStages) -> Iterator[tuple[str, str, Runs]]:
    if isinstance(judged, JudgedStages):
        for index, name in enumerate(judged.truth.names):
            yield name, CALLED, stage_segments(judged.truth.stages, judged.called, index)[1]
        return
    for name, of in zip(judged.truth.by_finding, judged.outcomes, strict=True):
        yield name, HIT, of.hits
        yield name, FALSE_ALARM, of.false_alarms
        yield name, MISSED, of.true.events[~of.is_found]


def _segments(stages: Stages, stage: int) -> Runs:
    segments, of_segment = stages.segments
    return segments[of_segment == stage]
