"""Prediction files for the commands that rank nothing: `raters` and `coverage`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import Faults, InputError, suggest
from rankshift.predictions.matching import match_items
from rankshift.predictions.pairing import list_files, pair_files
from rankshift.predictions.scores import Submission, read_submission
from rankshift.predictions.vocabulary import Vocabulary
from rankshift.readers.tables import Table, base_names, read_table


@dataclass(frozen=True)
class ModelFile:
    path: Path
    rows: pd.Index  # of the table of items, in the order of the scores
    submission: Submission

    def top_classes(self) -> np.ndarray:
        """Classes are sorted, so a tie goes to the name that sorts first."""
        classes = np.array(self.submission.classes, dtype=object)
        return classes[self.submission.scores.argmax(axis=1)]


@dataclass(frozen=True)
class _Names(Vocabulary):
    otherwise: str = ""

    def advice(self, name: str) -> str:
        return f"{suggest(name, self.true_classes)} {self.otherwise}"


def read_model_files(
    path: Path, table: Table, space: LabelSpace, otherwise: str, *, every_item: bool
) -> tuple[dict[str, ModelFile], list[str]]:
    """Each model's scores for the table's items, and warnings.

    A class that `space` doesn't know is an error, which ends in the advice `otherwise`.
    """
    files, warnings = list_files(path, skip=[table.path])
    names = _Names(space.classes, space=space, otherwise=otherwise)
    metadata = [column for column in table.columns if not names.find(column)]
    items, faults, models = table.items(), Faults(), {}
    notes: dict[str, list[str]] = {}
    for entry in pair_files({"": files}):
        with faults.collect():
            predictions = read_table(Path(entry.source))
            submission = read_submission(predictions, names, metadata=metadata)
            wanted = items if every_item else _named_in(predictions, items, table.path)
            rows, match_notes = match_items(
                wanted, table.path, predictions.items(), predictions.path, submission.scores
            )
            ordered = replace(submission, scores=submission.scores[rows])
            models[entry.model] = ModelFile(predictions.path, wanted.index, ordered)
            warnings += predictions.warnings
            for note in (*submission.notes, *match_notes):
                notes.setdefault(note, []).append(predictions.path.name)
    faults.raise_any()
    return models, warnings + [f"{_some(where)}: {note}" for note, where in notes.items()]


def _named_in(predictions: Table, items: pd.Series, path: Path) -> pd.Series:
    def bare(names: pd.Series) -> pd.Series:
        return base_names(names).str.casefold().str.replace(r"\.[a-z]\w{1,3}$", "", regex=True)

    named = items[bare(items).isin(bare(predictions.items()))]
    if named.empty:
        raise InputError(
            f"{predictions.path} names no item of {path}, such as '{items.iloc[0]}'\n"
            "  Use the same item names in both."
        )
    return named


def _some(files: Sequence[str]) -> str:
    return ", ".join(files) if len(files) <= 3 else f"{files[0]} and {len(files) - 1} other files"
