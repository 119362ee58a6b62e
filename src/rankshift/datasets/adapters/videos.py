"""`media: video`: every Nth frame of each video, with the labels of the segments that it lies in.

No frame is written out. Each item is a reference to its video.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rankshift.columns.videos.positions import VIDEO_COLUMNS, read_videos
from rankshift.columns.videos.segments import Segments, read_segments, segment_columns
from rankshift.datasets.adapters import folders
from rankshift.datasets.adapters.listing import Listing, Request, Segment
from rankshift.datasets.adapters.paths import PATH_COLUMNS, as_on_disk, check_is_tag, relative_paths
from rankshift.datasets.adapters.table import PATIENT_HINTS
from rankshift.datasets.segment_labels import VideoLabels, label_videos
from rankshift.datasets.video_samples import Sample, dropped_frames, sample_videos
from rankshift.errors import InputError
from rankshift.readers.references import file_of, frame_reference
from rankshift.readers.tables import Table, read_table


def read(request: Request) -> Listing:
    if request.dataset.format == "folders":
        return _of_folders(request)
    if request.path.is_dir():
        raise InputError(f"{request.path} is a folder\n  Give the table of segments as `path`.")
    dataset, table = request.dataset, read_table(request.path)
    warnings = list(table.warnings)
    usual = table.find(*VIDEO_COLUMNS, *PATH_COLUMNS, "file")
    if (column := table.column(dataset.file) if dataset.file else usual) is None:
        raise InputError(f"{table.path} has no column 'video'\n  Give its name as `file`.")
    segments = None if request.unlabelled else _segments(table, column, request)
    videos = _videos(table, read_videos(table, column), request, warnings)
    timed = segments is not None and segments.in_seconds
    samples = sample_videos(videos["path"].tolist(), request, timed, warnings)
    frame, dropped = _frames(videos, samples), dropped_frames(samples, dataset.every)
    if segments is None:
        extra = _columns(table, column, videos.index, samples, None)
        listing = Listing(frame, extra, warnings=warnings, dropped=dropped)
        return _with_roles(listing, table, column, request)
    labels = label_videos(segments, videos.index.tolist(), samples, dataset, warnings)
    extra = _columns(table, column, videos.index, samples, labels)
    listed = (
        Segment(path, *piece)
        for path, pieces in zip(videos["path"], labels.pieces, strict=True)
        for piece in pieces
    )
    frame["label"] = labels.classes
    listing = Listing(frame, extra, warnings=warnings, marks=labels.marks, segments=tuple(listed))
    return _with_roles(replace(listing, dropped=dropped), table, column, request)


def _of_folders(request: Request) -> Listing:
    """Each frame has the class of its video's folder, or none."""
    listing = folders.read(request)
    warnings = list(listing.warnings)
    samples = sample_videos(listing.frame["path"].tolist(), request, False, warnings)
    rows = np.repeat(listing.frame.index, [len(sample.numbers) for sample in samples])
    extra = listing.extra.reindex(rows).reset_index(drop=True)
    dropped = dropped_frames(samples, request.dataset.every)
    return Listing(_frames(listing.frame, samples), extra, warnings=warnings, dropped=dropped)


def _segments(table: Table, column: str, request: Request) -> Segments:
    dataset = request.dataset
    label = dataset.label and table.column(dataset.label)
    segments = read_segments(
        table, column, label, several=bool(dataset.findings), negative=dataset.negative
    )
    if segments.has_several and not dataset.findings:
        raise InputError(
            f"{table.path}: some frames have several labels\n"
            "  If a frame may have several findings, set `findings: true`."
        )
    return segments


def _videos(table: Table, names: pd.Series, request: Request, warnings: list[str]) -> pd.DataFrame:
    """The item and path of each, by its name in the table."""
    written = pd.Series(names.unique(), names.unique(), str)
    paths = relative_paths(written, request.root)
    items = written.where(written.map(os.path.isabs), paths)
    videos = pd.DataFrame({"item": items, "path": as_on_disk(paths, request.root, warnings)})
    if (again := videos["path"].duplicated()).any():
        cause = f"'{again.idxmax()}' is another spelling of an earlier row's video"
        raise table.fault((names == again.idxmax()).to_numpy(), cause, "Spell it one way.")
    return videos


def _frames(videos: pd.DataFrame, samples: Sequence[Sample]) -> pd.DataFrame:
    rows = np.repeat(np.arange(len(videos)), [len(sample.numbers) for sample in samples])
    frame = videos.iloc[rows].reset_index(drop=True)
    endings = [frame_reference("", n) for sample in samples for n in sample.numbers.tolist()]
    return frame.assign(item=frame["item"] + endings, path=frame["path"] + endings)


def _columns(
    table: Table,
    column: str,
    names: pd.Index,
    samples: Sequence[Sample],
    labels: VideoLabels | None,
) -> pd.DataFrame:
    """For each frame. A column with one value per video has it between the segments too."""
    videos, sizes = read_videos(table, column), [len(sample.numbers) for sample in samples]
    columns = {}
    for name in table.frame.columns.drop(list(segment_columns(table) or ())):
        cells = table.text(name)
        by_video = cells[cells != ""].groupby(videos)
        if (by_video.nunique() <= 1).all():
            columns[name] = by_video.first().reindex(names).fillna("").to_numpy().repeat(sizes)
        elif labels is not None:
            columns[name] = np.append(cells.to_numpy(), "")[labels.rows]
    return pd.DataFrame(columns, pd.RangeIndex(sum(sizes)), dtype=str)


def _with_roles(listing: Listing, table: Table, column: str, request: Request) -> Listing:
    """The group and the split, which must keep each video whole."""
    dataset, frame = request.dataset, listing.frame
    for role, name in _role_columns(table, request, frame["path"]):
        cells, videos = table.text(name), read_videos(table, column)
        first = cells.where(cells != "").groupby(videos).transform("first")
        if (differs := ((cells != "") & (cells != first)).to_numpy()).any():
            cause = f"column '{name}' differs from an earlier row of '{videos[differs].iloc[0]}'"
            raise table.fault(differs, cause, f"Give all of a video one {role}.")
        frame = frame.assign(**{role: listing.extra[name]})
    if dataset.group_within and (within := table.find(dataset.group_within)):
        table.text_per_item(within, read_videos(table, column), "Give all of a video one value.")
    if not (dataset.group or dataset.group_pattern or "group" in frame) and (
        hint := table.find(*PATIENT_HINTS)
    ):
        listing.warnings.append(
            f"no `group` is set, so each video counts as independent. If videos with the same "
            f"'{hint}' belong together, set `group: {hint}`"
        )
    used = [table.find(name) for name in (dataset.label or "label", "group", "split", "path")]
    extra = listing.extra.drop(columns=list(filter(None, used)), errors="ignore")
    return replace(listing, frame=frame, extra=extra)


def _role_columns(table: Table, request: Request, paths: pd.Series) -> Iterator[tuple[str, str]]:
    dataset = request.dataset
    if split := table.column(dataset.split) if dataset.split else table.find("split"):
        yield "split", split
    if dataset.group and not table.find(dataset.group):
        check_is_tag(dataset.group, table, (request.root / file_of(path) for path in paths))
    elif dataset.group or (table.find("group") and not dataset.group_pattern):
        yield "group", table.column(dataset.group or "group")
