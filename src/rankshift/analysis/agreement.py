"""Rank agreement between targets, and within one between metrics, spaces, folds and seeds."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from rankshift.analysis.rows import Rows
from rankshift.analysis.scoring import Board, Ranking, shared_models
from rankshift.stats import correlation
from rankshift.stats.intervals import percentile_interval
from rankshift.stats.ranks import ranks
from rankshift.stats.tallies import Floats

_FIGURES = (
    "spearman",
    "p_t",
    "p_permutation",
    "kendall",
    "low_groups",
    "high_groups",
    "low_models",
    "high_models",
    "ceiling",
)


def correlate(first: Board, second: Board) -> dict[str, Any]:
    """The agreement columns, over the models that both boards have."""
    models = shared_models(first, second)
    row: dict[str, Any] = dict.fromkeys(_FIGURES, np.nan) | {"models": len(models), "note": ""}
    if len(models) < 3:
        return row | {"note": "fewer than three models"}
    a, b = first.among(models).ranks, second.among(models).ranks
    observed = a[0].astype(np.float64), b[0].astype(np.float64)
    rho = float(correlation.spearman(*observed))
    if np.isnan(rho):
        return row | {"note": "all models have the same score on one side"}
    drawn = correlation.spearman(a[1:], b[1:])
    low, high = percentile_interval(drawn[~np.isnan(drawn)], min(first.groups, second.groups))
    row["low_models"], row["high_models"] = correlation.bonett_wright(rho, len(models))
    return row | {
        "spearman": rho,
        "p_t": correlation.p_t(rho, len(models)),
        "p_permutation": correlation.p_permutation(*observed),
        "kendall": correlation.kendall(*observed),
        "low_groups": float(low),
        "high_groups": float(high),
    }


def add_ceiling(rows: Rows, ranking: Ranking, subsets: Floats) -> float:
    """`subsets` has shape (subset or complement, sizes, repeats, models); the last size is half."""
    split_half = ceiling = np.nan
    if subsets.shape[1]:
        split_half, ceiling = correlation.split_half(*ranks(subsets[:, -1]))
    rows.add("ceilings", **ranking.key, split_half=split_half, ceiling=ceiling)
    return ceiling


def add_between_targets(rows: Rows, rankings: Sequence[Ranking], ceilings: Sequence[float]) -> None:
    """`rankings` are all the targets of one space and metric."""
    for (first, a), (second, b) in combinations(zip(rankings, ceilings, strict=True), 2):
        rows.add(
            "agreement",
            space=first.view.name,
            metric=first.metric,
            target_a=first.target,
            target_b=second.target,
            **correlate(first.board, second.board) | {"ceiling": correlation.joint_ceiling(a, b)},
        )


def add_within(rows: Rows, kind: str, key: Mapping[str, str], boards: Mapping[str, Board]) -> None:
    for (a, first), (b, second) in combinations(boards.items(), 2):
        if shared_models(first, second):
            columns = {"space": "", "metric": "", **key, **correlate(first, second)}
            rows.add("agreement_within", kind=kind, a=a, b=b, **columns)
