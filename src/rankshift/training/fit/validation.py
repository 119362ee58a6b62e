"""How a model of findings does on items that it did not train on."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rankshift.columns.marks import Marks
from rankshift.stats.findings import point_scores


def findings_scores(marks: Marks, logits: NDArray[np.float64]) -> dict[str, float]:
    """Plain cross-entropy over the scored marks as `loss`, and each metric of findings."""
    losses = np.logaddexp(0, np.where(marks == 1, -logits, logits))[~np.isnan(marks)]
    loss = float(losses.mean()) if len(losses) else np.nan
    return {"loss": loss, **point_scores(marks, expit(logits))}
