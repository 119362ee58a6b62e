"""Marks and scores of findings in a label space, where several names may be one finding."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.marks import Marks, findings_of, marks_of
from rankshift.datasets.spaces import LabelSpace
from rankshift.readers.spelling import name_key


def columns_by_finding(
    names: Sequence[str], space: LabelSpace | None, dataset: str | None = None
) -> dict[str, list[int]]:
    """By a finding's `name_key`, the positions of the `names` that stand for it."""
    columns = defaultdict(list)
    for position, name in enumerate(names):
        if finding := space.translate(name, dataset) if space else name:
            columns[name_key(finding)].append(position)
    return dict(columns)


def marks_in_space(items: pd.DataFrame, findings: Sequence[str], space: LabelSpace | None) -> Marks:
    """A finding is present if any of its names is, and absent only if all are. Items are
    translated as their `dataset`, which may not know some of the table's names."""
    own, marks = findings_of(items), marks_of(items)
    mapped = np.full((len(items), len(findings)), np.nan, np.float32)
    datasets = items["dataset"] if "dataset" in items else pd.Series("", items.index)
    for dataset, rows in datasets.groupby(datasets.to_numpy()).indices.items():
        of_dataset = marks[rows]
        is_known = ~np.isnan(of_dataset).all(axis=0)
        columns = columns_by_finding(own, space, str(dataset))
        for index, finding in enumerate(findings):
            if known := [c for c in columns.get(name_key(finding), ()) if is_known[c]]:
                merged = of_dataset[:, known]
                mapped[rows, index] = np.where((merged == 1).any(axis=1), 1, merged.sum(axis=1))
    return mapped


def scores_in_space(
    scores: NDArray[np.float64],
    names: Sequence[str],
    findings: Sequence[str],
    space: LabelSpace | None,
    dataset: str | None = None,
) -> NDArray[np.float64]:
    """From scores or logits (items, names) to (items, findings): the highest of each finding's
    names. The model must know all `findings`."""
    columns = columns_by_finding(names, space, dataset)
    by_finding = [scores[:, columns[name_key(finding)]].max(axis=1) for finding in findings]
    return np.stack(by_finding).T
