"""How far raters agree with each other, with themselves, and with models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from rankshift.analysis.result_tables import ResultTables, result_table
from rankshift.config.data import LabelSource
from rankshift.datasets.kappa_split import encode_ratings, kappa_per_group
from rankshift.datasets.label_sources import agreed_labels
from rankshift.errors import InputError, comma_list
from rankshift.readers.spelling import name_key
from rankshift.stats.estimates import Estimates
from rankshift.stats.intervals import jackknife_terms
from rankshift.stats.kappa import (
    Codes,
    KappaTally,
    KappaWeights,
    agreement_weights,
    cohen_tallies,
    confusions,
    fleiss_tallies,
    item_count,
    kappa,
)

ALL = "all"
WEIGHTINGS = {"linear": 1, "quadratic": 2}  # the power of the distance between two grades
WEIGHTED_COLUMNS = [f"{name}_{part}" for name in WEIGHTINGS for part in ("kappa", "low", "high")]
MAX_RATERS_IN_PAIRS = 6  # beyond this, pairs are too many to list as label sources
ESTIMATE_COLUMNS = "items kappa low high groups agreement"


# ruff: noqa: RUF009  (`result_table` makes a `field`)
@dataclass(frozen=True, kw_only=True)
class RaterResults(ResultTables):
    """`subset` is "all" or a split's name. `low` and `high` bound a 95% interval over groups."""

    command = "raters"
    main_tables = ("kappa", "fleiss", "group_kappa", "label_counts", "confused_classes")

    raters: tuple[str, ...]
    # The kind is "raters", "repeat" (a rater's two readings) or "model" (the model is `rater_a`).
    # The weighted columns are empty without an `order`.
    kappa: pd.DataFrame = result_table(
        f"subset rater_a rater_b {ESTIMATE_COLUMNS} kind {' '.join(WEIGHTED_COLUMNS)}"
    )
    fleiss: pd.DataFrame = result_table(f"subset {ESTIMATE_COLUMNS}")
    group_kappa: pd.DataFrame = result_table("subset group items kappa")
    label_counts: pd.DataFrame = result_table("subset label_source label items")
    confused_classes: pd.DataFrame = result_table("label_a label_b disagreements share")
    grouped: bool
    warnings: tuple[str, ...]
    order: tuple[str, ...] = ()  # the classes from lowest to highest, if they are ordered


COLUMNS = RaterResults.columns()


