"""Classification metrics from weighted counts, for many weightings at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.tallies import Floats, Ints, Tallier, Tally


def safe_divide(numerator: Floats, denominator: Floats, default: float = 0.0) -> Floats:
    """Divides in double precision, with `default` where the denominator is not positive."""
    defined = denominator > 0
    if defined.all():
        return np.divide(numerator, denominator, dtype=np.float64)
    return np.where(defined, numerator / np.where(defined, denominator, np.float64(1)), default)


class ClassTerms(NamedTuple):
    """A metric as one term per class (classes, weightings), summed and then divided."""

    terms: Floats
    divisor: Floats  # (weightings,); 0 where the metric is undefined

    @property
    def value(self) -> Floats:
        return safe_divide(self.terms.sum(axis=0), self.divisor, np.nan)

    @property
    def contributions(self) -> Floats:
        """What each class adds to the value."""
        return safe_divide(self.terms, self.divisor, np.nan)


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
        """Shape (weightings,), or for findings, which may be scored on different items, per row."""
        if self.tally.tn is not None:
            return self.support + self.tally.fp + self.tally.tn
        return self.support.sum(axis=0)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """A finding must also have negatives."""
        if self.tally.tn is not None:
            return (self.support > 0) & (self.tally.fp + self.tally.tn > 0)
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

    def macro(self, values: Floats) -> ClassTerms:
        """The mean over the classes that have truth."""
        return ClassTerms(np.where(self.present, values, 0), self.present.sum(axis=0))

    def weighted(self, values: Floats) -> ClassTerms:
        return ClassTerms(values * self.support, self.total)

    def mcc(self) -> ClassTerms:
        """Zero where the truth or the prediction is constant, as in scikit-learn."""
        true_variance = self.support * (self.total - self.support)
        pred_variance = self.predicted * (self.predicted.sum(axis=0) - self.predicted)
        covariance = self.tally.tp * self.total - self.support * self.predicted
        scale = np.sqrt(true_variance.sum(axis=0) * pred_variance.sum(axis=0))
        varies = scale > 0
        return ClassTerms(np.where(varies, covariance, 0), np.where(varies, scale, self.total))

    def quadratic_kappa(self) -> ClassTerms:
        """Undefined where truth and prediction are all one grade, as in scikit-learn."""
        assert self.tally.grade_errors is not None, "only a Tallier with grades counts them"
        observed, by_chance = self.tally.grade_errors
        return ClassTerms(by_chance - observed, by_chance.sum(axis=0))


@dataclass(frozen=True)
class Formula:
    """How a metric follows from the counts, and what its interval needs to know of it."""

    terms: Callable[[ClassMetrics], ClassTerms]
    macro: bool  # classes count equally, not by their items
    minimum: float = 0.0  # the maximum is always 1
    chance: float | None = None  # a guess's score, if that is the same at any class balance
    of_scores: bool = False  # it depends on the order of the scores, not on the predicted class
    of_recall: bool = False  # on items of one class, it is that class's recall
    true_class: str | None = None  # it is a share of this class's items,
    predicted_class: str | None = None  # or of the items that are predicted as this class
    of_videos: bool = False  # so no class mix says what a guess scores


FORMULAS = {
    "macro_f1": Formula(lambda m: m.macro(m.f1), macro=True),
    "mcc": Formula(ClassMetrics.mcc, macro=False, minimum=-1.0, chance=0.0),
    "mauroc": Formula(lambda m: m.macro(m.auroc), macro=True, of_scores=True, chance=0.5),
    "balanced_accuracy": Formula(lambda m: m.macro(m.recall), macro=True, of_recall=True),
    "macro_precision": Formula(lambda m: m.macro(m.precision), macro=True),
    "macro_recall": Formula(lambda m: m.macro(m.recall), macro=True, of_recall=True),
    "weighted_precision": Formula(lambda m: m.weighted(m.precision), macro=False),
    "weighted_recall": Formula(lambda m: m.weighted(m.recall), macro=False, of_recall=True),
    "weighted_f1": Formula(lambda m: m.weighted(m.f1), macro=False),
}
METRICS = tuple(FORMULAS)
KAPPA = "quadratic_kappa"
GRADED_FORMULAS = FORMULAS | {
    KAPPA: Formula(ClassMetrics.quadratic_kappa, macro=False, minimum=-1.0, chance=0.0)
}


def all_metrics(tally: Tally, formulas: Mapping[str, Formula] = FORMULAS) -> Floats:
    """Each of the `formulas` of a tally: shape (metrics, weightings), NaN where undefined."""
    rates = ClassMetrics(tally)
    return np.stack([formula.terms(rates).value for formula in formulas.values()])


def constant_score(formula: Formula, shares: Floats) -> float:
    """The best score of always giving one answer, where the classes have `shares` (classes,)."""
    right, wrong = np.diag(shares), np.diag(shares.sum() - shares)
    tally = Tally(right, shares[:, None] - right, wrong, np.zeros_like(right))
    return float(np.nanmax(formula.terms(ClassMetrics(tally)).value))


def guessing_score(formula: Formula, shares: Floats) -> float:
    """That of guessing each class as often as it occurs, or of always guessing the largest, if
    that is higher. For one of GRADED_FORMULAS."""
    if formula.chance is not None:
        return formula.chance
    if formula.macro:
        return 1 / len(shares)
    return max(float(np.square(shares).sum()), constant_score(formula, shares))


def constant_wins(formula: Formula, shares: Floats, scores: Floats) -> bool:
    """Whether one answer for every item scores as much as the best of the models' `scores`."""
    is_weighted = not formula.macro and formula.chance is None and formula.true_class is None
    is_weighted &= not formula.of_videos
    return is_weighted and bool(constant_score(formula, shares) >= scores.max() - 1e-12)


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
