"""Classification metrics from weighted counts, for many weightings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.tallies import Floats, Ints, Tallier, Tally


def ratio(above: Floats, below: Floats, otherwise: float = 0.0) -> Floats:
    """A quotient in double precision, or `otherwise` where `below` is not positive."""
    defined = below > 0
    if defined.all():
        return np.divide(above, below, dtype=np.float64)
    return np.where(defined, above / np.where(defined, below, np.float64(1)), otherwise)


@dataclass(frozen=True)
class Rates:
    """Each class against the rest. Arrays have shape (classes, weightings)."""

    tally: Tally

    @cached_property
    def support(self) -> Floats:
        return self.tally.hits + self.tally.misses

    @cached_property
    def predicted(self) -> Floats:
        return self.tally.hits + self.tally.false_alarms

    @cached_property
    def total(self) -> Floats:
        return self.support.sum(axis=0)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return self.support > 0

    @cached_property
    def recall(self) -> Floats:
        return ratio(self.tally.hits, self.support)

    @cached_property
    def precision(self) -> Floats:
        return ratio(self.tally.hits, self.predicted)

    @cached_property
    def f1(self) -> Floats:
        return ratio(2 * self.tally.hits, self.support + self.predicted)

    @cached_property
    def specificity(self) -> Floats:
        return 1 - ratio(self.tally.false_alarms, self.total - self.support, np.nan)

    @cached_property
    def auroc(self) -> Floats:
        pairs = self.support * (self.total - self.support)
        return 1 - ratio(self.tally.discordant, pairs, np.nan)

    def macro(self, values: Floats) -> Floats:
        """The mean over the classes that have truth."""
        sums = np.where(self.present, values, 0).sum(axis=0)
        return ratio(sums, self.present.sum(axis=0), np.nan)

    def weighted(self, values: Floats) -> Floats:
        return ratio((values * self.support).sum(axis=0), self.total, np.nan)

    def mcc(self) -> Floats:
        """Zero where the truth or the prediction is constant, as in scikit-learn."""
        true = self.support * (self.total - self.support)
        said = self.predicted * (self.predicted.sum(axis=0) - self.predicted)
        covariance = self.tally.hits * self.total - self.support * self.predicted
        value = ratio(covariance.sum(axis=0), np.sqrt(true.sum(axis=0) * said.sum(axis=0)))
        return np.where(self.total > 0, value, np.nan)


FORMULAS: dict[str, Callable[[Rates], Floats]] = {
    "macro_f1": lambda rates: rates.macro(rates.f1),
    "mcc": Rates.mcc,
    "mauroc": lambda rates: rates.macro(rates.auroc),
    "balanced_accuracy": lambda rates: rates.macro(rates.recall),
    "macro_precision": lambda rates: rates.macro(rates.precision),
    "macro_recall": lambda rates: rates.macro(rates.recall),
    "weighted_precision": lambda rates: rates.weighted(rates.precision),
    "weighted_recall": lambda rates: rates.weighted(rates.recall),
    "weighted_f1": lambda rates: rates.weighted(rates.f1),
}
METRICS = tuple(FORMULAS)


def lowest(metric: str) -> float:
    """The least that a metric can be. The most is always 1."""
    return -1.0 if metric == "mcc" else 0.0


def all_metrics(tally: Tally) -> Floats:
    """Shape (metrics, weightings), in the order of METRICS; NaN where undefined."""
    rates = Rates(tally)
    return np.stack([formula(rates) for formula in FORMULAS.values()])


def point_scores(truth: Ints, probabilities: Floats) -> dict[str, float]:
    """Every metric, NaN where undefined. Macro averages run over the classes with truth.

    `truth` (items,) indexes the columns of `probabilities` (items, classes). The first of
    several highest columns is the prediction.
    """
    truth = np.asarray(truth, dtype=np.intp)
    tallier = Tallier(truth, np.asarray(probabilities, dtype=np.float64), np.zeros_like(truth), 1)
    return dict(zip(METRICS, all_metrics(tallier.whole())[:, 0].tolist(), strict=True))


def average_precision(positive: NDArray[np.bool_], scores: Floats) -> float:
    """The mean over positives of the precision at their score, as in scikit-learn."""
    found = np.sort(scores[positive])
    hits = len(found) - np.searchsorted(found, found)
    flagged = len(scores) - np.searchsorted(np.sort(scores), found)
    return float(np.mean(hits / flagged))


def brier(truth: Ints, probabilities: Floats) -> float:
    """The mean squared distance to the one-hot truth, from 0 to 2."""
    squares = np.einsum("ic,ic->i", probabilities, probabilities)
    return float(np.mean(squares - 2 * probabilities[np.arange(len(truth)), truth] + 1))


def reliability_bins(truth: Ints, probabilities: Floats, bins: int = 10) -> Floats:
    """Items, summed confidence and hits per bin of the top label's confidence: (3, bins)."""
    confidence = probabilities.max(axis=1)
    place = np.clip((confidence * bins).astype(np.intp), 0, bins - 1)
    summed = (None, confidence, probabilities.argmax(axis=1) == truth)
    return np.array([np.bincount(place, values, bins) for values in summed], dtype=np.float64)
