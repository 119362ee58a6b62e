"""Whether a model's tables are about the same videos and frames as the truth's."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from rankshift.analysis.timeline import Timeline
from rankshift.errors import InputError, suggest, switch
from rankshift.inputs.videos.rows import Rows
from rankshift.inputs.videos.sources import video_key
from rankshift.stats.runs import SPAN

OTHER_UNIT = 5  # how many times as far one file must run as the other, in every video


def spelled_as(videos: pd.Series, known: Collection[str]) -> pd.Series:
    """A video may be named by its file on one side, where that leaves no doubt."""
    names = videos.unique()
    uses = Counter(map(video_key, known)) | Counter(map(video_key, names))
    by_key = {key: name for name in known if uses[key := video_key(name)] == 1}
    return videos.map({n: n if n in known else by_key.get(video_key(n), n) for n in names})


def first_rows(tables: Sequence[Rows]) -> dict[str, str]:
    """Where each video begins, such as "a.csv, row 2". Raises InputError if in two files."""
    found: dict[str, str] = {}
    for rows in tables:
        for row, video in rows.video.drop_duplicates().items():
            place = f"{rows.table.path}, row {row}"
            if (earlier := found.setdefault(video, place)) != place:
                raise InputError(
                    f"{place}: video '{video}' is also in {earlier}\n  Keep one file per video."
                )
    return found


def unshared_videos(
    true: dict[str, str], predicted: dict[str, str], where: tuple[str, str], of_review: bool
) -> list[str]:
    """A fault for each side that has videos of its own. `where` names the truth and the model."""
    or_else = f"To score only the videos that all files have, give {switch('--only-predicted')}."
    sides = [(true, predicted, where[1])] + [(predicted, true, where[0])] * (not of_review)
    faults = []
    for own, other, name in sides:
        if lacking := [video for video in own if video not in other]:
            more = f" ({len(lacking) - 1:,} more video(s) are not)" * (len(lacking) > 1)
            near = suggest(lacking[0], [video for video in other if video not in own], False)
            faults.append(
                f"{own[lacking[0]]}: video '{lacking[0]}' is not in {name}{more}\n  "
                + f"{near} Add it there; among segments, a row with only its name will do.".strip()
                + f"\n  {or_else}"
            )
    return faults


def check_units(
    first: tuple[Timeline, Sequence[Rows]], other: tuple[Timeline, Sequence[Rows]]
) -> None:
    """Whole seconds look like frame numbers, but end far sooner. Both are on one axis."""
    for (short, rows), (long, longer_rows) in ((first, other), (other, first)):
        ends = [_last_frames(timeline) for timeline in (short, long)]
        if short.is_whole and (ends[0] > 0).all() and (ends[1] >= OTHER_UNIT * ends[0]).all():
            video = short.videos[0]
            own = next(r for r in rows if (r.video == video).any())
            last = own.video.index[own.video == video][-1]
            raise InputError(
                f"{own.table.path}, row {last}: video '{video}' ends at {ends[0][0]:,}, but at "
                f"{ends[1][0]:,} in {longer_rows[0].table.path}. Seconds seem to be mixed with "
                "frames\n  Give the same frame numbers in both. If only the start of each video "
                f"is meant, give {switch('--only-predicted')}."
            )


def _last_frames(timeline: Timeline) -> np.ndarray:
    last, extent = np.zeros(len(timeline.videos), np.int64), timeline.extent
    last[extent.video] = extent.end % SPAN
    return last
