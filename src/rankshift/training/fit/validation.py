"""How a model of findings does on items that it did not train on."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import metrics

from rankshift.columns.marks import Marks


def findings_scores(marks: Marks, logits: NDArray[np.float64]) -> dict[str, float]:
    """Plain cross-entropy over the scored marks as `loss`, and each metric of findings."""
    scored = ~np.isnan(marks)
    losses = np.logaddexp(0, np.where(marks == 1, -logits, logits))[scored]
    rows = []
    for k in np.flatnonzero((marks == 1).any(axis=0) & (marks == 0).any(axis=0)):
        y, s = marks[scored[:, k], k], expit(logits[scored[:, k], k])
        f1 = metrics.f1_score(y, s >= 0.5)
        rows.append([metrics.roc_auc_score(y, s), metrics.average_precision_score(y, s), f1])
    means = np.mean(rows, axis=0) if rows else [np.nan] * 3
    names = ("mauroc", "mean_average_precision", "macro_f1")
    scores = dict(zip(names, map(float, means), strict=True))
    return {"loss": float(losses.mean()) if len(losses) else np.nan, **scores}