def analyze_raters(
    ratings: pd.DataFrame,
    groups: pd.Series,
    subsets: pd.Series | None = None,
    models: Mapping[str, Sequence[pd.Series]] | None = None,
    *,
    repeats: Mapping[str, pd.Series] | None = None,
    order: Sequence[str] | None = None,
) -> RaterResults:
    """Cohen's kappa for each pair and Fleiss' for all raters, overall and per subset.

    `ratings` has a text column per rater, with "" where a rating is missing, and a unique index.
    `groups`, `subsets` and `repeats` (a rater's second reading) are indexed like it, with "" where
    unknown. `models` holds each cell's predicted labels, for the rows that it predicted.

    `order` lists the classes from lowest to highest, and adds linear and quadratic kappa. It may
    have grades that nobody gave. Raises InputError if it lacks a rater's class or repeats one.
    """
    order = tuple(order or ())
    if order:
        _check_order(order, [*(column for _, column in ratings.items()), *(repeats or {}).values()])
    codes, classes = encode_ratings(ratings)
    names = np.array([*classes, ""], dtype=object)
    labels = pd.DataFrame(names[codes], ratings.index, ratings.columns)
    has_group = (groups != "").to_numpy()
    units = pd.Series(np.where(has_group, pd.factorize(groups, sort=True)[0], -1), ratings.index)
    units[~has_group] = len(units) + np.arange((~has_group).sum())

    pairs, fleiss, by_group, counts = [], [], [], []
    sources = _label_sources(labels)
    for subset, mask in _subsets(subsets, len(labels)):
        subset_codes, unit_ids = codes[mask], _renumber(units[mask])
        shape = (int(unit_ids.max()) + 1, len(classes))
        for (a, first), (b, second) in combinations(enumerate(labels.columns), 2):
            tally = cohen_tallies(subset_codes[:, a], subset_codes[:, b], unit_ids, shape)
            readings = [(labels[first][mask], labels[second][mask])]
            weighted = _weighted(readings, unit_ids, order)
            pairs.append(_pair_row(subset, first, second, [tally], "raters") | weighted)
        for rater, second_reading in (repeats or {}).items():
            tally = _tally(labels[rater][mask], second_reading[mask], unit_ids)
            if subset == ALL or tally.any():
                weighted = _weighted([(labels[rater][mask], second_reading[mask])], unit_ids, order)
                pairs.append(_pair_row(subset, rater, rater, [tally], "repeat") | weighted)
        tally = fleiss_tallies(subset_codes, unit_ids, shape)
        fleiss.append({"subset": subset, **_estimate([tally])})
        table = kappa_per_group(labels[mask & has_group], groups[mask & has_group])
        by_group.append(table.reset_index(names="group").assign(subset=subset))
        for source, agreed in sources.items():
            per_class = agreed[mask].value_counts().reindex(classes, fill_value=0)
            counts += [(subset, source, label, items) for label, items in per_class.items()]

    disputed = ((codes >= 0) & (codes != codes.max(axis=1, keepdims=True))).any(axis=1)
    undisputed_only, unordered = 0, {}
    for model, cells in (models or {}).items():
        predicted = np.any([labels.index.isin(cell.index) for cell in cells], axis=0)
        undisputed_only += disputed.any() and not disputed[predicted].any()
        rows = labels.index[predicted]
        unit_ids = _renumber(units[rows])
        if order and (unknown := _outside(order, cells)):
            unordered[model] = unknown
        for rater, given in labels.loc[rows].items():
            readings = [(cell.reindex(rows), given) for cell in cells]
            tallies = [_tally(*reading, unit_ids) for reading in readings]
            weighted = {} if model in unordered else _weighted(readings, unit_ids, order)
            pairs.append(_pair_row(ALL, model, rater, tallies, "model") | weighted)

    kappas = pd.DataFrame(pairs)
    kappas[WEIGHTED_COLUMNS] = kappas.reindex(columns=WEIGHTED_COLUMNS)
    group_kappa = pd.concat(by_group, ignore_index=True)[["subset", "group", "items", "kappa"]]
    warnings = list(_warnings(labels, has_group, kappas, group_kappa))
    if undisputed_only:
        warnings.append(
            f"{undisputed_only} of {len(models or {})} models predicted only items on which the "
            "raters agree. Their kappas are too high to set beside the raters' own."
        )
    if unordered:
        outside = comma_list(map(repr, sorted(set().union(*unordered.values()))))
        warnings.append(
            f"Linear and quadratic kappa are left empty for {comma_list(unordered)}, whose "
            f"predictions include {outside}, outside the order. List every grade with --order."
        )
    return RaterResults(
        raters=tuple(labels.columns),
        kappa=kappas,
        fleiss=pd.DataFrame(fleiss),
        group_kappa=group_kappa,
        label_counts=pd.DataFrame(counts, columns=["subset", "label_source", "label", "items"]),
        confused_classes=_confused_classes(codes, classes),
        grouped=bool(has_group.any()),
        warnings=tuple(warnings),
        order=order,
    )


def _check_order(order: Sequence[str], columns: Sequence[pd.Series]) -> None:
    keys = list(map(name_key, order))
    if repeated := [label for label in order if keys.count(name_key(label)) > 1]:
        raise InputError(f"--order has the class '{repeated[0]}' twice\n  Give each class once.")
    if "" in keys:
        raise InputError("--order has an empty class\n  Give each class's name.")
    if unknown := _outside(order, columns):
        raise InputError(
            f"--order lacks {comma_list(map(repr, unknown))}, which the raters gave\n"
            "  List every class from lowest to highest, or declare it as no rating with --missing."
        )


def _outside(order: Sequence[str], columns: Sequence[pd.Series]) -> list[str]:
    """The labels in `columns` that `order` lacks."""
    known = {"", *map(name_key, order)}
    labels = {label for column in columns for label in column.dropna().unique()}
    return sorted(label for label in labels if name_key(label) not in known)


def _weighted(
    readings: Sequence[tuple[pd.Series, pd.Series]], unit_ids: Codes, order: Sequence[str]
) -> dict[str, float]:
    """WEIGHTED_COLUMNS from each cell's pair of label columns; nothing without an order."""
    if not order:
        return {}
    grade = {name_key(label): index for index, label in enumerate(order)}

    def encode(labels: pd.Series) -> Codes:
        codes, names = pd.factorize(labels.fillna(""))
        return np.array([grade.get(name_key(name), -1) for name in names], np.intp)[codes]

    grades = [(encode(first), encode(second)) for first, second in readings]
    shape = (int(unit_ids.max(initial=-1)) + 1, len(order))
    columns: dict[str, float] = {}
    for name, power in WEIGHTINGS.items():
        weights = agreement_weights(len(order), power)
        estimate = _estimate(
            [cohen_tallies(*pair, unit_ids, shape, weights) for pair in grades], weights
        )
        columns |= {f"{name}_{part}": estimate[part] for part in ("kappa", "low", "high")}
    return columns


