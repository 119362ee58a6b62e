"""The columns that say where a row lies: its video, and a frame number or a time."""

import re

import numpy as np
import pandas as pd

from rankshift.columns.names import words
from rankshift.errors import InputError, option
from rankshift.readers.spelling import without_zero_fraction
from rankshift.readers.tables import Table
from rankshift.stats.runs import LAST_FRAME
from rankshift.stats.tallies import Floats, Mask

VIDEO_COLUMNS = ("video", "video_id", "video_name", "video_file", "video_path")
_TIME_WORDS = frozenset(("s", "sec", "secs", "second", "seconds", "time", "timestamp"))
_CLOCK = re.compile(r"(?:([0-9]+):)?([0-9]+):([0-5][0-9](?:\.[0-9]+)?)|([0-9]+(?:\.[0-9]+)?) ?s")
ONE_UNIT = "Give frame numbers throughout, or seconds throughout."


def video_column(table: Table, named: str | None) -> str | None:
    """The column that is `named`, or else one with a usual name."""
    return table.find(*filter(None, [named]), *VIDEO_COLUMNS)


def read_videos(table: Table, named: str | None) -> pd.Series:
    """Each row's video."""
    if (column := video_column(table, named)) is None:
        raise InputError(
            f"{table.path} has no column '{named or VIDEO_COLUMNS[0]}' to name the videos\n"
            f"  Name it with {option('--group')}, or give a folder with a file per video."
        )
    videos = table.text(column)
    if (empty := (videos == "").to_numpy()).any():
        raise table.fault(empty, f"column '{column}' is empty", "Name each row's video.")
    if named == column and (usual := video_column(table, None)) and usual != column:
        others = table.text(usual).groupby(videos).transform("first") != table.text(usual)
        if others.any():
            cause = f"'{videos[others].iloc[0]}' in column '{column}' has several videos"
            fix = f"Frames are numbered within a video, so give {option('--group', usual)}."
            raise table.fault(others.to_numpy(), cause, fix)
    return videos.map({name: without_zero_fraction(name) for name in videos.unique()})


def names_a_time(column: str) -> bool:
    return bool(words(column) & _TIME_WORDS)


def read_positions(table: Table, column: str) -> tuple[Floats, Mask]:
    """The column's numbers, NaN where a cell is empty, and which of them are surely seconds: those
    with a fraction, and those written as 1:02.5 or 62.5s."""
    numbers, filled = table.parse_numbers(column).copy(), table.filled([column])[:, 0]
    is_clock = np.zeros(len(table), bool)
    if (unread := filled & ~np.isfinite(numbers)).any():
        numbers[unread] = [_seconds(text) for text in table.text(column)[unread]]
        is_clock = unread
    if (faulty := filled & ~((numbers >= 0) & (numbers <= LAST_FRAME))).any():
        value = table.text(column).iloc[faulty.argmax()]
        cause = f"column '{column}' holds '{value[:60]}', which is no frame number or time"
        raise table.fault(faulty, cause, "Count from the video's start.")
    return numbers, is_clock | (numbers % 1 > 0)


def read_frame_numbers(table: Table, column: str) -> np.ndarray:
    numbers, is_time = read_positions(table, column)
    if (empty := np.isnan(numbers)).any():
        raise table.fault(empty, f"column '{column}' is empty", "Give each row its frame number.")
    if is_time.any():
        value = table.text(column).iloc[is_time.argmax()]
        cause = f"column '{column}' holds '{value}', which is in seconds and no frame number"
        raise table.fault(is_time, cause, "Give whole frame numbers.")
    return numbers.astype(np.int64)


def check_no_repeats(table: Table, videos: pd.Series, frames: np.ndarray) -> None:
    keys = pd.DataFrame({"video": videos.to_numpy(), "frame": frames}, index=table.rows)
    if (repeated := keys.duplicated().to_numpy()).any():
        video, frame = keys[repeated].iloc[0]
        first = keys.index[(keys["video"] == video) & (keys["frame"] == frame)][0]
        cause = f"frame {frame} of video '{video}' is repeated: row {first} has it too"
        raise table.fault(repeated, cause, "Keep one row per frame.")


def _seconds(text: str) -> float:
    if (found := _CLOCK.fullmatch(text)) is None:
        return np.nan
    hours, minutes, seconds, plain = (float(part or 0) for part in found.groups())
    return 3600 * hours + 60 * minutes + seconds + plain
