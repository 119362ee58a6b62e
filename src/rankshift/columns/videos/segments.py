"""The one reader of segments: stretches of a video, each with a start, an end and labels."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rankshift.columns.names import LABEL_COLUMNS, PREDICTED_COLUMNS
from rankshift.columns.videos.positions import ONE_UNIT, names_a_time, read_positions, read_videos
from rankshift.errors import InputError, option, switch
from rankshift.readers.spelling import name_key, without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.readers.tables.cells import cell_text
from rankshift.stats.runs import SPAN
from rankshift.stats.tallies import Floats, Mask

_ENDINGS = ("", "_frame", "_s", "_sec", "_seconds", "_time")
START_COLUMNS = (*(w + e for e in _ENDINGS for w in ("start", "begin")), "first_frame", "onset")
END_COLUMNS = (*(w + e for e in _ENDINGS for w in ("end", "stop")), "last_frame", "offset")
SEGMENT_LABELS = (*LABEL_COLUMNS, "findings", "phase", "stage", "event", *PREDICTED_COLUMNS)


@dataclass(frozen=True)
class Segments:
    """Arrays have a value for each row of the table. A frame number's `end` is included, and a
    time's is not. Both ends are NaN where a row only names its video."""

    table: Table
    video: pd.Series
    start: Floats
    end: Floats
    in_seconds: bool
    labels: tuple[str, ...]
    marks: Mask  # (rows, labels). A row may mark none.
    label_column: str
    has_several: bool = False  # some frame has more than one label

    def marks_at(self, video: str, positions: Floats) -> Mask:
        """Of frames, by their numbers or times in ascending order: shape (frames, labels)."""
        marks = np.zeros((len(positions), len(self.labels)), bool)
        for row in np.flatnonzero((self.video == video).to_numpy() & ~np.isnan(self.start)):
            first = np.searchsorted(positions, self.start[row])
            stop = np.searchsorted(positions, self.end[row], "left" if self.in_seconds else "right")
            marks[first:stop] |= self.marks[row]
        return marks


def segment_columns(table: Table) -> tuple[str, str] | None:
    """Those of the start and the end, if the table is one of segments."""
    start = table.find(*START_COLUMNS, "frame_start")
    end = table.find(*END_COLUMNS, "frame_end")
    return (start, end) if start and end else None


def read_segments(
    table: Table,
    video: str | None = None,
    label: str | None = None,
    *,
    several: bool = False,
    negative: Collection[str] = (),
) -> Segments:
    """`video` and `label` name columns whose names are unusual.

    With `several`, or where cells hold JSON lists, a frame may have several findings: a cell may
    list them, and segments of different ones may overlap, unless one is `negative`.
    """
    if (ends := segment_columns(table)) is None:
        raise InputError(f"{table.path} holds no segments\n  Give the columns start and end.")
    videos = read_videos(table, video)
    start, end, in_seconds = _read_ends(table, *ends)
    if (column := table.find(*filter(None, [label]), *SEGMENT_LABELS)) is None:
        raise InputError(
            f"{table.path} has no column '{label or 'label'}' to say what each segment shows\n"
            f"  Name it with {option('--label-column')}."
        )
    several |= bool(table.head(column).str.startswith("[").any())
    labels, marks = _read_labels(table.text(column), several)
    if not several and (lists := [name for name in labels if _is_list(name, labels)]):
        raise table.fault(
            table.text(column).isin(lists).to_numpy(),
            f"'{lists[0][:60]}' lists several findings",
            f"If a frame may have several, give {switch('--findings')}.",
        )
    is_background = np.isin(list(map(name_key, labels)), list(map(name_key, negative)))
    has_finding = marks[:, ~is_background].sum(axis=1) > 0
    if (unplaced := np.isnan(start) & has_finding).any():
        raise table.fault(unplaced, "the segment has no start and end", "Fill them in.")
    segments = Segments(table, videos, start, end, in_seconds, labels, marks, column)
    overlap = _overlap(segments, ~np.isnan(start))
    if overlap is not None:
        _check_overlaps(segments, overlap, has_finding, several or name_key(column) == "finding")
    return replace(segments, has_several=overlap is not None or bool((marks.sum(1) > 1).any()))