def _subsets(subsets: pd.Series | None, size: int) -> Iterator[tuple[str, np.ndarray]]:
    yield ALL, np.ones(size, dtype=bool)
    if subsets is not None:
        for name in sorted(set(subsets) - {""}):
            yield f"{name} (split)" if name == ALL else name, (subsets == name).to_numpy()


def _renumber(units: pd.Series) -> Codes:
    return pd.factorize(units, sort=True)[0]


def _tally(first: pd.Series, second: pd.Series, unit_ids: Codes) -> KappaTally:
    codes, classes = encode_ratings(pd.DataFrame({0: first, 1: second}))
    shape = (int(unit_ids.max(initial=-1)) + 1, len(classes))
    return cohen_tallies(codes[:, 0], codes[:, 1], unit_ids, shape)


def _pair_row(subset: str, a: str, b: str, cells: list[KappaTally], kind: str) -> dict:
    return {"subset": subset, "rater_a": a, "rater_b": b, **_estimate(cells), "kind": kind}


def _estimate(cells: list[KappaTally], weights: KappaWeights | None = None) -> dict[str, float]:
    """Kappa's mean over cells, which share their groups, with a jackknife interval."""
    sizes = np.array([item_count(cell) for cell in cells])
    used = sizes.any(axis=0)
    totals = np.array([cell.sum(axis=0) for cell in cells])
    value = kappa(totals, weights).mean()
    left_out = np.mean([kappa(cell.sum(axis=0) - cell[used], weights) for cell in cells], axis=0)
    low = high = agreement = np.nan
    if used.sum() > 1 and np.isfinite(left_out).all():
        terms = jackknife_terms(left_out)[None]
        (low,), (high,) = Estimates(np.array([value]), terms, minimum=-1).interval()
    if sizes.any(axis=1).all():
        agreement = np.mean([total[0] / item_count(total) for total in totals])
    return {
        "items": round(sizes.sum(axis=1).mean()),
        "kappa": value,
        "low": low,
        "high": high,
        "groups": int(used.sum()),
        "agreement": agreement,
    }


def _label_sources(labels: pd.DataFrame) -> dict[str, pd.Series]:
    """Each rater, all of them, every majority, and every pair."""
    raters = list(labels.columns)
    sources = {rater: LabelSource(raters=(rater,)) for rater in raters}
    sources[f"all {len(raters)} agree"] = LabelSource()
    for votes in range(len(raters) - 1, len(raters) // 2, -1)[-3:]:
        sources[f"at least {votes} agree"] = LabelSource(at_least=votes)
    if 2 < len(raters) <= MAX_RATERS_IN_PAIRS:
        sources |= {" + ".join(pair): LabelSource(raters=pair) for pair in combinations(raters, 2)}
    return {name: agreed_labels(labels, source) for name, source in sources.items()}


def _confused_classes(codes: Codes, classes: list[str]) -> pd.DataFrame:
    counts = np.triu(confusions(codes, len(classes)), 1)
    a, b = np.nonzero(counts)
    names = np.array(classes, dtype=object)
    table = pd.DataFrame({"label_a": names[a], "label_b": names[b], "disagreements": counts[a, b]})
    table["share"] = table["disagreements"] / counts.sum()
    return table.sort_values("disagreements", ascending=False, kind="stable", ignore_index=True)


def _warnings(
    labels: pd.DataFrame, has_group: np.ndarray, kappas: pd.DataFrame, group_kappa: pd.DataFrame
) -> Iterator[str]:
    missing = (labels == "").sum()
    if missing.any():
        by_rater = ", ".join(f"{rater}: {n:,}" for rater, n in missing[missing > 0].items())
        yield (
            f"{missing.sum():,} of {labels.size:,} ratings are missing ({by_rater}). A pair's "
            "kappa uses the items that both rated, and Fleiss' kappa those with two or more."
        )
    if not has_group.all():
        yield (
            f"No group is known for {(~has_group).sum():,} of {len(has_group):,} items, so each "
            "counts as its own. If several come from one patient, the intervals are too narrow."
        )
    for a, b in combinations(labels.columns, 2):
        first, second = (set(labels[rater].unique()) - {""} for rater in (a, b))
        if first and second and not first & second:
            yield f"{a} and {b} have no class in common. Check that they use the same names."
    if undefined := int(kappas["kappa"].isna().sum()):
        yield (
            f"Cohen's kappa is undefined, and left empty, in {undefined:,} of {len(kappas):,} "
            "rows: the two share no item, or both gave one class throughout."
        )
    overall = group_kappa[group_kappa["subset"] == ALL]
    if undefined := int(overall["kappa"].isna().sum()):
        yield (
            f"Fleiss' kappa is undefined, and left empty, in {undefined:,} of {len(overall):,} "
            "groups: all their ratings are one class, or no item was rated twice."
        )
