"""How a table of items holds several findings: a column of marks for each.

A mark is 1 (present), 0 (absent) or NaN (the finding is not scored for that item). Truths,
manifests and answers all take this form, so a subset of their rows keeps its marks.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PREFIX = "(finding) "
NO_FINDING = "(no finding)"
JOINED_BY = " | "

Marks = NDArray[np.float32]  # (items, findings)


def with_marks(items: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
    """`marks` has a column per finding, and the items' index. Each item's `label` becomes the
    list of its findings, which is only for showing."""
    columns = marks.astype(np.float32).add_prefix(PREFIX)
    return pd.concat([items.assign(label=listed(marks)), columns], axis=1)


def findings_of(items: pd.DataFrame) -> tuple[str, ...]:
    """None where each item has one class."""
    return tuple(str(c).removeprefix(PREFIX) for c in items.columns if str(c).startswith(PREFIX))


def marks_of(items: pd.DataFrame, findings: Sequence[str] | None = None) -> Marks:
    """Of all findings, or of those named. One that the table lacks is unscored throughout."""
    names = findings_of(items) if findings is None else findings
    return items.reindex(columns=[PREFIX + name for name in names]).to_numpy(np.float32)


def listed(marks: pd.DataFrame) -> pd.Series:
    """Each row's findings as one text."""
    present, names = (marks == 1).to_numpy(), np.array(marks.columns, dtype=object)
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    texts = np.array([JOINED_BY.join(names[present[row]]) or NO_FINDING for row in first], object)
    return pd.Series(texts[kind], index=marks.index, dtype=str)
