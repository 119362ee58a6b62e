"""Signs that a target differs from home, which need no labels."""

import numpy as np
import pandas as pd

from rankshift.readers.spelling import name_key
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.vote import Vote, take_vote

DISAGREEMENT, CONFIDENCE, SHARE = "disagreement", "confidence", "predicted share"


def signs_of_shift(pool: Pool, vote: Vote, home: Pool | None) -> pd.DataFrame:
    """The columns of `Choice.shift`. Both sides have the same models, with the same weights."""
    weights = dict(zip(pool.models, vote.voters.weights, strict=True))
    shared = {model: w for model, w in weights.items() if home and model in home.models and w}
    there = _signs(pool, vote, shared or weights)
    if home is None or not shared:
        return there.assign(home=np.nan)
    at_home = _signs(home, take_vote(home), shared)
    by_key = dict(zip(_keys(at_home), at_home["value"], strict=True))
    return there.assign(home=[by_key.get(key, 0.0) for key in _keys(there)])


def _keys(signs: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(signs["sign"], map(name_key, signs["label"]), strict=True))


def _signs(pool: Pool, vote: Vote, weights: dict[str, float]) -> pd.DataFrame:
    sampled = vote.sampled[[pool.models.index(model) for model in weights]]
    shares = np.array(list(weights.values())) / sum(weights.values())
    calls = np.zeros(sampled.shape[1:])
    for probabilities, share in zip(sampled, shares, strict=True):
        calls[np.arange(len(calls)), probabilities.argmax(axis=1)] += share
    different_pairs = 1 - shares @ shares
    differing = (1 - (calls**2).sum(axis=1)).mean()
    has_scores = [not pool.view.predictions[model][0].labels_only for model in weights]
    confidence = sampled.max(axis=2).mean(axis=1)
    rows = [
        (DISAGREEMENT, "", differing / different_pairs if different_pairs > 1e-12 else np.nan),
        (
            CONFIDENCE,
            "",
            np.average(confidence, None, shares * has_scores)
            if (shares * has_scores).any()
            else np.nan,
        ),
        *(
            (SHARE, label, share)
            for label, share in zip(pool.classes, calls.mean(axis=0), strict=True)
        ),
    ]
    return pd.DataFrame(rows, columns=["sign", "label", "value"])
