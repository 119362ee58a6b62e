"""Each model's score on the whole target, estimated from the answers."""

from dataclasses import dataclass

import numpy as np

from rankshift.stats.intervals import LEVEL
from rankshift.stats.survey import Errors, effective_groups, group_totals
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.unequal_sampling import inclusion_probabilities, systematic_sample
from rankshift.tools.choose.imputation import Imputation
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.scoring import (
    CHOICE_FORMULAS,
    is_yes_no,
    projection,
    score_and_gradient,
)

PROBE_ENTRIES = 50_000  # items times classes, over which expected errors are summed
TAIL = (1 - LEVEL) / 2


@dataclass(frozen=True)
class Estimates:
    """Arrays have shape (models,)."""

    metric: str
    values: Floats
    if_absent: Floats  # the scores if the classes that no answer has don't occur at all
    errors: Errors
    class_groups: float  # effective, of the class with the fewest that the metric rests on

    def interval(self, groups: bool) -> tuple[Floats, Floats]:
        """For these items, or with `groups` for other patients like theirs."""
        half = self.errors.of_scores().half_width(TAIL, groups)
        low, high = np.fmin(self.values, self.if_absent), np.fmax(self.values, self.if_absent)
        minimum = CHOICE_FORMULAS[self.metric].minimum
        return (low - half).clip(minimum, 1), (high + half).clip(minimum, 1)


def estimate(pool: Pool, imputation: Imputation, metric: str) -> Estimates:
    formula, labelled = CHOICE_FORMULAS[metric], imputation.labelled
    sides = np.zeros((imputation.expected.shape[1], projection(pool, metric).shape[1]))
    sides[: len(pool.classes)] = projection(pool, metric)  # other findings are on no side
    likely = sides * imputation.likely[:, None]
    filled, corrected = imputation.filled(likely), imputation.corrected(likely)
    # The gradient is taken at `filled`, as it is unstable where a class's estimate is near zero.
    labels = [filled, corrected]
    if formula.macro and not is_yes_no(metric) and (imputation.likely != imputation.seen).any():
        labels.append(imputation.corrected(sides * imputation.seen[:, None]))

    chances = labelled.chances
    residuals = imputation.residuals @ likely
    residuals *= (np.sqrt(1 - chances) / chances)[labelled.rows, None]
    probes, probe_weights = _probes(chances, likely.shape[0])
    expected = imputation.expected[probes]
    values, seen, unseen = [], [], []
    totals = np.empty((len(pool.models), pool.groups.max() + 1), np.float32)
    for index, model in enumerate(pool.models):
        scores, gradient = score_and_gradient(pool, model, metric, labels)
        values.append(scores[[1, -1]])
        seen.append(np.einsum("ic,ic->i", gradient[labelled.rows], residuals))
        influence = np.einsum("ic,ic->i", gradient, corrected.values)
        totals[index] = group_totals(influence, pool.groups)
        by_class = gradient[probes] @ likely.T
        centred = by_class - (by_class * expected).sum(axis=1, keepdims=True)
        unseen.append(centred * np.sqrt(expected * probe_weights[:, None]))

    unsampled = np.sqrt(1 / chances[probes] - 1)[:, None]
    by_group = np.column_stack([np.bincount(pool.groups, column) for column in filled.values.T])
    class_groups = [effective_groups(sizes) for sizes in by_group.T[filled.counted]]
    groups = effective_groups(by_group.sum(axis=1))
    errors = Errors(
        labels_seen=_products(np.array(seen)),
        labels_expected=_products(np.array(unseen) * unsampled),
        groups_seen=_products(totals),
        groups_expected=_products(np.array(unseen)),
        answers=len(labelled.rows),
        groups=groups,
    )
    rests_on_classes = formula.macro or is_yes_no(metric)
    fewest = min(class_groups, default=0.0) if rests_on_classes else groups
    estimated, if_absent = np.array(values).T
    return Estimates(metric, estimated, if_absent, errors, fewest)


def _products(factors: Floats) -> Floats:
    flat = factors.reshape(len(factors), -1)
    return (flat @ flat.T).astype(np.float64)


def _probes(chances: Floats, classes: int) -> tuple[Ints, Floats]:
    """Items that stand for all, and for how many each does. Likely errors are overrepresented."""
    probabilities = inclusion_probabilities(chances, max(PROBE_ENTRIES // classes, 1000))
    probes = systematic_sample(probabilities, np.argsort(chances, kind="stable"), 0.5)
    return probes, 1 / probabilities[probes]
