"""The metrics of a yes-or-no decision, from counts under any weights of the groups."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rankshift.stats.class_mix import MixTallier, tally_at_mixes
from rankshift.stats.metrics import ClassMetrics, ClassTerms, Formula
from rankshift.stats.precision_recall import AveragePrecision
from rankshift.stats.tallies import Floats, Ints, Tallier, Tally, concat_tallies

NEGATIVE, POSITIVE = CLASSES = ("negative", "positive")


def _of_class(rates: ClassMetrics, label: str, term: Floats, divisor: Floats) -> ClassTerms:
    terms = np.zeros_like(rates.support)
    terms[CLASSES.index(label)] = term
    return ClassTerms(terms, divisor)


def _recall(label: str) -> Formula:
    row = CLASSES.index(label)
    return Formula(
        lambda m: _of_class(m, label, m.tally.tp[row], m.support[row]),
        macro=False,
        of_recall=True,
        true_class=label,
    )


def _predictive_value(label: str) -> Formula:
    """Undefined where only one class occurs, as it would then say nothing of the model."""
    row = CLASSES.index(label)
    return Formula(
        lambda m: _of_class(m, label, m.tally.tp[row], m.predicted[row] * m.present.all(axis=0)),
        macro=True,
        predicted_class=label,
    )


def _average_precision(rates: ClassMetrics) -> ClassTerms:
    value = rates.tally.average_precision
    assert value is not None, "only a YesNoTallier counts it"
    return _of_class(rates, POSITIVE, value, np.ones_like(value))


YES_NO_FORMULAS = {
    "auroc": Formula(lambda m: m.macro(m.auroc), macro=True, of_scores=True, chance=0.5),
    "average_precision": Formula(_average_precision, macro=True, of_scores=True),
    "sensitivity": _recall(POSITIVE),
    "specificity": _recall(NEGATIVE),
    "ppv": _predictive_value(POSITIVE),
    "npv": _predictive_value(NEGATIVE),
}
YES_NO_METRICS = tuple(YES_NO_FORMULAS)


class YesNoTallier:
    """A `Tallier` of CLASSES that also gives the average precision.

    `positive`, `called`, `scores` and `groups` have shape (items,). With a `prevalence`, every
    weighting is brought to that share of positives.
    """

    def __init__(
        self,
        positive: NDArray[np.bool_],
        called: NDArray[np.bool_],
        scores: Floats,
        groups: Ints,
        size: int,
        prevalence: float | None = None,
    ) -> None:
        decisions = np.column_stack([~called, called]).astype(np.float64)
        items = positive.astype(np.intp), decisions, groups, size, True, scores[:, None] * [-1, 1]
        self.prevalence = prevalence
        self._precision = AveragePrecision(positive, scores, groups, size)
        self._counts = (
            Tallier(*items)
            if prevalence is None
            else MixTallier(np.array([1 - prevalence, prevalence]), *items)
        )

    def unweighted(self) -> Tally:
        precision = self._precision.observed(self.prevalence)
        return self._counts.unweighted()._replace(average_precision=precision)

    def weighted(self, weights: Floats) -> Tally:
        precision = self._precision.weighted(weights, self.prevalence)
        return self._counts.weighted(weights)._replace(average_precision=precision)

    def leave_one_out(self) -> Iterator[Tally]:
        precision = self._precision.leave_one_out(self.prevalence)
        counts = concat_tallies(list(self._counts.leave_one_out()))
        yield counts._replace(average_precision=precision)

    def at_mixes(self, mixes: Floats) -> Tally:
        """The observed counts at each of `mixes` (2, mixes), as that many weightings."""
        precision = self._precision.observed(mixes[1] / mixes.sum(axis=0))
        return tally_at_mixes(self._counts, mixes)._replace(average_precision=precision)
