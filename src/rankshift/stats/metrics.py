"""Classification metrics from weighted counts, for many weightings at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.tallies import Floats, Ints, Tallier, Tally


def safe_divide(numerator: Floats, denominator: Floats, default: float = 0.0) -> Floats:
    """Divides in double precision, with `default` where the denominator is not positive."""
    defined = denominator > 0
    if defined.all():
        return np.divide(numerator, denominator, dtype=np.float64)
    return np.where(defined, numerator / np.where(defined, denominator, np.float64(1)), default)


@dataclass(frozen=True)
class ClassMetrics:
    """One-vs-rest metrics of a tally. Arrays have shape (classes, weightings)."""

    tally: Tally

    @cached_property
    def support(self) -> Floats:
        return self.tally.tp + self.tally.fn

    @cached_property
    def predicted(self) -> Floats:
        return self.tally.tp + self.tally.fp

    @cached_property
    def total(self) -> Floats:
        return self.support.sum(axis=0)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return self.support > 0

    @cached_property
    def recall(self) -> Floats:
        return safe_divide(self.tally.tp, self.support)

    @cached_property
    def precision(self) -> Floats:
        return safe_divide(self.tally.tp, self.predicted)

    @cached_property
    def f1(self) -> Floats:
        return safe_divide(2 * self.tally.tp, self.support + self.predicted)

    @cached_property
    def specificity(self) -> Floats:
        return 1 - safe_divide(self.tally.fp, self.total - self.support, np.nan)

    @cached_property
    def auroc(self) -> Floats:
        pairs = self.support * (self.total - self.support)
        return 1 - safe_divide(self.tally.discordant, pairs, np.nan)

    def macro(self, values: Floats) -> Floats:
        """The mean over the classes that have truth."""
        sums = np.where(self.present, values, 0).sum(axis=0)
        return safe_divide(sums, self.present.sum(axis=0), np.nan)

    def weighted(self, values: Floats) -> Floats:
        return safe_divide((values * self.support).sum(axis=0), self.total, np.nan)

    def mcc(self) -> Floats:
        """Zero where the truth or the prediction is constant, as in scikit-learn."""
        true_variance = self.support * (self.total - self.support)
        pred_variance = self.predicted * (self.predicted.sum(axis=0) - self.predicted)
        covariance = self.tally.tp * self.total - self.support * self.predicted
        scale = np.sqrt(true_variance.sum(axis=0) * pred_variance.sum(axis=0))
        return np.where(self.total > 0, safe_divide(covariance.sum(axis=0), scale), np.nan)


FORMULAS: dict[str, Callable[[ClassMetrics], Floats]] = {
    "macro_f1": lambda rates: rates.macro(rates.f1),
    "mcc": ClassMetrics.mcc,
    "mauroc": lambda rates: rates.macro(rates.auroc),
    "balanced_accuracy": lambda rates: rates.macro(rates.recall),
    "macro_precision": lambda rates: rates.macro(rates.precision),
    "macro_recall": lambda rates: rates.macro(rates.recall),
    "weighted_precision": lambda rates: rates.weighted(rates.precision),
    "weighted_recall": lambda rates: rates.weighted(rates.recall),
    "weighted_f1": lambda rates: rates.weighted(rates.f1),
}
METRICS = tuple(FORMULAS)


def lower_bound(metric: str) -> float:
    """The lowest value that a metric can take. The highest is always 1."""
    return -1.0 if metric == "mcc" else 0.0


def all_metrics(tally: Tally) -> Floats:
    """Every metric of a tally: shape (metrics, weightings), in the order of METRICS, or NaN."""
    rates = ClassMetrics(tally)
    return np.stack([formula(rates) for formula in FORMULAS.values()])


def point_scores(truth: Ints, probabilities: Floats) -> dict[str, float]:
    """Every metric, NaN where undefined. Macro averages run over the classes with truth.

    `truth` (items,) indexes the columns of `probabilities` (items, classes). The first of
    several highest columns is the prediction.
    """
    truth = np.asarray(truth, dtype=np.intp)
    tallier = Tallier(truth, np.asarray(probabilities, dtype=np.float64), np.zeros_like(truth), 1)
    return dict(zip(METRICS, all_metrics(tallier.unweighted())[:, 0].tolist(), strict=True))


def log_odds(logits: Floats) -> Floats:
    """Each class's logit minus the logsumexp of the others': shape (items, classes), as given.

    They order items as the softmax does, but never round to a tie. A class may be -inf.
    """
    shifted = logits - logits.max(axis=1, keepdims=True)
    # Summed in sorted order, so that rows with the same values in other columns tie exactly.
    below_top = np.sort(shifted, axis=1)[:, :-1]
    others = np.exp(below_top).sum(axis=1, keepdims=True) - np.exp(shifted)
    of_top = -np.logaddexp.reduce(below_top, axis=1, keepdims=True)
    return np.where(shifted == 0, of_top, shifted - np.log1p(others.clip(0)))


def average_precision(positive: NDArray[np.bool_], scores: Floats) -> float:
    """Average precision as in scikit-learn. Both arguments have shape (items,)."""
    thresholds = np.sort(scores[positive])
    tp = len(thresholds) - np.searchsorted(thresholds, thresholds)
    flagged = len(scores) - np.searchsorted(np.sort(scores), thresholds)
    return float(np.mean(tp / flagged))


def brier(truth: Ints, probabilities: Floats) -> float:
    """The Brier score, from 0 to 2, of `probabilities` (items, classes) for `truth` (items,)."""
    squares = np.einsum("ic,ic->i", probabilities, probabilities)
    return float(np.mean(squares - 2 * probabilities[np.arange(len(truth)), truth] + 1))


def reliability_bins(truth: Ints, probabilities: Floats, bins: int = 10) -> Floats:
    """Per bin of the top class's confidence: items, summed confidence, correct items. (3, bins).

    `truth` (items,) indexes the columns of `probabilities` (items, classes).
    """
    confidence = probabilities.max(axis=1)
    index = np.clip((confidence * bins).astype(np.intp), 0, bins - 1)
    summed = (None, confidence, probabilities.argmax(axis=1) == truth)
    return np.array([np.bincount(index, values, bins) for values in summed], dtype=np.float64)
