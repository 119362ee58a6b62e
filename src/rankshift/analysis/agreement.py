"""Rank agreement between targets, and within one between metrics, spaces, folds and seeds."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import Ranking, ResampledScores, shared_models
from rankshift.analysis.results import CORRELATION_COLUMNS
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats import correlation
from rankshift.stats.ranks import ranks
from rankshift.stats.tallies import Floats


def correlate(first: ResampledScores, second: ResampledScores) -> dict[str, Any]:
    """The agreement columns, over the models that both rankings have."""
    models = shared_models(first, second)
    row: dict[str, Any] = dict.fromkeys(CORRELATION_COLUMNS.split(), np.nan)
    row |= {"models": len(models), "note": None, "unreliable": False}
    if len(models) < 3:
        return row | {"note": Reason.FEW_MODELS}
    a, b = first.among(models).ranks, second.among(models).ranks
    observed = a[0].astype(np.float64), b[0].astype(np.float64)
    rho = float(correlation.spearman(*observed))
    if np.isnan(rho):
        return row | {"note": Reason.ALL_TIED}
    drawn = correlation.spearman(a[1:], b[1:])
    groups = min(first.groups, second.groups)
    low, high = correlation.interval_over_groups(rho, drawn[~np.isnan(drawn)], groups)
    row["low_models"], row["high_models"] = correlation.bonett_wright(rho, len(models))
    return row | {
        "spearman": rho,
        "p_t": correlation.p_t(rho, len(models)),
        "p_permutation": correlation.p_permutation(*observed),
        "kendall": correlation.kendall(*observed),
        "low_groups": low,
        "high_groups": high,
        "unreliable": first.unreliable or second.unreliable,
    }


def correlate_targets(first: ResampledScores, second: ResampledScores) -> dict[str, Any]:
    """Where no pair of models surely swaps, the two rankings may be one, and rho may be 1."""
    row, models = correlate(first, second), shared_models(first, second)
    if row["high_groups"] < 1:
        drawn = (scores.among(models).ranks[1:] for scores in (first, second))
        row["high_groups"] = row["high_groups"] if correlation.has_sure_swap(*drawn) else 1.0
    return row


def add_ceiling(tables: TableBuilder, ranking: Ranking, subsets: Floats) -> float:
    """Adds and returns the noise ceiling.

    `subsets` has shape (subset or complement, sizes, repeats, models); the last size is half.
    """
    split_half = ceiling = np.nan
    if subsets.shape[1]:
        split_half, ceiling = correlation.split_half(*ranks(subsets[:, -1]))
    tables.add("ceilings", **ranking.key, split_half=split_half, ceiling=ceiling)
    return ceiling


def add_between_targets(
    tables: TableBuilder, rankings: Sequence[Ranking], ceilings: Sequence[float]
) -> None:
    """`rankings` are all the targets of one space and metric."""
    for (first, a), (second, b) in combinations(zip(rankings, ceilings, strict=True), 2):
        row = correlate_targets(first.resampled, second.resampled) | {
            "ceiling": correlation.joint_ceiling(a, b)
        }
        tables.add("agreement", **first.key, target_a=first.target, target_b=second.target, **row)


def add_within(
    tables: TableBuilder, kind: str, key: Mapping[str, str], scores: Mapping[str, ResampledScores]
) -> None:
    """Agreement on one target. `scores` is by metric, space, fold or seed, as `kind` says."""
    for (a, first), (b, second) in combinations(scores.items(), 2):
        if shared_models(first, second):
            columns = {"space": "", "metric": "", **key, **correlate(first, second)}
            tables.add("agreement_within", kind=kind, a=a, b=b, **columns)
