"""How choosing without labels would have done on a study's labelled outside targets."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from rankshift.tools.choose.agreement import ranks_of, vote_labels
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.scoring import score
from rankshift.tools.choose.vote import take_vote

TOO_FEW = "(too few distinct models)"


def track_record(
    pools: Iterable[Pool], scores: pd.DataFrame, metric: str, home: str | None
) -> pd.DataFrame:
    """`scores` has each model's true score (rows) on each target (columns)."""
    rows: list[tuple[str, str, str, str, float, float]] = []
    for pool in pools:
        true = scores[pool.name].reindex(pool.models)
        if true.isna().any():
            continue
        criteria = {}
        if (vote := take_vote(pool)).can_rank:
            labels = [vote_labels(pool, vote.mean, metric)]
            agreement = [score(pool, model, metric, labels)[0] for model in pool.models]
            criteria["no_labels"] = pd.Series(agreement, pool.models)
        else:
            rows.append((pool.name, metric, "no_labels", TOO_FEW, np.nan, np.nan))
        if home is not None:
            criteria["home"] = scores[home].reindex(pool.models)
        for choice, values in criteria.items():
            ranks = pd.Series(ranks_of(values.to_numpy()), pool.models)
            if ranks.notna().any():
                model = ranks.idxmin()
                varies = min(values.nunique(), true.nunique()) > 1
                rho = values.corr(true, "spearman") if varies else np.nan
                rows.append((pool.name, metric, choice, model, true.max() - true[model], rho))
        rows.append((pool.name, metric, "random", "", true.max() - true.mean(), np.nan))
    return pd.DataFrame(rows, columns=["target", "metric", "choice", "model", "regret", "spearman"])
