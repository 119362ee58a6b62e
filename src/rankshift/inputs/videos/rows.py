"""One table about videos, truth or predictions, as rows with a place and a value per label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from rankshift.analysis.timeline import Timeline
from rankshift.columns import names
from rankshift.columns.findings.scores import one_row_per_item
from rankshift.columns.findings.truth import find_marks
from rankshift.columns.layout import describe_layout
from rankshift.columns.options import ColumnOptions
from rankshift.columns.scans import ACCEPTED, REJECTED, UNSURE, is_review
from rankshift.columns.truth import check_one_finding_each, read_labels
from rankshift.columns.videos import positions
from rankshift.columns.videos.segments import SEGMENT_LABELS, read_segments, segment_columns
from rankshift.columns.vocabulary import Vocabulary
from rankshift.errors import InputError, option
from rankshift.inputs.videos.settings import VideoSettings
from rankshift.predictions.reading import Run, WantedItems, read_run
from rankshift.readers.spelling import name_key, unified, without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.names import is_item_name
from rankshift.stats.runs import places
from rankshift.stats.tallies import Floats

FRAME_COLUMNS = ("frame", "frame_number", "frame_id", "frame_index", "frame_idx", "frame_no")
SAID_ABSENT, SAID_PRESENT = 1, 2  # in a review, where 0 is what nobody judged


@dataclass(frozen=True)
class Rows:
    """Arrays have a value for each row of the table."""

    table: Table
    video: pd.Series
    start: np.ndarray  # a frame number, or NaN where a row only names its video
    end: Floats | None  # None for a row per frame
    labels: tuple[str, ...]
    values: np.ndarray  # (rows, labels)
    layout: str
    notes: Sequence[str] = ()
    has_several: bool = False  # a frame may have several findings
    labels_only: bool = False
    logits: Floats | None = field(default=None, repr=False)


def timeline_of(tables: Sequence[Rows], of_logits: bool = False) -> Timeline:
    """Of one truth or one model. A label that a table lacks is absent from its rows."""
    spelling = {name_key(label): label for rows in tables[::-1] for label in rows.labels}
    labels = sorted(spelling.values())
    blocks = []
    for rows in tables:
        values = rows.logits if of_logits else rows.values
        assert values is not None
        if list(rows.labels) != labels:
            values, own = np.zeros((len(values), len(labels)), values.dtype), values
            values[:, [labels.index(spelling[name_key(label)]) for label in rows.labels]] = own
        blocks.append(values)
    video, values = pd.concat([rows.video for rows in tables]), np.concatenate(blocks)
    start = np.concatenate([rows.start for rows in tables])
    if len(ends := [rows.end for rows in tables if rows.end is not None]) == 0:
        return Timeline.of_frames(video, start, labels, values)
    if len(ends) < len(tables):
        first, other = (next(r for r in tables if (r.end is None) == kind) for kind in (0, 1))
        raise InputError(
            f"{first.table.path} holds segments, and {other.table.path} a row per frame\n"
            "  Give all videos in one form."
        )
    timeline = Timeline.from_segments(video, start, np.concatenate(ends), labels, values)
    if not is_review(tables[0].table):
        return timeline
    marks = np.where(timeline.values == 0, np.nan, timeline.values == SAID_PRESENT)
    return replace(timeline, values=marks, reviewed=True)


def holds_segments(table: Table, settings: VideoSettings) -> bool:
    """A row per frame may also say when that frame starts and ends."""
    ends, frame = segment_columns(table), frame_column(table, settings)
    return ends is not None and (frame is None or frame in ends or is_review(table))


def frame_column(table: Table, settings: VideoSettings) -> str | None:
    return table.find(*filter(None, [settings.frame_column]), *FRAME_COLUMNS)


def true_rows(table: Table, settings: VideoSettings) -> Rows:
    if is_review(table):
        return _review(table, settings)
    if holds_segments(table, settings):
        return _segments(table, settings, settings.label_column)
    video, frames, roles = _places(table, settings)
    taken = [*(c for columns in roles.values() for c in columns), *settings.subgroups]
    own = table.without(
        [*filter(None, map(table.find, taken)), *filter(is_item_name, table.columns)]
    )
    if settings.has_findings:
        return _true_findings(table, own, video, frames, roles, settings)
    positions.check_no_repeats(table, video, frames)
    named = (settings.label_column and own.find(settings.label_column)) or None
    if not named and len(own.flag_columns) < 2:
        named = own.find(*SEGMENT_LABELS) or (own.columns[0] if len(own.columns) == 1 else None)
    read = read_labels(own, settings.part(ColumnOptions, label_column=named))
    check_one_finding_each(own, read, {label: label for label in read.classes})
    notes: list[str] = []
    spelled = read.values.map({name: without_zero_fraction(name) for name in read.values.unique()})
    cells = unified(spelled, table.path, "class", notes)
    if not (kept := (cells != "").to_numpy()).all():
        if not kept.any():
            raise InputError(f"{table.path}: no row has a label\n  Fill in the true classes.")
        rest = f". If rows without a mark are a class, name it with {option('--rest-class')}"
        notes.append(
            f"{table.path}: {(~kept).sum():,} frame(s) have no label and are left out "
            f"(first: row {table.rows[kept.argmin()]}){rest if read.unmarked else ''}"
        )
    codes, labels = pd.factorize(cells[kept], sort=True)
    marks = np.eye(len(labels), dtype=np.float32)[codes]
    layout = describe_layout(table, roles | {"truth": read.columns})
    place = table.take(kept), video[kept], frames[kept], None
    return Rows(*place, tuple(labels), marks, layout, notes)


def predicted_rows(
    table: Table,
    truth: Timeline,
    vocabulary: Vocabulary,
    options: ColumnOptions,
    settings: VideoSettings,
) -> Rows:
    """Scores per frame are read as any prediction file's are."""
    if holds_segments(table, settings):
        named = options.prediction_column or table.find(*names.PREDICTED_COLUMNS)
        return _with_scores(_segments(table, settings, named), options)
    video, frames, roles = _places(table, settings)
    placed = [column for columns in roles.values() for column in columns]
    rest = table.without([*placed, *filter(is_item_name, table.columns), table.find("seconds")])
    if vocabulary.marks:
        rest = one_row_per_item(rest, _frame_keys(table, video, frames), vocabulary)
        frames, video = frames[np.isin(table.rows, rest.rows)], video.loc[rest.rows]
    positions.check_no_repeats(rest, video, frames)
    numbers = rest.series(pd.Series(rest.rows), "").rename(None)
    truths = [] if vocabulary.marks else [_true_labels(truth, video, frames)]
    wanted = WantedItems(rest, numbers, truths)
    by_position = replace(options, by_position=True)
    decision = read_run(Run(rest, None, {}, {}), wanted, vocabulary, by_position)
    scores, layout = decision.scores, describe_layout(table.without(rest.columns), roles)
    return Rows(
        rest,
        video,
        frames,
        None,
        scores.classes,
        scores.scores,
        f"{layout}; {decision.layout}",
        scores.notes,
        vocabulary.marks is not None,
        scores.labels_only,
        scores.logits,
    )


