"""From the evidence to the truth and the scores of each video, in one label space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.timeline import Timeline
from rankshift.columns.marks import findings_of, marks_of
from rankshift.columns.videos import FRAME, VIDEO
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, option
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import safe_divide
from rankshift.stats.runs import LAST_FRAME, SPAN, Runs, union
from rankshift.stats.tallies import Ints


@dataclass(frozen=True)
class Videos:
    """One part of a target. All its timelines are on the truth's axis."""

    truth: Timeline
    of_row: Ints  # the video of each of the part's rows
    cells: Sequence[tuple[Predictions, Timeline]]
    dataset: str
    ends: Ints  # (2, videos): the first and the last frame that anything is said of
    has_length: bool  # some timeline runs from each video's beginning to its end

    def in_space(self, space: LabelSpace | None) -> "Videos":
        """Without a space, the models' labels are spelled as the truth's."""
        if space is None:
            spelling = {name_key(label): label for label in self.truth.labels}
            cells = [
                (cell, replace(own, labels=tuple(spelling.get(name_key(n), n) for n in own.labels)))
                for cell, own in self.cells
            ]
            return replace(self, cells=cells)
        truth = _mapped(self.truth, space, self.dataset, summed=False)
        if has_one_label(self.truth):  # then nothing is known of a frame that the space ignores
            truth = truth.where(truth.values.sum(axis=1) == self.truth.values.sum(axis=1))
        cells = [
            (cell, _mapped(own, space, cell.dataset, summed=not cell.of_findings))
            for cell, own in self.cells
        ]
        return replace(self, truth=truth, cells=cells)


def has_one_label(truth: Timeline) -> bool:
    """Whether no frame has several, and none is left unscored."""
    return bool((truth.values.sum(axis=1) <= 1).all())


def with_frame_numbers(evidence: Evidence, column: str | None) -> Evidence:
    """In which the targets that have the `column` are frames of videos."""

    def numbered(target: Target) -> Target:
        if target.has_videos or not all(column in part for part in target.parts.values()):
            return target
        parts = {name: part.assign(**{FRAME: part[column]}) for name, part in target.parts.items()}
        return replace(target, parts=parts)

    if column is None:
        return evidence
    targets = list(map(numbered, evidence.targets))
    if not (evidence.chosen_from or any(target.has_videos for target in targets)):
        raise InputError(
            f"{option('--frame-column')}: no target has the column '{column}'\n"
            "  Name the one with the frame numbers."
        )
    return replace(evidence, targets=targets)


def videos_of(target: Target, cells: Sequence[Predictions]) -> dict[str, Videos]:
    """By part, for those that have predictions."""
    return {
        name: _videos(target, part, own)
        for name, part in target.parts.items()
        if (own := [cell for cell in cells if cell.part == name])
    }


def true_timeline(part: pd.DataFrame, video: pd.Series) -> Timeline:
    """Of items that have a FRAME."""
    if labels := findings_of(part):
        marks = marks_of(part)
    else:
        codes, names = pd.factorize(part["label"], sort=True)
        labels, marks = tuple(names), np.eye(len(names), dtype=np.float32)[codes]
    return Timeline.of_frames(video, part[FRAME].to_numpy(np.int64), labels, marks)


def video_names(part: pd.DataFrame) -> pd.Series:
    return part[VIDEO if VIDEO in part else "group"].astype(str)


def _videos(target: Target, part: pd.DataFrame, cells: Sequence[Predictions]) -> Videos:
    video = video_names(part)
    if part["dataset"].nunique() > 1 and target.timeline is None:
        video = part["dataset"].astype(str) + "/" + video
    index, names = pd.factorize(video, sort=True)
    if FRAME in part:
        part = _with_numbers(target, part, video)
    truth = target.timeline.on(names) if target.timeline else true_timeline(part, video)
    scored = [
        cell.timeline.on(names)
        if cell.timeline
        else Timeline.of_frames(video, part[FRAME].to_numpy(), cell.classes, cell.scores)
        for cell in cells
    ]
    # Segments name what there is to see, and whatever lies between them is background.
    whole = union(*(timeline.extent for timeline in (truth, *scored))).joined(SPAN // 2)
    has_length = any(timeline.is_whole for timeline in (truth, *scored))
    truth, *scored = (_filled(timeline, whole) for timeline in (truth, *scored))
    dataset, ends = str(part["dataset"].iloc[0]), np.zeros((2, len(names)), np.int64)
    ends[:, whole.video] = whole.start % SPAN, whole.end % SPAN
    return Videos(truth, index, list(zip(cells, scored, strict=True)), dataset, ends, has_length)


def _filled(timeline: Timeline, whole: Runs) -> Timeline:
    return timeline.filled(whole) if timeline.of_segments and not timeline.reviewed else timeline


def _with_numbers(target: Target, part: pd.DataFrame, video: pd.Series) -> pd.DataFrame:
    numbers = pd.to_numeric(part[FRAME], errors="coerce")
    is_number = (numbers % 1 == 0) & numbers.between(0, LAST_FRAME)
    repeated = pd.DataFrame({"video": video, "frame": numbers}).duplicated()
    if (faulty := ~is_number | repeated | (part["group"] == "")).any():
        raise InputError(
            f"{target.name}: '{part['item'][faulty].iloc[0]}' has no video, or no frame number of "
            "its own\n  Give each frame its video, and a whole number that no other has there."
        )
    return part.assign(**{FRAME: numbers.astype(np.int64)})


def _mapped(timeline: Timeline, space: LabelSpace, dataset: str | None, summed: bool) -> Timeline:
    """Probabilities of classes are summed and renormalised. Of findings, the highest counts."""
    classes = [space.translate(label, dataset) for label in timeline.labels]
    members: Mapping[str, list[int]] = {
        name: [column for column, own in enumerate(classes) if own == name]
        for name in sorted({name for name in classes if name is not None})
    }
    values = np.zeros((len(timeline.values), len(members)), timeline.values.dtype)
    for index, columns in enumerate(members.values()):
        own = timeline.values[:, columns]
        values[:, index] = own.sum(1) if summed else np.where((own == 1).any(1), 1, own.max(1))
    if summed:
        values = safe_divide(values, values.sum(axis=1, keepdims=True))
    return replace(timeline, labels=tuple(members), values=values)
