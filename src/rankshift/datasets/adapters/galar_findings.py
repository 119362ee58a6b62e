"""Galar with all its labels: every column of its label files is a finding."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankshift.columns.findings.marked_table import MarkedTable
from rankshift.config.data import Dataset
from rankshift.datasets.adapters.galar_frames import (
    NEAR_NAMES,
    dropped_in_turn,
    frame_numbers,
    random_keys,
)
from rankshift.datasets.dataset_marks import mark_options
from rankshift.datasets.dropped import Step
from rankshift.datasets.splits import within_cap
from rankshift.errors import Faults, comma_list, suggest
from rankshift.progress import progress
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table, read_table
from rankshift.readers.tables.names import UNNAMED

NO_MARKS = ("index", "section", "frame", name_key(UNNAMED.format(1)))
USUAL_NAMES = {name_key(near): name for name, nears in NEAR_NAMES.items() for near in nears}


def choose_frames(files: Mapping[int, Path], dataset: Dataset, cap: int) -> dict[str, Any]:
    """Holds one video's labels at a time, and the `cap` frames with the lowest keys of each
    finding and of those with none. A finding is unscored in a video whose file lacks it."""
    kept, faults = pd.DataFrame(), Faults()
    warnings: list[str] = []
    spellings = {_key(name): name for name in dataset.named_findings}
    videos: dict[str, int] = {}  # the number of files with each column
    sizes: dict[int, list[int]] = {}  # all frames, the contradicted and the unmarked
    with progress("reading Galar's labels", len(files)) as advance:
        for video, path in files.items():
            with faults.collect():
                table = read_table(path)
                warnings += [text.replace(str(path), path.name) for text in table.warnings]
                columns = {_key(c): c for c in table.columns if name_key(c) not in NO_MARKS}
                for key, column in columns.items():
                    videos[key] = videos.get(key, 0) + 1
                    if not dataset.named_findings:
                        spellings.setdefault(key, USUAL_NAMES.get(name_key(column), column))
                wanted = {spellings[key]: c for key, c in columns.items() if key in spellings}
                marks = _marks(table, wanted, dataset)
                listed = marks.index.nunique()
                unclear = marks.index[marks.index.duplicated()].nunique()
                marks = marks[~marks.index.duplicated(keep=False)].dropna(how="all")
                sizes[video] = [listed, unclear, listed - unclear - len(marks)]
                numbers = marks.index.to_numpy()
                keys = random_keys(dataset.seed, video, numbers)
                marks.index = pd.MultiIndex.from_arrays([keys, np.full(len(keys), video), numbers])
                kept = _capped(pd.concat([kept, marks]) if len(kept) else marks, cap)
            advance(1)
    for name in (name for key, name in spellings.items() if key not in videos):
        faults.add(f"`findings`: Galar has no label '{name}'\n  {suggest(name, videos)}")
    faults.raise_any()
    total, contradicted, _ = map(sum, zip(*sizes.values(), strict=True))
    warnings.append(
        f"kept {len(kept):,} of {total:,} frames in {len(files)} videos: up to {cap:,} for each "
        "finding, and for none. That makes rare findings commoner than they are in the videos"
    )
    if contradicted:
        warnings.append(f"dropped {contradicted:,} frame(s) whose repeated rows disagree")
    if partly := [name for key, name in spellings.items() if videos[key] < len(files)]:
        warnings.append(f"only some videos have {comma_list(partly)}; elsewhere they are unscored")
    frames = [[int(video), int(number)] for _, video, number in kept.index]
    steps = [Step.CONTRADICTED, Step.NO_MARK]
    dropped = dropped_in_turn(sizes, steps, [video for video, _ in frames], cap)
    listed_marks = kept.to_dict("list")
    return {"frames": frames, "marks": listed_marks, "warnings": warnings, "dropped": dropped}


def _key(name: str) -> str:
    return name_key(USUAL_NAMES.get(name_key(name), name))


def _marks(table: Table, columns: Mapping[str, str], dataset: Dataset) -> pd.DataFrame:
    """By frame number. Rows that are wholly alike count once."""
    numbers = frame_numbers(table)
    if not columns:
        return pd.DataFrame(index=np.unique(numbers))
    marked = MarkedTable(
        table, columns, lambda name: table.text(columns[name]).rename(f"column '{name}'"), "marks"
    )
    marks = marked.marks(list(columns), mark_options(dataset), dataset.missing).set_axis(numbers)
    return marks if marks.index.is_unique else marks[~marks.reset_index().duplicated().to_numpy()]


def _capped(marks: pd.DataFrame, cap: int) -> pd.DataFrame:
    marks = marks.sort_index()
    present = marks.to_numpy() == 1
    return marks[within_cap(np.column_stack([present, ~present.any(axis=1)]), cap)]
