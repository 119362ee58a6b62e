"""A timeline per video, with the truth and the leading models."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.tasks.events.details import FALSE_ALARM, HIT, MISSED, TRUE
from rankshift.report.blocks import Block, Figure, Folded
from rankshift.report.figures.style import BLUE, INK, ORANGE, PALETTE
from rankshift.report.figures.timelines import Style, Video, timelines
from rankshift.report.view import ReportView
from rankshift.report.words import capital, class_name, count

MAX_MODELS, MAX_FINDINGS, MAX_VIDEOS = 5, 8, 100
OPEN, FOLDED = 3, 10  # videos to a figure
OUTCOMES = {TRUE: "True event", HIT: "Alarm on it", FALSE_ALARM: "False alarm", MISSED: "Missed"}
EVENT_STYLES = {
    OUTCOMES[TRUE]: Style(INK),
    OUTCOMES[HIT]: Style(BLUE, 0.05, 0.5),
    OUTCOMES[FALSE_ALARM]: Style(ORANGE, 0.5, 0.95),
    OUTCOMES[MISSED]: Style(INK, is_ring=True),
}

ByRow = Mapping[str, Mapping[str, np.ndarray]]


def video_timelines(view: ReportView, of_stages: bool) -> Iterator[Block]:
    """The videos on which the first model does worst come first."""
    if not view.figures:
        return
    models = [m for m in view.notable_models if m in view.models][:MAX_MODELS]
    stages = [capital(class_name(name)) for name in view.rows("class_counts")["label"].unique()]
    styles = (
        dict(zip(stages, map(Style, cycle(PALETTE)), strict=False)) if of_stages else EVENT_STYLES
    )
    for target, rows in view.per_target("videos"):
        shown = [model for model in models if model in set(rows["model"])] or [
            rows["model"].iloc[0]
        ]
        own = rows[rows["model"] == shown[0]].assign(missed=lambda r: r["found"] - r["events"])
        if of_stages:
            own, order = own.sort_values("accuracy", kind="stable"), "is least accurate"
        else:
            own = own.sort_values(
                ["missed", "false_alarms"], ascending=[True, False], kind="stable"
            )
            order = "misses most"
        stretches = view.rows("timelines", target=target)
        videos = _videos(own.head(MAX_VIDEOS), stretches, shown, of_stages)
        caption = f"The videos of {target} in which {shown[0]} {order}."
        if not of_stages:
            caption += " The first rows are the truth, and a model's row has all its findings."
        caption += " Each model is shown by its first run." * view.has_cells
        name, titles = f"timelines-{view.space}-{view.names[target]}", list(videos)

        def figure(
            some: Sequence[str], name: str, caption: str, videos: Mapping[str, Video] = videos
        ) -> Figure:
            return Figure.drawn(
                name, partial(timelines, {t: videos[t] for t in some}, styles), caption
            )

        yield figure(titles[:OPEN], name, f"{caption} timelines.csv lists every stretch.")
        others = [
            replace(figure(titles[first : first + FOLDED], f"{name}-{first}", ""), saved=False)
            for first in range(OPEN, len(titles), FOLDED)
        ]
        which = "other" if len(own) <= MAX_VIDEOS else "next"
        yield Folded(f"The {which} {count(len(titles) - OPEN, 'video')} of {target}", others)


def _videos(
    videos: pd.DataFrame, stretches: pd.DataFrame, models: Sequence[str], of_stages: bool
) -> dict[str, Video]:
    stretches = stretches[stretches["model"].isin(["", *models])].sort_values(
        "start", kind="stable"
    )
    is_true, labels = stretches["outcome"] == TRUE, stretches["label"].map(class_name).map(capital)
    keys = [
        stretches["video"],
        is_true,
        stretches["model"].mask(is_true, "Truth" if of_stages else labels),
        labels if of_stages else stretches["outcome"].map(OUTCOMES),
    ]
    frames = stretches[["start", "end"]].to_numpy(np.int64)
    found: dict[tuple[str, bool], dict[str, dict[str, np.ndarray]]] = defaultdict(
        partial(defaultdict, dict)
    )
    for (video, true, row, style), rows in stretches.groupby(keys).indices.items():
        found[video, true][row][style] = frames[rows]
    return {
        _title(row, of_stages): Video(
            row.start,
            row.end,
            [
                *_true_rows(found[row.video, True]),
                *((m, found[row.video, False][m]) for m in models),
            ],
        )
        for row in videos.itertuples()
    }


def _true_rows(by_finding: ByRow) -> list[tuple[str, Mapping[str, np.ndarray]]]:
    rows = list(by_finding.items())
    if len(rows) <= MAX_FINDINGS:
        return rows or [("Truth", {})]
    style = OUTCOMES[TRUE]
    rest = np.concatenate([stretches[style] for _, stretches in rows[MAX_FINDINGS - 1 :]])
    return [*rows[: MAX_FINDINGS - 1], ("Other findings", {style: rest[rest[:, 0].argsort()]})]


def _title(row: Any, of_stages: bool) -> str:
    name = f"Video {row.video}" if row.video.isdigit() else row.video
    if of_stages:
        return f"{name}: {row.accuracy:.0%} right"
    return f"{name}: {row.found:,.0f} of {row.events:,.0f} found, {row.false_alarms:,.0f} false"
