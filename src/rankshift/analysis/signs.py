"""Signs of shift: what predictions show of their items without any label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Mask

SCORE, SHARE, CONFIDENCE, DISAGREEMENT = "score", "predicted share", "confidence", "disagreement"


class Sign(NamedTuple):
    kind: str
    label: str = ""  # a class or finding, for a score or a share


@dataclass(frozen=True)
class Calls:
    """What one model makes of some items. Both arrays have shape (items, labels)."""

    labels: Sequence[str]
    scores: Floats | None  # None for bare labels
    called: Mask
    of_findings: bool = False

    @classmethod
    def by_top_class(cls, labels: Sequence[str], scores: Floats, labels_only: bool) -> "Calls":
        called = np.eye(len(labels), dtype=np.bool_)[scores.argmax(axis=1)]
        return cls(labels, None if labels_only else scores, called)

    def signs(self) -> dict[Sign, Floats]:
        """A value per item for each."""
        signs: dict[Sign, Floats] = {}
        if (scores := self.scores) is not None:
            signs |= {Sign(SCORE, label): scores[:, n] for n, label in enumerate(self.labels)}
            signs[Sign(CONFIDENCE)] = (
                np.maximum(scores, 1 - scores).mean(axis=1)
                if self.of_findings
                else scores.max(axis=1)
            )
        shares = self.called.astype(np.float64)
        return signs | {Sign(SHARE, label): shares[:, n] for n, label in enumerate(self.labels)}


def mean_signs(models: Sequence[Calls], weights: Sequence[float]) -> pd.DataFrame:
    """Of several models on the same items and labels: the columns sign, label and value."""
    shares = np.array(weights) / sum(weights)
    means = [{sign: values.mean() for sign, values in m.signs().items()} for m in models]

    def mean(sign: Sign) -> float:
        having = [n for n, signs in enumerate(means) if sign in signs and shares[n]]
        values = [means[n][sign] for n in having]
        return float(np.average(values, weights=shares[having])) if having else np.nan

    shown = [Sign(CONFIDENCE), *(Sign(SHARE, label) for label in models[0].labels)]
    rows = [(DISAGREEMENT, "", _disagreement(models, shares)), *((*s, mean(s)) for s in shown)]
    return pd.DataFrame(rows, columns=["sign", "label", "value"])


def beside_home(here: pd.DataFrame, home: pd.DataFrame | None) -> pd.DataFrame:
    """`mean_signs` here, with the column `home`. A class that home lacks has no share there."""

    def keys(signs: pd.DataFrame) -> list[tuple[str, str]]:
        return list(zip(signs["sign"], map(name_key, signs["label"]), strict=True))

    if home is None:
        return here.assign(home=np.nan)
    by_key = dict(zip(keys(home), home["value"], strict=True))
    return here.assign(home=[by_key.get(key, 0.0) for key in keys(here)])


def _disagreement(models: Sequence[Calls], shares: Floats) -> float:
    """The chance that two different models differ on an item, or on one finding of it."""
    calls = np.asarray(sum(share * m.called for m, share in zip(models, shares, strict=True)))
    split = calls * (1 - calls)
    differing = 2 * split.mean() if models[0].of_findings else split.sum(axis=1).mean()
    different_pairs = 1 - shares @ shares
    return float(differing / different_pairs) if different_pairs > 1e-12 else np.nan
