"""Tables made from the cells' scores: seed and fold spread, and source against target."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rankshift.analysis.results import COLUMNS

KEY = ["target", "space", "model", "metric"]


def spread(cells: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """`Results.spread`, from `Results.cells` and `Results.scores`."""
    # Seeds are compared on the folds that have most of them, to keep fold effects out of it.
    seeds = cells.groupby([*KEY, "fold", "part"])["seed"].transform("nunique")
    most_seeds = cells[seeds == seeds.groupby([cells[name] for name in KEY]).transform("max")]
    by_fold = _deviation(cells[~cells["repeat"]], "fold")
    table = (
        scores[[*KEY, "value"]].join(_deviation(most_seeds, "seed"), on=KEY).join(by_fold, on=KEY)
    )
    ranking = table.groupby(["target", "space", "metric"])["value"]
    table["model_sd"] = ranking.transform("std")
    ordered = table.sort_values("value").groupby(["target", "space", "metric"])["value"]
    table["gap"] = np.fmin(ordered.diff(), ordered.diff(-1).abs())
    return table[COLUMNS["spread"]]


def _deviation(cells: pd.DataFrame, kind: str) -> pd.DataFrame:
    means = cells.groupby([*KEY, kind])["value"].mean()
    return means.groupby(KEY).agg(**{f"{kind}s": "size", f"{kind}_sd": "std"})


def transfer(cells: pd.DataFrame, sources: Mapping[str, str | None]) -> pd.DataFrame:
    """`Results.transfer`, from `Results.cells` and each model's source."""
    counted = cells[~cells["repeat"]]
    table = counted.groupby(["fold", *KEY], sort=False, as_index=False)["value"].mean()
    table["source"] = [sources.get(model) or "" for model in table["model"]]
    return table[COLUMNS["transfer"]]
