"""A split of groups that is stratified by how well the raters agree on each group."""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.datasets.splits import SUBSETS
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.stats.kappa import Codes, fleiss_tallies, item_count, kappa

UNRATED = 4  # the stratum, after the four quartiles, of groups with no item rated twice


def encode_ratings(labels: pd.DataFrame) -> tuple[Codes, list[str]]:
    """Class indices of shape (items, raters), -1 where missing, and the sorted class names.

    `labels` has a text column per rater. Of a class's spellings, the first in sort order is used.
    """
    text = labels.fillna("").to_numpy(dtype=object)
    spelling_of, spellings = pd.factorize(text.ravel())
    names = {name_key(label): label for label in sorted(spellings, reverse=True)}
    keys = sorted(set(names) - {""})
    code_of = {key: index for index, key in enumerate(keys)}
    codes = np.array([code_of.get(name_key(label), -1) for label in spellings], dtype=np.intp)
    return codes[spelling_of].reshape(text.shape), [names[key] for key in keys]


def kappa_per_group(ratings: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """A row per group: the count of `items` rated twice or more, and their Fleiss `kappa` or NaN.

    `ratings` has a text column per rater, and `groups` names the group of each of its rows.
    """
    codes, classes = encode_ratings(ratings)
    members, names = pd.factorize(groups.to_numpy(), sort=True)
    tallies = fleiss_tallies(codes, members, (len(names), len(classes)))
    items = item_count(tallies).round().astype(int)
    return pd.DataFrame({"items": items, "kappa": kappa(tallies)}, index=names)


def split_by_kappa(
    ratings: pd.DataFrame, groups: pd.Series, validation: float, test: float, seed: int
) -> tuple[dict[str, str], list[str]]:
    """Each group's subset, and warnings. The shares are of all groups, and hold in each quartile.

    The result doesn't depend on the order of rows or raters, nor on any library's version.
    """
    shares = np.array([1 - validation - test, validation, test])
    if shares[0] <= 0 or shares.min() < 0:
        raise InputError(
            f"`validation` {validation:g} and `test` {test:g} leave nothing to train on\n"
            "  Give shares that sum to less than 1."
        )
    if ungrouped := int((groups == "").sum()):
        raise InputError(
            f"{ungrouped:,} items have no group, so they can't be split by their group's kappa\n"
            "  Fill in the group column, or use `stratify: label`."
        )
    table = kappa_per_group(ratings, groups)
    unrated = table["items"] == 0
    unanimous = table["kappa"].isna() & ~unrated
    if unrated.all():
        raise InputError(
            "no item has two ratings, so there is no kappa to split by\n"
            "  List at least two columns in `raters`, or use `stratify: label`."
        )
    agreement = table["kappa"].fillna(1).round(12)
    edges = np.quantile(agreement[~unrated], [0.25, 0.5, 0.75])
    strata = np.where(unrated, UNRATED, np.searchsorted(edges, agreement))

    subsets: dict[str, str] = {}
    totals = np.zeros(3, dtype=int)
    for stratum in np.unique(strata):
        names = sorted(
            table.index[strata == stratum],
            key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest(),
        )
        counts = _apportion(len(names), shares, totals)
        subsets |= zip(names, np.repeat(SUBSETS, counts).tolist(), strict=True)
        totals += counts
    if empty := [name for name, n, s in zip(SUBSETS, totals, shares, strict=True) if s and not n]:
        raise InputError(
            f"{len(subsets)} groups are too few for these shares: none is left for {empty[0]}\n"
            "  Raise that share, or add groups."
        )

    warnings = []
    if unanimous.any():
        warnings.append(
            f"Kappa is undefined in {unanimous.sum():,} of {len(table):,} groups, as all their "
            "ratings are one class. The split takes it as 1."
        )
    if unrated.any():
        warnings.append(
            f"No item was rated twice in {unrated.sum():,} of {len(table):,} groups. They are "
            "split by the same shares, apart from the quartiles."
        )
    if missing := int((ratings.fillna("") == "").to_numpy().sum()):
        warnings.append(
            f"{missing:,} of {ratings.size:,} ratings are missing. A group's kappa rests on its "
            "items with at least two ratings."
        )
    return dict(sorted(subsets.items())), warnings


def _apportion(size: int, shares: NDArray[np.float64], totals: NDArray) -> NDArray[np.int_]:
    """Rounds each share of `size` down or up: up for the subsets furthest behind so far."""
    exact = (size * shares).round(9)
    counts = np.floor(exact).astype(int)
    behind = ((totals.sum() + size) * shares - totals - counts).round(9)
    order = np.argsort(np.where(exact > counts, -behind, np.inf), kind="stable")
    counts[order[: size - counts.sum()]] += 1
    return counts
