"""Columns that hold a score per class: how they are named, and which belong together."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.readers.tables import Table

RANGE_SLACK = 0.001  # beyond 0 and 1, before a score is taken for a logit
SUM_SLACK = 0.01
_SEPARATOR = re.compile(r"[\s_.:-]+")


def splits(column: str) -> Iterator[tuple[str, str]]:
    """Each way to see a class's name in a column's: `prob_*` and `Ulcer` for `prob_Ulcer`."""
    yield "*", column
    if bracketed := re.fullmatch(r"(.*?[(\[])(.+)([)\]])", column):
        yield f"{bracketed[1]}*{bracketed[3]}", bracketed[2]
    gaps = [gap for gap in _SEPARATOR.finditer(column) if 0 < gap.start() < gap.end() < len(column)]
    for gap in gaps:
        yield f"{column[: gap.end()]}*", column[gap.end() :]
    for gap in reversed(gaps):
        yield f"*{column[gap.start() :]}", column[: gap.start()]
    if numbered := re.fullmatch(r"(\D+)(\d+)(\D*)", column):
        yield f"{numbered[1]}*{numbered[3]}", numbered[2]


def affixed(column: str, pattern: str) -> str | None:
    """What stands in the column's name in place of the pattern's `*`."""
    return dict(splits(column)).get(pattern)


def sums_to(scores: NDArray[np.float64], total: float) -> bool:
    """Whether nearly all rows with any mass do, allowing for rounded scores."""
    sums = scores.sum(axis=1)[scores.any(axis=1)]
    slack = total * np.clip(0.005 * scores.shape[1], SUM_SLACK, 0.05)
    return len(sums) > 0 and bool(np.mean(np.abs(sums - total) <= slack) >= 0.9)


def further_classes(table: Table, named: Sequence[str], others: Sequence[str]) -> list[str]:
    """Which other numeric columns score a class that no truth has, as opposed to, say, a time."""
    if not others:
        return []
    known = table.numbers(named)
    in_range = [top for top in (1, 100) if -RANGE_SLACK <= known.min() <= known.max() <= top + 1e-3]
    top = in_range[0] if in_range else 0
    complete = bool(top) and sums_to(known, top)
    fitting = []
    for column in others:
        try:
            values = table.numbers([column])[:, 0]
        except InputError:
            if complete:
                continue
            raise
        is_signed = values.min() < -RANGE_SLACK
        fits_the_rest = not is_signed and (known.sum(axis=1) + values).max() <= 1.05 * top
        is_count = values.any() and not (values % 1).any() and (known % 1).any()
        is_beyond = top == 1 and (is_signed or values.max() > 1 + RANGE_SLACK)
        if ((top == 1 or complete) and fits_the_rest) or not (complete or is_count or is_beyond):
            fitting.append(column)
    return fitting
