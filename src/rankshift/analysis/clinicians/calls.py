"""The readers' calls for the items of a view."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.analysis.tasks.findings.views import FindingsView
from rankshift.analysis.tasks.yes_no.views import YesNoView
from rankshift.analysis.views import TargetView
from rankshift.datasets.finding_spaces import marks_in_space
from rankshift.stats.tallies import Floats
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

# Readers who only said yes or no, where the truth has other names.
SAID = {"(yes)": POSITIVE, "(no)": NEGATIVE}

ByPart = Mapping[str, Floats]  # for each item of a view's part 1, 0, or NaN for no call


@dataclass(frozen=True)
class ReadQuestion:
    """A yes-or-no question that readers answered too."""

    view: YesNoView
    calls: Mapping[str, ByPart]  # by reader


def rows_of(view: TargetView, reader: str, part: str) -> pd.DataFrame:
    """The reader's row for each item of the part. Its label is "" if there is none."""
    own = view.target.readers[reader].set_index("item").reindex(view.column("item", part))
    return own.assign(
        label=own["label"].fillna(""), dataset=view.column("dataset", part).to_numpy()
    )


def questions_of(view: TargetView, others_are_positive: bool) -> Iterator[ReadQuestion]:
    """`others_are_positive`: the question names its negative classes, not its positive ones."""
    readers = view.target.readers
    if isinstance(view, YesNoView) and view.has_sides:
        calls = {
            reader: {part: _sides(view, reader, part, others_are_positive) for part in view.parts}
            for reader in readers
        }
        yield ReadQuestion(view, calls)
    if isinstance(view, FindingsView):
        marks = {
            (reader, part): marks_in_space(rows_of(view, reader, part), view.classes, view.space)
            for reader in readers
            for part in view.parts
        }
        for finding in view.labels:
            one, index = view.of_finding(finding), view.classes.index(finding)
            rows = {n: np.searchsorted(view.parts[n].rows, p.rows) for n, p in one.parts.items()}
            by_reader = {r: {n: marks[r, n][rows[n], index] for n in rows} for r in readers}
            yield ReadQuestion(one, by_reader)


def _sides(view: YesNoView, reader: str, part: str, others_are_positive: bool) -> Floats:
    def call(label: str, dataset: str) -> float:
        side = SAID.get(label) or view.class_of(label, dataset)
        return float(side == POSITIVE if side else others_are_positive) if label else np.nan

    rows = rows_of(view, reader, part)
    return np.array(list(map(call, rows["label"], rows["dataset"])))