def _places(
    table: Table, settings: VideoSettings
) -> tuple[pd.Series, np.ndarray, dict[str, Sequence[str]]]:
    """Each row's video and frame number, and the columns that they are from."""
    if (column := frame_column(table, settings)) is None:
        name = settings.frame_column or FRAME_COLUMNS[0]
        if times := list(filter(positions.names_a_time, table.columns)):
            raise InputError(
                f"{table.path}, row {table.rows[0]}: '{times[0]}' is in seconds, and there is no "
                f"column '{name}'\n  Give each row its frame number."
            )
        raise InputError(
            f"{table.path} has no column '{name}', and no start and end; it has "
            f"{names.quoted(table.columns, 12)}\n  Name the frame numbers' column with "
            f"{option('--frame-column')}."
        )
    video = positions.read_videos(table, settings.group)
    roles: dict[str, Sequence[str]] = {"video": [str(video.name)], "frame": [column]}
    return video, positions.read_frame_numbers(table, column), roles


def _frame_keys(table: Table, video: pd.Series, frames: np.ndarray) -> pd.Series:
    return table.series(pd.Series(places(pd.factorize(video)[0], frames)).astype(str), "(frame)")


def _true_labels(truth: Timeline, video: pd.Series, frames: np.ndarray) -> pd.Series:
    """So that their copy is not taken for a prediction."""
    index = pd.Index(truth.videos).get_indexer(pd.Index(video))
    return truth.label_at(places(index, frames)).set_axis(video.index)


