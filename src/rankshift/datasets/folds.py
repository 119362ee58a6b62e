"""A source's folds: which items train, validate and are held out in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rankshift.config.data import Fold, Source
from rankshift.datasets.splits import (
    find_column,
    rows_matching,
    split_groups,
    split_off_validation,
    stratified_group_split,
)
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key

DEFAULT_FOLDS = 5
SIDES = ("train", "validation", "test")


@dataclass(frozen=True)
class FoldRows:
    """Labels of rows in the source's table of items."""

    train: pd.Index
    validation: pd.Index
    test: pd.Index


def make_folds(
    items: pd.DataFrame,
    source: Source,
    official: Mapping[str, Mapping[str, Fold]],
    raters: Sequence[str],
    where: str,
) -> tuple[dict[str, FoldRows], list[str]]:
    """The folds by name, and warnings. `official` has each dataset's own folds."""
    if source.test is not None:
        return _by_shares(items, source, source.test, raters, where)
    names = {tuple(folds) for folds in official.values()}
    if source.leave_one_out:
        folds = _leaving_one_out(items, source.leave_one_out, where)
    elif isinstance(source.folds, dict):
        for fold in source.folds.values():
            rows_matching(items, "split", [*fold.train, *fold.validation, *fold.test], where)
        folds = _by_split_column(items, dict.fromkeys(official, source.folds), where)
    elif source.folds is None and names != {()}:
        if len(names) > 1:
            raise InputError(
                f"{where}: these datasets' own folds don't line up\n"
                "  Set `folds`, `test` or `leave_one_out`."
            )
        folds = _by_split_column(items, official, where)
    else:
        count = source.folds or DEFAULT_FOLDS
        part = stratified_group_split(
            split_groups(items), items["label"], [1 / count] * count, source.seed, where
        )
        rows = items.index
        folds = {str(k): FoldRows(rows[part != k], rows[:0], rows[part == k]) for k in range(count)}
    if source.validation is not None:
        for name, sides in folds.items():
            train, validation = split_off_validation(
                items.loc[sides.train], source.validation, source.seed, where
            )
            folds[name] = replace(sides, train=train.index, validation=validation.index)
    return folds, []


def mirror_folds(
    items: pd.DataFrame, other: pd.DataFrame, folds: Mapping[str, FoldRows], where: str
) -> dict[str, FoldRows]:
    """Puts each group on the side that it has among `other`'s items."""
    mirrored = {}
    for name, sides in folds.items():
        groups = [set(other.loc[getattr(sides, side), "group"]) - {""} for side in SIDES]
        member = [items["group"].isin(side) for side in groups]
        unclear = items[sum(member) != 1]
        if len(unclear):
            raise InputError(
                f"{where}: the group '{unclear['group'].iloc[0]}' of {unclear['item'].iloc[0]} is "
                f"not on exactly one side of the other source's fold {name}\n"
                "  Leave it out with `where`, or give this source a split of its own."
            )
        mirrored[name] = FoldRows(*(items.index[side] for side in member))
    return mirrored


def _by_split_column(
    items: pd.DataFrame, declared: Mapping[str, Mapping[str, Fold]], where: str
) -> dict[str, FoldRows]:
    split = items["split"].map({value: name_key(value) for value in items["split"].unique()})

    def rows(name: str, side: str) -> pd.Index:
        chosen = pd.Series(False, index=items.index)
        for dataset, folds in declared.items():
            values = [name_key(value) for value in getattr(folds[name], side)]
            chosen |= (items["dataset"] == dataset) & split.isin(values)
        return items.index[chosen]

    made = {}
    for name in next(iter(declared.values())):
        sides = [rows(name, side) for side in SIDES]
        if sides[0].append(sides[1:]).has_duplicates:
            raise InputError(f"{where}: fold {name} has a split on two sides\n  Keep it on one.")
        made[name] = FoldRows(*sides)
    return made


def _leaving_one_out(items: pd.DataFrame, by: bool | str, where: str) -> dict[str, FoldRows]:
    column = find_column(items, by if isinstance(by, str) else "dataset", where)
    sites = items[column]
    if (sites == "").any():
        raise InputError(
            f"{where}: {items['item'][sites == ''].iloc[0]} has no {column}\n"
            "  Fill it in, or leave such items out with `where`."
        )
    rows = items.index
    folds = {
        "without-" + re.sub(r"[^A-Za-z0-9_-]+", "-", site): FoldRows(
            rows[sites != site], rows[:0], rows[sites == site]
        )
        for site in sorted(sites.unique())
    }
    if len({name.lower() for name in folds}) < sites.nunique():
        raise InputError(
            f"{where}: some values of {column} differ only in case, accents or punctuation\n"
            "  Spell each site one way, with plain letters or digits that tell them apart."
        )
    return folds


def _by_shares(
    items: pd.DataFrame, source: Source, test: float, raters: Sequence[str], where: str
) -> tuple[dict[str, FoldRows], list[str]]:
    validation = source.validation or 0.0
    warnings: list[str] = []
    if source.stratify == "kappa":
        if len(raters) < 2:
            raise InputError(
                f"{where}: `stratify: kappa` needs two or more raters\n"
                "  List their columns in the dataset's `raters`."
            )
        from rankshift.datasets.kappa_split import split_by_kappa

        groups = split_groups(items)
        side_of, found = split_by_kappa(items[list(raters)], groups, validation, test, source.seed)
        side, warnings = groups.map(side_of), list(found)
    else:
        shares = {"train": 1 - validation - test, "validation": validation, "test": test}
        used = [name for name in SIDES if shares[name]]
        part = stratified_group_split(
            split_groups(items), items["label"], [shares[n] for n in used], source.seed, where
        )
        side = pd.Series([used[k] for k in part], index=items.index)
    return {"0": FoldRows(*(items.index[side == name] for name in SIDES))}, warnings
