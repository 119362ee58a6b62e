"""A source's folds: which items train, validate and are held out in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rankshift.config.data import Fold, Source
from rankshift.datasets.splits import (
    SUBSETS,
    find_column,
    rows_matching,
    split_groups,
    split_off_validation,
    strata,
    stratified_group_split,
)
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key

DEFAULT_FOLDS = 5
LEFT_OUT = "without-"  # begins the name of a fold of `leave_one_out`


@dataclass(frozen=True)
class FoldRows:
    """Index labels of the rows of each subset, in the source's table of items."""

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
    """The folds that `source` asks for, by name, and warnings.

    `items` has a manifest's columns and `dataset`. `official` has each dataset's published folds,
    and `raters` names the columns of ratings. Errors start with `where`.
    """
    if source.test is not None:
        return _holdout(items, source, source.test, raters, where)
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
                f"{where}: these datasets' official folds don't line up\n"
                "  Set `folds`, `test` or `leave_one_out`."
            )
        folds = _by_split_column(items, official, where)
    else:
        count = source.folds or DEFAULT_FOLDS
        groups, shares, rows = split_groups(items), [1 / count] * count, items.index
        part = stratified_group_split(groups, strata(items), shares, source.seed, where)
        folds = {str(k): FoldRows(rows[part != k], rows[:0], rows[part == k]) for k in range(count)}
    if source.validation is not None:
        for name, fold_rows in folds.items():
            train, validation = split_off_validation(
                items.loc[fold_rows.train], source.validation, source.seed, where
            )
            folds[name] = replace(fold_rows, train=train.index, validation=validation.index)
    return folds, []


def mirror_folds(
    items: pd.DataFrame, other: pd.DataFrame, folds: Mapping[str, FoldRows], where: str
) -> dict[str, FoldRows]:
    """Folds of `items` that assign each `group` to the subset that it has in `other`'s `folds`."""
    mirrored = {}
    for name, rows in folds.items():
        groups = [set(other.loc[getattr(rows, subset), "group"]) - {""} for subset in SUBSETS]
        masks = [items["group"].isin(names) for names in groups]
        unclear = items[sum(masks) != 1]
        if len(unclear):
            raise InputError(
                f"{where}: the group '{unclear['group'].iloc[0]}' of {unclear['item'].iloc[0]} is "
                f"not in exactly one subset of the other source's fold {name}\n"
                "  Leave it out with `where`, or split this source separately."
            )
        mirrored[name] = FoldRows(*(items.index[mask] for mask in masks))
    return mirrored


def _by_split_column(
    items: pd.DataFrame, declared: Mapping[str, Mapping[str, Fold]], where: str
) -> dict[str, FoldRows]:
    split = items["split"].map({value: name_key(value) for value in items["split"].unique()})

    def rows(name: str, subset: str) -> pd.Index:
        chosen = pd.Series(False, index=items.index)
        for dataset, by_name in declared.items():
            values = [name_key(value) for value in getattr(by_name[name], subset)]
            chosen |= (items["dataset"] == dataset) & split.isin(values)
        return items.index[chosen]

    folds = {}
    for name in next(iter(declared.values())):
        subsets = [rows(name, subset) for subset in SUBSETS]
        if subsets[0].append(subsets[1:]).has_duplicates:
            raise InputError(f"{where}: fold {name} uses a split twice\n  List it once.")
        folds[name] = FoldRows(*subsets)
    return folds


def _leaving_one_out(items: pd.DataFrame, by: bool | str, where: str) -> dict[str, FoldRows]:
    column = find_column(items, by if isinstance(by, str) else "dataset", where)
    sites = items[column]
    if (sites == "").any():
        raise InputError(
            f"{where}: {items['item'][sites == ''].iloc[0]} has no {column}\n"
            "  Fill it in, or leave such items out with `where`."
        )
    rows = items.index
    folds = {}
    for site in sorted(sites.unique()):
        name = LEFT_OUT + re.sub(r"[^A-Za-z0-9_-]+", "-", site)
        folds[name] = FoldRows(rows[sites != site], rows[:0], rows[sites == site])
    if len({name.lower() for name in folds}) < sites.nunique():
        raise InputError(
            f"{where}: some values of {column} differ only in case, accents or punctuation\n"
            "  Spell each site one way, with plain letters or digits that tell them apart."
        )
    return folds


def _holdout(
    items: pd.DataFrame, source: Source, test: float, raters: Sequence[str], where: str
) -> tuple[dict[str, FoldRows], list[str]]:
    validation = source.validation or 0.0
    groups = split_groups(items)
    warnings: list[str] = []
    if source.stratify == "kappa":
        if len(raters) < 2:
            raise InputError(
                f"{where}: `stratify: kappa` needs two or more raters\n"
                "  List their columns in the dataset's `raters`."
            )
        from rankshift.datasets.kappa_split import split_by_kappa

        ratings = items[list(raters)]
        by_group, warnings = split_by_kappa(ratings, groups, validation, test, source.seed)
        subset = groups.map(by_group)
    else:
        shares = {"train": 1 - validation - test, "validation": validation, "test": test}
        used = [name for name in SUBSETS if shares[name]]
        fractions = [shares[name] for name in used]
        part = stratified_group_split(groups, strata(items), fractions, source.seed, where)
        subset = pd.Series([used[k] for k in part], index=items.index)
    return {"0": FoldRows(*(items.index[subset == name] for name in SUBSETS))}, warnings
