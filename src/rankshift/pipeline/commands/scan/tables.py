"""The tables of a scan. That of its frames is written a block at a time, and never held whole."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.analysis.event_rule import Event
from rankshift.analysis.result_tables import NEXT_STEP_COLUMNS, ResultTables, result_table
from rankshift.columns.scans import MODEL_ID, model_id
from rankshift.config.scans import FRAMES, NOT_EXAMINED
from rankshift.output import Outputs
from rankshift.pipeline.commands.loaded_model import LoadedModel
from rankshift.pipeline.commands.scan.deciding import Decider
from rankshift.pipeline.commands.scan.scoring import REASONS, ScannedVideo
from rankshift.pipeline.commands.scan.store import Status

PAGE = "review.html"
FRAME_COLUMNS = ("video", "frame", "seconds", "item", NOT_EXAMINED, MODEL_ID)


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True)
class ScanTables(ResultTables):
    command = "scan"
    main_tables = ("events", "videos", "not_examined")

    # Frame numbers, with `end` included. `score` is the finding's probability at `peak`.
    events: pd.DataFrame = result_table("video finding start end peak score peak_time")
    # All but `frames`, `seconds` and `events` count scanned frames. A bad file has only `error`.
    videos: pd.DataFrame = result_table(
        "video frames seconds scanned examined black frozen undecodable events flagged error"
    )
    not_examined: pd.DataFrame = result_table("video reason start end start_time end_time")
    next_steps: pd.DataFrame = result_table(NEXT_STEP_COLUMNS)

    @classmethod
    def outputs(cls) -> Outputs:
        """No release wrote these without a record."""
        names = [FRAMES, PAGE, *(f"{name}.csv" for name in cls.columns())]
        return Outputs(cls.command, dict.fromkeys(names, lambda _: False))


def frame_blocks(videos: Sequence[ScannedVideo], model: LoadedModel) -> Iterator[pd.DataFrame]:
    """With the columns of `predict`, which are empty where a frame was not examined."""
    reasons = np.array(["", *(REASONS.get(status, "") for status in Status)], object)
    for scanned in videos:
        is_examined = scanned.is_examined
        for rows, probabilities in scanned.store.probabilities():
            scores = pd.DataFrame(probabilities, columns=list(model.classifier.classes))
            kept = scores[is_examined[rows]]
            scores = (model.rule.with_decisions(kept) if model.rule else kept).reindex(scores.index)
            place = {
                "video": scanned.recording.name,
                "frame": scanned.numbers[rows],
                "seconds": scanned.seconds[rows],
                "item": scanned.recording.items(scanned.video, scanned.positions[rows]),
            }
            notes = {
                NOT_EXAMINED: reasons[scanned.statuses[rows]],
                MODEL_ID: model_id(model.origin.identity),
            }
            yield pd.concat([pd.DataFrame(place), scores, pd.DataFrame(notes)], axis=1)


def tabulate(
    videos: Sequence[ScannedVideo], decider: Decider, errors: Mapping[str, str]
) -> ScanTables:
    """`errors` are those of the videos that could not be read, by name."""
    events, summaries, stretches = [], [], []
    for scanned in videos:
        name, found = scanned.recording.name, decider.events(scanned)
        events += [
            (name, e.finding, e.start, e.end, e.peak, e.score, time_of(scanned, e.peak))
            for e in found
        ]
        stretches += [(name, *stretch) for stretch in _stretches(scanned)]
        counts = {reason: (scanned.statuses == code).sum() for code, reason in REASONS.items()}
        summaries.append(
            {
                "video": name,
                "frames": len(scanned.video),
                "seconds": scanned.seconds[-1],
                "scanned": len(scanned.numbers),
                "examined": scanned.is_examined.sum(),
                **counts,
                "events": len(found),
                "flagged": _flagged(scanned, found),
                "error": "",
            }
        )
    summaries += [{"video": name, "error": error} for name, error in errors.items()]
    columns = ScanTables.columns()
    whole = [name for name in columns["videos"] if name not in ("video", "seconds", "error")]
    return ScanTables(
        pd.DataFrame(events, columns=columns["events"]),
        pd.DataFrame(summaries, columns=columns["videos"]).astype(dict.fromkeys(whole, "Int64")),
        pd.DataFrame(stretches, columns=columns["not_examined"]),
    )


def time_of(scanned: ScannedVideo, number: int) -> str:
    """Of a scanned frame, as a player shows it: 1:02:03.40. It is "" if unknown."""
    if np.isnan(seconds := scanned.seconds[scanned.numbers.searchsorted(number)]):
        return ""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"


def _stretches(scanned: ScannedVideo) -> Iterator[tuple[str, int, int, str, str]]:
    statuses = np.where(scanned.is_examined, 0, scanned.statuses)
    starts = np.flatnonzero(np.diff(statuses, prepend=-1))
    for first, last in zip(starts, np.append(starts[1:], len(statuses)) - 1, strict=True):
        if statuses[first]:
            start, end = scanned.numbers[[first, last]].tolist()
            reason = REASONS[Status(statuses[first])]
            yield reason, start, end, time_of(scanned, start), time_of(scanned, end)


def _flagged(scanned: ScannedVideo, events: Sequence[Event]) -> int:
    """How many examined frames lie within an event, which is what is left to read."""
    is_within = np.zeros(len(scanned.numbers), bool)
    for event in events:
        is_within[slice(*scanned.numbers.searchsorted([event.start, event.end + 1]))] = True
    return int((is_within & scanned.is_examined).sum())
