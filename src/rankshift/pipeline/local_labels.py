"""The site that a model is adapted to, with its labels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.cross_fitting import Answers, as_marks
from rankshift.analysis.evidence import WEIGHT
from rankshift.datasets.dataset_marks import marked_items
from rankshift.pipeline.items import Items, TargetPart, short_hash
from rankshift.stats.tallies import Ints


@dataclass(frozen=True, eq=False)
class LocalLabels:
    """A target's items that adapting may use. Some, all or none of them have a label."""

    parts: tuple[TargetPart, ...]
    rows: Ints  # of the parts' items, laid end to end
    items: Items  # those rows
    classes: tuple[str, ...]
    answers: Answers  # among `items`
    cohorts: dict[str, str]  # by dataset: within one, a group's name means one patient
    _left_out: dict[Items, Ints] = field(default_factory=dict, init=False)

    @property
    def target(self) -> str:
        return self.parts[0].target

    @property
    def count(self) -> int:
        return len(self.answers.rows)

    @property
    def seen(self) -> tuple[tuple[str, Items], ...]:
        """As in `Cell.seen`: the labelled items, if any, with their name in the leak audit."""
        return ((f"{self.target} (adapting)", self.labelled),) if self.count else ()

    @cached_property
    def labelled(self) -> Items:
        """With the labels as `classes` spells them."""
        frame, labels = self.items.frame.iloc[self.answers.rows], self.answers.labels
        if self.of_findings:
            marks = pd.DataFrame(as_marks(labels), frame.index, list(self.classes))
            frame = marked_items(frame, marks)
        else:
            frame = frame.assign(label=np.array(self.classes)[labels])
        return Items(frame.assign(**{WEIGHT: self.answers.weights}), self.items.roots)

    @property
    def of_findings(self) -> bool:
        return self.answers.labels.ndim == 2

    @property
    def names_no_patients(self) -> bool:
        """Whether some labelled item has no group."""
        return bool((self.labelled.frame["group"] == "").any())

    @cached_property
    def labels_key(self) -> str:
        return short_hash([array.tolist() for array in vars(self.answers).values()])

    @cached_property
    def items_key(self) -> str:
        """Groups count by first appearance, so that renaming a patient changes no cell."""
        groups = patients(self.items, self.cohorts).factorize()[0].tolist()
        return short_hash([self.items.columns_key("hash"), groups])

    def left_out(self, items: Items) -> Ints:
        """For each of `items`, the site's item in whose fold it is scored, or -1 for none.

        If any of them shares its content or its patient with a labelled item, those are all that
        do so with an item of the site: being labelled must not change how an item is scored.
        """
        if items not in self._left_out:
            found = counterparts(items, self.labelled, self.cohorts)
            is_touched = (found >= 0).any()
            self._left_out[items] = (
                counterparts(items, self.items, self.cohorts) if is_touched else found
            )
        return self._left_out[items]


def patients(items: Items, cohorts: dict[str, str]) -> pd.Series:
    """A key of each item's group, or NaN if it has none."""
    frame = items.frame
    return (frame["dataset"].map(cohorts) + "/" + frame["group"]).where(frame["group"] != "")


def counterparts(items: Items, others: Items, cohorts: dict[str, str]) -> Ints:
    """For each of `items`, the first of `others` with the same content or patient, or else -1."""

    def first(wanted: pd.Series, among: pd.Series) -> Ints:
        keys = among.reset_index(drop=True).dropna().drop_duplicates()
        return np.append(keys.index, -1)[pd.Index(keys).get_indexer(wanted)]

    by_content = first(items.frame["hash"], others.frame["hash"])
    by_patient = first(patients(items, cohorts), patients(others, cohorts))
    return np.where(by_content >= 0, by_content, by_patient)
