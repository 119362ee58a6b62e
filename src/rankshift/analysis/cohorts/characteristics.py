"""What each cohort's items are like: their classes or findings, and their subgroups."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import nan

import numpy as np
import pandas as pd

from rankshift.analysis.cohorts.cohort import Cohort
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats.tallies import Ints, Mask

MOST_VALUES = 12  # of a column, beyond which they are not listed
QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}


class Kind(StrEnum):
    TOTAL = "total"
    UNGROUPED = "ungrouped"
    LABEL = "label"
    OTHER_LABEL = "other_label"  # outside the label space, which only training has
    POSITIVE = "positive"
    NO_FINDING = "no_finding"
    UNMARKED = "unmarked"  # for one finding
    SUBGROUP = "subgroup"
    NUMBER = "number"
    UNLISTED = "unlisted"  # values that are too many to list, or that may name a group
    MISSING = "missing"


@dataclass(frozen=True)
class Counter:
    """Adds counts of some of a cohort's rows."""

    tables: TableBuilder
    cohort: Cohort

    @cached_property
    def groups(self) -> Ints:
        """A number for each row's group, or -1."""
        items = self.cohort.items
        names, datasets = (pd.factorize(items[column])[0] for column in ("group", "dataset"))
        return np.where(items["group"] == "", -1, names * (datasets.max() + 1) + datasets)

    def add(self, kind: Kind, rows: Mask, column: str = "", value: str = "", **more: float) -> None:
        groups, sizes = self.groups[rows], self.cohort.sizes
        items = len(groups) if sizes is None else int(np.asarray(sizes)[rows].sum())
        named = len(pd.unique(groups[groups >= 0]))
        is_known = named or (not items and self.groups.max() >= 0)
        self.add_counts(kind, items, named if is_known else nan, column, value, **more)

    def add_counts(
        self, kind: Kind, items: int, groups: float, column: str, value: str, **more: float
    ) -> None:
        row = {"kind": kind.value, "column": column, "value": value, "items": items}
        numbers = dict.fromkeys(QUARTILES, nan) | more
        self.tables.add("characteristics", **self.cohort.key, **row, groups=groups, **numbers)

    def add_totals(self) -> None:
        self.add(Kind.TOTAL, np.ones(len(self.groups), bool))
        if (ungrouped := self.groups < 0).any():
            self.add(Kind.UNGROUPED, ungrouped)

    def add_classes(self, codes: Ints, classes: Sequence[str], positive: Sequence[str]) -> None:
        """`codes` index `classes`, or are -1."""
        for code in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist():
            self.add(Kind.LABEL, codes == code, value=classes[code])
        if (codes < 0).any():
            self.add(Kind.OTHER_LABEL, codes < 0)
        if positive:
            self.add(Kind.POSITIVE, np.append(np.isin(classes, positive), False)[codes])

    def add_findings(self, marks: np.ndarray, findings: Sequence[str]) -> None:
        """`marks` has shape (rows, findings)."""
        for name, column in zip(findings, marks.T, strict=True):
            if not (unmarked := np.isnan(column)).all():
                self.add(Kind.LABEL, column == 1, value=name)
            if unmarked.any():
                self.add(Kind.UNMARKED, unmarked, value=name)
        self.add(Kind.NO_FINDING, (marks == 0).all(axis=1))


def add_column(counters: Sequence[Counter], column: str) -> None:
    """A subgroup column, in one form for all cohorts that have it."""
    having = [counter for counter in counters if column in counter.cohort.items]
    cells = [c.cohort.items[column].fillna("").astype(str).to_numpy(object) for c in having]
    if not having:
        return
    pairs = [_by_unit(counter, values) for counter, values in zip(having, cells, strict=True)]
    kind = _kind_of(pd.concat(pairs).drop_duplicates())
    for counter, values, by_unit in zip(having, cells, pairs, strict=True):
        is_given = values != ""
        if kind is Kind.SUBGROUP:
            for value in in_order(by_unit["value"].unique()):
                counter.add(kind, values == value, column, value)
        elif is_given.any():
            numbers = dict(_quartiles(by_unit["value"])) if kind is Kind.NUMBER else {}
            counter.add(kind, is_given, column, "", **numbers)
        counter.add(Kind.MISSING, ~is_given, column)


def _by_unit(counter: Counter, values: np.ndarray) -> pd.DataFrame:
    """Each value that is given, once per group, or once per item that has none."""
    items = counter.cohort.items
    unit = items["group"].where(counter.groups >= 0, items["item"])
    pairs = pd.DataFrame({"dataset": items["dataset"], "unit": unit, "value": values})
    return pairs[values != ""].drop_duplicates()


def _kind_of(pairs: pd.DataFrame) -> Kind:
    numbers = pd.to_numeric(pd.Series(pairs["value"].unique()), errors="coerce")
    is_number, is_measured = np.isfinite(numbers).all(), (numbers % 1 > 0).any()
    has_own_values = len(numbers) > 2 and not pairs.duplicated(["dataset", "value"]).any()
    is_the_name = (pairs["value"] == pairs["unit"]).mean() > 0.5
    if is_the_name or (has_own_values and not (is_number and is_measured)):
        return Kind.UNLISTED
    if len(numbers) <= MOST_VALUES:
        return Kind.SUBGROUP
    return Kind.NUMBER if is_number else Kind.UNLISTED


def in_order(values: Iterable[str]) -> list[str]:
    """Numbers within them count as such, so that 9 comes before 10."""

    def key(value: str) -> list[tuple[float, str]]:
        pieces = re.findall(r"([0-9]+(?:\.[0-9]+)?)|([^0-9]+)", value)
        return [(float(digits or "inf"), text) for digits, text in pieces]

    return sorted(sorted(values), key=key)


def _quartiles(values: pd.Series) -> Iterator[tuple[str, float]]:
    numbers = pd.to_numeric(values)
    return ((name, float(numbers.quantile(share))) for name, share in QUARTILES.items())
