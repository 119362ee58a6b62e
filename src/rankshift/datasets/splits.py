"""Choosing items: filters, caps, and group-disjoint stratified parts.

Every choice follows from a hash of the seed and a name, so it is the same under any row order
and library version. scikit-learn's group splitters promise neither, and take no unequal shares.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.columns.marks import NO_FINDING, PREFIX, findings_of, marks_of
from rankshift.columns.tags import PSEUDONYM
from rankshift.errors import InputError, suggest
from rankshift.readers.spelling import name_key

SUBSETS = ("train", "validation", "test")


def stable_random(names: Iterable[str], seed: int) -> NDArray[np.float64]:
    """A pseudo-random number in [0, 1) for each name, fixed by that name and the seed."""
    digests = (hashlib.blake2b(f"{seed}/{n}".encode(), digest_size=6).digest() for n in names)
    return np.array([int.from_bytes(digest) for digest in digests], dtype=float) / 2**48


def find_column(items: pd.DataFrame, name: str, where: str) -> str:
    columns = [column for column in items.columns if not column.startswith(PREFIX)]
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if not matches:
        raise InputError(f"{where}: there is no column '{name}'\n  {suggest(name, columns)}")
    return name if name in matches else matches[0]


def rows_matching(items: pd.DataFrame, name: str, values: Sequence[str], where: str) -> pd.Series:
    """Which rows have one of these values, or findings. A value that no row has is a fault."""
    column = items[find_column(items, name, where)]
    flags = finding_flags(items) if column.name == "label" and findings_of(items) else None
    present = [v for v in (column.unique() if flags is None else flags.columns[flags.any()]) if v]
    known = {name_key(value) for value in present}
    for value in values:
        if name_key(value) not in known:
            raise InputError(f"{where}: no item has {name} '{value}'\n  {suggest(value, present)}")
    wanted = {name_key(value) for value in values}
    spelled = [value for value in present if name_key(value) in wanted]
    return column.isin(spelled) if flags is None else flags[spelled].any(axis=1)


def finding_flags(items: pd.DataFrame) -> pd.DataFrame:
    """Whether each row has each finding, and in a last column whether it is labelled with none."""
    flags = pd.DataFrame(marks_of(items) == 1, items.index, findings_of(items))
    return flags.assign(**{NO_FINDING: items["label"] == NO_FINDING})


def filter_items(
    items: pd.DataFrame, conditions: Mapping[str, Sequence[str]], where: str
) -> pd.DataFrame:
    """The rows with one of the listed values in every named column. Errors start with `where`."""
    keep = pd.Series(True, index=items.index)
    for name, values in conditions.items():
        keep &= rows_matching(items, name, values, where)
    return items[keep]


def cap_per_class(items: pd.DataFrame, cap: int | None, seed: int) -> pd.DataFrame:
    """At most `cap` rows of each `label`, chosen by `item`. A larger cap keeps a superset.

    With findings, a row is kept if it is among the first `cap` of any finding that it has.
    """
    if cap is None or items.empty:
        return items
    draws = pd.Series(stable_random(items["item"], seed), index=items.index)
    if findings_of(items):
        flags = finding_flags(items.iloc[np.argsort(draws.to_numpy(), kind="stable")])
        return items[items.index.isin(flags.index[within_cap(flags.to_numpy(), cap)])]
    return items[draws.groupby(items["label"]).rank(method="first") <= cap]


def within_cap(flags: NDArray[np.bool_], cap: int) -> NDArray[np.bool_]:
    """Which rows are among the first `cap` of any column that they are flagged in."""
    return np.asarray((flags & (flags.cumsum(axis=0) <= cap)).any(axis=1))


def split_groups(items: pd.DataFrame) -> pd.Series:
    """A key per row for the unit that a split keeps together: its group, or else its file.

    `items` has the columns item, path, group and dataset.
    """
    keys = "group/" + items["group"]
    if (ungrouped := items["group"] == "").any():
        first = items.sort_values("item").groupby(["dataset", "path"])["item"].transform("first")
        keys = keys.mask(ungrouped, "file/" + first)
    if items["dataset"].nunique() <= 1:
        return keys
    # A pseudonym is the same patient in every dataset.
    return keys.where(items["group"].str.fullmatch(PSEUDONYM), items["dataset"] + "/" + keys)


def strata(items: pd.DataFrame) -> pd.Series | pd.DataFrame:
    """What a split of these rows should spread: their labels, or else their marks."""
    return pd.DataFrame(marks_of(items), items.index) if findings_of(items) else items["label"]


def stratified_group_split(
    groups: pd.Series,
    labels: pd.Series | pd.DataFrame,
    shares: Sequence[float],
    seed: int,
    where: str,
) -> NDArray[np.intp]:
    """The part of each item, such that groups stay whole and each label follows the shares.

    `labels` may be a table of marks, with a column per finding.
    """
    group_of, names = pd.factorize(groups, sort=True)
    if len(names) < len(shares):
        raise InputError(
            f"{where}: {len(names)} groups can't fill {len(shares)} parts\n"
            "  Ask for fewer parts, or add groups."
        )
    counts = np.column_stack([_counts(group_of, len(names), labels), np.bincount(group_of)])
    weights = counts / counts.sum(axis=0)

    # Heavy groups go first, each to the part where it adds least to the squared imbalance.
    order = np.argsort(-np.linalg.norm(weights, axis=1) * (0.5 + stable_random(names, seed)))
    filled = np.zeros((len(shares), weights.shape[1]))
    part_of = np.empty(len(names), dtype=np.intp)
    for remaining, group in zip(range(len(order), 0, -1), order, strict=True):
        cost = ((2 * filled + weights[group]) * weights[group]).sum(axis=1) / shares
        empty = filled[:, -1] == 0
        if remaining <= empty.sum():
            cost[~empty] = np.inf
        part_of[group] = cost.round(12).argmin()
        filled[part_of[group]] += weights[group]
    return part_of[group_of]


def _counts(
    group_of: NDArray[np.intp], groups: int, labels: pd.Series | pd.DataFrame
) -> NDArray[np.float64]:
    """Each group's items in each stratum that has any."""
    if isinstance(labels, pd.Series):
        label_of, classes = pd.factorize(labels, sort=True)
        counts = np.zeros((groups, len(classes)))
        np.add.at(counts, (group_of, label_of), 1)
        return counts
    present, absent = ((labels == mark).groupby(group_of).sum().to_numpy(float) for mark in (1, 0))
    # A finding's negatives follow the number of items, unless they are the rarer side.
    counts = np.column_stack([present, absent[:, absent.sum(axis=0) < present.sum(axis=0)]])
    return counts[:, counts.any(axis=0)]


def split_off_validation(
    items: pd.DataFrame, share: float, seed: int, where: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows, and group-disjoint validation rows that make up about `share` of all.

    `items` has the columns item, path, label, group and dataset. Errors start with `where`.
    """
    groups = split_groups(items)
    part = stratified_group_split(groups, strata(items), [1 - share, share], seed, where)
    return items[part == 0], items[part == 1]
