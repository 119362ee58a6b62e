"""The marks of a dataset that has `findings`: read from its table, or made of its classes."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from rankshift.columns.findings.truth import find_marks
from rankshift.columns.marks import PREFIX, findings_of, with_marks
from rankshift.columns.options import ColumnOptions
from rankshift.columns.vocabulary import Vocabulary
from rankshift.config.data import Dataset
from rankshift.config.findings import MarkOptions
from rankshift.errors import InputError, comma_list, suggest
from rankshift.readers.spelling import name_key
from rankshift.readers.tables import Table


def mark_options(dataset: Dataset) -> MarkOptions:
    return MarkOptions(findings=True, blank=dataset.blank, uncertain=dataset.uncertain)


def table_marks(
    table: Table, items: pd.Series, dataset: Dataset, taken: Collection[str], warnings: list[str]
) -> tuple[pd.DataFrame, set[str]]:
    """The marks, under the number of each item's first row, and the columns that held them."""
    named = dataset.named_findings
    options = ColumnOptions(
        label_column=dataset.label, negative=dataset.negative, missing=dataset.missing
    )
    marked = find_marks(table, items, options, Vocabulary(named), taken)
    if marked.is_listed:
        warnings += unmatched_findings(named, marked.findings)
    if not (findings := named or marked.findings):
        raise InputError(f"{table.path}: no item has any finding\n  Fill in the findings.")
    if not named:
        warnings.append(f"took {len(findings)} finding(s): {', '.join(sorted(findings))}")
    marks = marked.marks(findings, mark_options(dataset), dataset.missing)
    used = {c for name, c in marked.columns.items() if name_key(name) in map(name_key, findings)}
    return marks, used


def marks_of_classes(labels: pd.Series, dataset: Dataset, warnings: list[str]) -> pd.DataFrame:
    """An item has the finding that its class names, and no other. Without a class it has none."""
    classes = sorted(set(labels.unique()) - {""})
    for name in dataset.negative:
        if name_key(name) not in map(name_key, classes):
            raise InputError(
                f"`negative`: no item has the class '{name}'\n  {suggest(name, classes)}"
            )
    found = [name for name in classes if name_key(name) not in map(name_key, dataset.negative)]
    warnings += unmatched_findings(dataset.named_findings, found)
    keys = labels.map({label: name_key(label) for label in labels.unique()})
    marks = pd.DataFrame({name: keys == name_key(name) for name in dataset.named_findings or found})
    if marks.columns.empty:
        raise InputError("no item has any finding\n  Check the labels, and `negative`.")
    return marks.astype(np.float32).where(labels != "", axis=0)


def unmatched_findings(named: Sequence[str], found: Sequence[str]) -> list[str]:
    """Where items only name what they have, a misspelt finding would be absent throughout."""
    absent = [name for name in named if name_key(name) not in map(name_key, found)]
    others = [name for name in found if named and name_key(name) not in map(name_key, named)]
    if named and len(absent) == len(named):
        raise InputError(f"`findings`: no item has '{absent[0]}'\n  {suggest(absent[0], found)}")
    warnings = [f"no item has the finding(s) {comma_list(absent)}"] if absent else []
    return warnings + [f"`findings` leaves out {comma_list(sorted(others))}"] * bool(others)


def marked_items(items: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
    """With these marks in place of any others, by name, so that no order of columns matters.

    An item without any scored mark has no label.
    """
    marked = with_marks(without_marks(items), marks[sorted(marks.columns)])
    return marked.assign(label=marked["label"].where(marks.notna().any(axis=1), ""))


def without_marks(items: pd.DataFrame) -> pd.DataFrame:
    return items.drop(columns=[PREFIX + name for name in findings_of(items)])
