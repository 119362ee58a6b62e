"""One offline page on which to accept or reject a scan's events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from rankshift.columns.scans import ACCEPTED, REJECTED, REVIEW_COLUMNS, REVIEW_NOTE, UNSURE
from rankshift.files import content_hash
from rankshift.pipeline.commands.scan.deciding import Decider
from rankshift.pipeline.commands.scan.scoring import ScannedVideo
from rankshift.pipeline.commands.scan.tables import ScanTables, time_of
from rankshift.progress import progress, warn
from rankshift.readers.tables.writing import csv_cell
from rankshift.report.blocks import Picture
from rankshift.report.next_steps import first_steps
from rankshift.report.page import page_assets, thumbnail

PACKAGE = "rankshift.pipeline.commands.scan"
PROGRESS_FORMAT = 1  # of what a browser keeps
MOST_EVENTS = 10_000


@dataclass(frozen=True)
class Sizes:
    """The page holds its pictures, so with more events they are fewer and smaller."""

    events: int  # at most
    best: int  # the longer side, in pixels
    neighbour: int
    reach: int  # neighbours on each side


SIZES = (Sizes(250, 1024, 512, 2), Sizes(2500, 512, 224, 1), Sizes(MOST_EVENTS, 336, 112, 1))


def write_review_page(
    path: Path,
    videos: Sequence[ScannedVideo],
    tables: ScanTables,
    decider: Decider,
    answer: Sequence[str],
) -> None:
    """The pictures go straight from the videos to the file."""
    events, answer = tables.events, list(answer)
    if len(events) > MOST_EVENTS:
        answer.append(
            left_out := f"{path.name} shows the {MOST_EVENTS:,} highest of {len(events):,} events. "
            "Scan fewer videos at a time, or give --event-gap or --min-duration."
        )
        warn(left_out)
        events = events.nlargest(MOST_EVENTS, "score").sort_index()
    sizes = next(sizes for sizes in SIZES if len(events) <= sizes.events)
    by_video = [events[events["video"] == scanned.recording.name] for scanned in videos]
    shown = [
        _video(scanned, own, tables.not_examined, sizes.reach)
        for scanned, own in zip(videos, by_video, strict=True)
    ]
    # With several findings, or several kinds of background, a rejection names no class.
    negative = decider.rule.negative
    review = {
        "store": f"rankshift/review/{PROGRESS_FORMAT}",
        "videos": shown,
        "cells": {name: csv_cell(name) for name in decider.classes},
        "findings": decider.findings,
        "otherClasses": [] if decider.of_findings else decider.classes,
        "background": negative[0] if len(negative) == 1 and not decider.of_findings else "",
        "header": ",".join(REVIEW_COLUMNS),
        "note": csv_cell(REVIEW_NOTE),
    }
    templates = Environment(
        loader=PackageLoader(PACKAGE, "assets"), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("review.html.jinja").generate(
        review=review,
        verdicts={ACCEPTED: ("a", "Accept"), REJECTED: ("r", "Reject"), UNSURE: ("u", "Unsure")},
        answer=answer,
        note=REVIEW_NOTE,
        unread=tables.videos.loc[tables.videos["error"] != "", "error"],
        left_out=len(tables.events) - len(events),
        steps=first_steps(tables.next_steps, for_page=True, most=len(tables.next_steps))[0],
        pictures=_pictures(videos, shown, sizes),
        **page_assets(
            PACKAGE,
            "judging.css",
            "review.css",
            "judging.js",
            "decisions.js",
            "timeline.js",
            "review.js",
        ),
    )
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(page)


def _video(
    scanned: ScannedVideo, events: pd.DataFrame, not_examined: pd.DataFrame, reach: int
) -> dict[str, Any]:
    name, numbers = scanned.recording.name, scanned.numbers
    # The timeline is drawn by time, so that it shows a variable rate as a player would.
    places = numbers if np.isnan(scanned.seconds).any() else scanned.seconds
    usual = np.median(np.diff(places)) if len(places) > 1 else 1
    edges = (np.append(places, places[-1] + usual) - places[0]) / (np.ptp(places) + usual)

    def span(start: int, end: int) -> dict[str, Any]:
        left, right = edges[numbers.searchsorted([start, end + 1])].round(6).tolist()
        times = [time_of(scanned, start), time_of(scanned, end)]
        return {"start": start, "end": end, "times": times, "left": left, "right": right}

    def event(row: Any) -> dict[str, Any]:
        at = int(numbers.searchsorted(row.peak))
        (item,) = scanned.recording.items(scanned.video, scanned.positions[at : at + 1])
        around = numbers[max(at - reach, 0) : at + reach + 1].tolist()
        return span(row.start, row.end) | {
            # A decision stays with its video and event, in whichever page they come again.
            "id": content_hash([scanned.content, name, row.finding, row.start, row.end, row.peak])[
                :16
            ],
            "finding": row.finding,
            "peak": row.peak,
            "score": round(row.score, 4),
            "item": csv_cell(item),
            "frames": [[number, time_of(scanned, number)] for number in around],
        }

    stretches = not_examined[not_examined["video"] == name].itertuples()
    return span(int(numbers[0]), int(numbers[-1])) | {
        "name": name,
        "cell": csv_cell(name),
        "scanned": len(numbers),
        "examined": int(scanned.is_examined.sum()),
        "notExamined": [span(row.start, row.end) | {"reason": row.reason} for row in stretches],
        "events": [event(row) for row in events.itertuples()],
    }


def _pictures(
    videos: Sequence[ScannedVideo], shown: Sequence[dict[str, Any]], sizes: Sizes
) -> Iterator[tuple[str, str]]:
    """Each frame that the page shows, once: its id and its data URI."""
    wanted = [{n for event in video["events"] for n, _ in event["frames"]} for video in shown]
    with progress("pictures for the page", sum(map(len, wanted))) as advance:
        for index, (scanned, numbers) in enumerate(zip(videos, wanted, strict=True)):
            peaks = {event["peak"] for event in shown[index]["events"]}
            for frame in scanned.video.frames(numbers):
                if frame.image is not None:
                    side, quality = (
                        (sizes.best, 90) if frame.number in peaks else (sizes.neighbour, 80)
                    )
                    yield (
                        f"picture-{index}-{frame.number}",
                        thumbnail(Picture(frame.image), side, quality),
                    )
                advance(1)