def _true_findings(
    table: Table,
    own: Table,
    video: pd.Series,
    frames: np.ndarray,
    roles: dict[str, Sequence[str]],
    settings: VideoSettings,
) -> Rows:
    expected = Vocabulary((), [*settings.finding, *settings.stages], settings.space)
    marked = find_marks(own, _frame_keys(table, video, frames), settings.columns, expected)
    kept = np.isin(table.rows, marked.table.rows)
    positions.check_no_repeats(marked.table, video[kept], frames[kept])
    wanted = set(map(expected.identity, [*settings.finding, *settings.stages]))
    labels = [n for n in marked.findings if not settings.finding or expected.identity(n) in wanted]
    marks = np.zeros((kept.sum(), 0), np.float32)
    if labels:
        marks = marked.marks(labels, settings, settings.missing).to_numpy(np.float32)
    layout = describe_layout(table, roles | {marked.role: list(set(marked.columns.values()))})
    place = table.take(kept), video[kept], frames[kept], None
    return Rows(*place, tuple(labels), marks, layout, has_several=True)


def _segments(table: Table, settings: VideoSettings, label: str | None) -> Rows:
    several, negative = settings.has_findings, settings.negative
    read = read_segments(table, settings.group, label, several=several, negative=negative)
    start, end, ends = read.start, read.end, segment_columns(table) or ()
    if read.in_seconds:
        if (rate := settings.frame_rate) is None:
            raise InputError(
                f"{table.path}, row {table.rows[0]}: {' and '.join(map(repr, ends))} are in "
                "seconds, and events are counted in frames\n  Give frame numbers, or the videos' "
                f"{option('--frame-rate')}."
            )
        start, stop = (np.ceil(np.round(seconds * rate, 6)) for seconds in (start, end))
        end = np.maximum(stop - 1, start)  # one that falls between two frames keeps the second
    roles = {"video": [str(read.video.name)], "segment": ends, "labels": [read.label_column]}
    place = table, read.video, start, end
    layout = describe_layout(table, roles)
    notes = []
    if read.has_several and not several and name_key(read.label_column) == "finding":
        notes.append(f"{table.path}: segments overlap, so a frame may have several findings")
    return Rows(*place, read.labels, read.marks, layout, notes, read.has_several, labels_only=True)


def _with_scores(rows: Rows, options: ColumnOptions) -> Rows:
    """Each segment is a call. Its score only serves other thresholds."""
    if (column := rows.table.find(*names.SUMMARY_COLUMNS)) is None:
        return rows
    scores, is_call = rows.table.parse_numbers(column), rows.values.any(axis=1)
    scores = scores / 100 if options.scores == "percentages" else scores
    if (faulty := is_call & ~((scores >= 0) & (scores <= 1))).any():
        cause = f"column '{column}' holds '{rows.table.text(column).iloc[faulty.argmax()][:60]}'"
        raise rows.table.fault(faulty, cause, "Give each segment a score from 0 to 1, or none any.")
    values = rows.values * np.nan_to_num(scores).clip(np.finfo(np.float32).eps)[:, None]
    layout = rows.layout.replace(f"unused: '{column}'", f"score: '{column}'")
    return replace(rows, values=values, labels_only=False, layout=layout)


def _review(table: Table, settings: VideoSettings) -> Rows:
    """A rejected event says only that its own finding is absent there."""
    verdicts = table.text("review").str.casefold()
    if (faulty := (~verdicts.isin([ACCEPTED, REJECTED, UNSURE, ""])).to_numpy()).any():
        cause = f"column 'review' holds '{verdicts[faulty].iloc[0][:60]}'"
        raise table.fault(faulty, cause, f"Write {ACCEPTED}, {REJECTED} or {UNSURE}.")
    if not (judged := verdicts.isin([ACCEPTED, REJECTED]).to_numpy()).any():
        raise InputError(f"{table.path}: no event is accepted or rejected\n  Review some first.")
    rows = _segments(table.take(judged), settings, "finding")
    said = np.where(verdicts[judged] == ACCEPTED, SAID_PRESENT, SAID_ABSENT)
    notes = [f"{table.path}: {(~judged).sum():,} unsure event(s) are left out"] * (not judged.all())
    return replace(rows, values=rows.values * said[:, None], notes=notes, has_several=False)