def _read_ends(table: Table, first: str, last: str) -> tuple[Floats, Floats, bool]:
    (start, timed_start), (end, timed_end) = (read_positions(table, c) for c in (first, last))
    if (half := np.isnan(start) != np.isnan(end)).any():
        raise table.fault(half, "the segment has only one end", f"Fill in '{first}' and '{last}'.")
    if names_a_time(first) != names_a_time(last):
        raise InputError(
            f"{table.path}, row {table.rows[0]}: '{first}' and '{last}' mix seconds with frames\n"
            f"  {ONE_UNIT}"
        )
    timed = timed_start | timed_end
    if unit := table.find("unit", "units"):
        timed |= table.text(unit).map(names_a_time).to_numpy(bool)
    if timed.any() and not names_a_time(first):
        cells = (table.text(column).iloc[timed.argmax()] for column in (first, last))
        raise table.fault(
            timed,
            f"{' to '.join(cells)} is in seconds, but '{first}' and '{last}' hold frame numbers",
            f"{ONE_UNIT} For seconds, name the columns start_seconds and end_seconds.",
        )
    if (reversed_ := end < start).any():
        row = reversed_.argmax()
        cause = (
            f"the segment is reversed: it starts at {start[row]:.10g} and ends at {end[row]:.10g}"
        )
        raise table.fault(reversed_, cause, "Correct or swap its ends.")
    return start, end, names_a_time(first)


def _read_labels(cells: pd.Series, several: bool) -> tuple[tuple[str, ...], Mask]:
    kinds, texts = pd.factorize(cells)
    listed = [_listed(text) if several else [text] for text in texts]
    spelling = {name_key(name): name for names in reversed(listed) for name in names if name}
    keys = sorted(spelling)
    marks = np.zeros((len(texts), len(keys)), bool)
    for row, names in enumerate(listed):
        marks[row, [keys.index(name_key(name)) for name in names if name]] = True
    return tuple(without_zero_fraction(spelling[key]) for key in keys), marks[kinds]


def _is_list(label: str, labels: Collection[str]) -> bool:
    """A class's name may hold a comma, but isn't made of other classes' names."""
    names = set(map(name_key, _listed(label)))
    return len(names) > 1 and ("|" in label or names <= set(map(name_key, labels)))


def _listed(text: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(names := json.loads(text), list):
            return list(map(cell_text, names))
    return [name.strip() for name in re.split(r"[|;,]", text)]


def _overlap(segments: Segments, among: Mask, with_one_of: Mask | None = None) -> list[int] | None:
    """Two rows that overlap, in the file's order. One of them is `with_one_of` those marked."""
    rows = np.flatnonzero(among)
    offset = pd.factorize(segments.video)[0][rows] * float(SPAN)
    order = np.argsort(offset + segments.start[rows], kind="stable")
    rows, offset = rows[order], offset[order]
    start, end = offset + segments.start[rows], offset + segments.end[rows]
    marked = np.ones(len(rows), bool) if with_one_of is None else with_one_of[rows]
    for is_earlier, is_later in ((marked, True), (True, marked)):
        reach = np.where(is_earlier, end, -1)
        before = np.append(-1, np.maximum.accumulate(reach))[:-1]
        hits = (start < before if segments.in_seconds else start <= before) & is_later
        if hits.any():
            later = int(hits.argmax())
            return sorted(rows[[int(reach[:later].argmax()), later]].tolist())
    return None


def _check_overlaps(segments: Segments, first: list[int], has_finding: Mask, several: bool) -> None:
    placed = ~np.isnan(segments.start)
    found = [_overlap(segments, placed & marked) for marked in segments.marks.T]
    found.append(_overlap(segments, placed, ~has_finding))
    fix = "Correct them." + " A segment includes its end." * (not segments.in_seconds)
    if (rows := min(filter(None, found), default=None)) is None:
        if several:
            return
        rows, fix = (
            first,
            f"{fix} If a frame may have several findings, give {switch('--findings')}.",
        )
    earlier, later = (f"{segments.start[r]:.10g} to {segments.end[r]:.10g}" for r in rows)
    table = segments.table
    raise InputError(
        f"{table.path}, row {table.rows[rows[1]]}: in video '{segments.video.iloc[rows[1]]}', the "
        f"segment {later} overlaps that of row {table.rows[rows[0]]}, {earlier}\n  {fix}"
    )
