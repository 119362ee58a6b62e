"""Each model's score on the whole target, estimated from the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rankshift.stats.estimates import SLACK, Leads
from rankshift.stats.intervals import LEVEL, TAIL
from rankshift.stats.sampling import (
    Errors,
    effective_groups,
    group_totals,
    inclusion_probabilities,
    systematic_sample,
)
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.stats.vote import Calibration, log_vote, out_of_fold
from rankshift.stats.yes_no import both_sides
from rankshift.tools.choose.answers import Labelled
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.scoring import (
    ALL_FORMULAS,
    SoftLabels,
    is_yes_no,
    projection,
    score_and_gradient,
)
from rankshift.tools.choose.vote import Vote

PROBE_ENTRIES = 50_000  # items times classes, over which expected errors are summed
MIN_ANSWERS = 30  # with fewer, the answers can't show their own spread
MIN_GROUPS = 5


@dataclass(frozen=True)
class Imputation:
    """A label for every item: the vote, calibrated on the answers, and corrected by them.

    Columns are the pool's classes, and one more if any answer lies outside them.
    """

    labelled: Labelled
    expected: Floats  # (items, columns), and for a labelled item from a fit that never saw it

    @cached_property
    def residuals(self) -> Floats:
        """Each answer minus what was expected: shape (answers, columns)."""
        answers = np.eye(self.expected.shape[1])[self.labelled.classes]
        return answers - self.expected[self.labelled.rows]

    @cached_property
    def seen(self) -> Mask:
        return np.bincount(self.labelled.classes, None, self.expected.shape[1]) > 0

    @cached_property
    def likely(self) -> Mask:
        """The classes of which an item was answered, or one is expected among the others."""
        unlabelled = self.expected.sum(axis=0) - self.expected[self.labelled.rows].sum(axis=0)
        return self.seen | (unlabelled >= 1)

    def questions(self) -> Sequence["Imputation"]:
        """For each of `Pool.questions`."""
        return [self]

    def halfway_to(self, adapted: Floats) -> "Imputation":
        """`adapted` (items, classes) are probabilities from fits that never saw the item's patient.
        Alone they would flatter their model, as the vote would understate it on rare classes."""
        expected = self.expected.copy()
        inside = expected[:, : adapted.shape[1]]  # a further column is for other findings
        inside[:] = (inside + adapted * inside.sum(axis=1, keepdims=True)) / 2
        return Imputation(self.labelled, expected)

    def filled(self, projection: Floats) -> SoftLabels:
        """The answers, and for the other items what is expected."""
        return self._labels(self.residuals, projection)

    def corrected(self, projection: Floats) -> SoftLabels:
        """Each answer also corrects the items that it stands for, so sums have no bias."""
        return self._labels(
            self.residuals / self.labelled.chances[self.labelled.rows, None], projection
        )

    def _labels(self, corrections: Floats, projection: Floats) -> SoftLabels:
        rows, columns = self.labelled.rows, projection[self.labelled.classes]
        values = self.expected @ projection
        values[rows] += corrections @ projection
        inside = columns.any(axis=1)
        return SoftLabels(values.round(12), (rows[inside], columns[inside].argmax(axis=1)))


@dataclass(frozen=True)
class FindingsImputation:
    """An `Imputation` of a yes or a no for each finding. Masks have shape (findings,)."""

    labelled: Labelled
    parts: Sequence[Imputation]

    def questions(self) -> Sequence[Imputation]:
        return self.parts

    @cached_property
    def seen(self) -> Mask:
        """Some answers have it, and some lack it."""
        return np.array([part.seen.all() for part in self.parts])

    @cached_property
    def likely(self) -> Mask:
        return np.array([part.likely.all() for part in self.parts])

    def halfway_to(self, adapted: Floats) -> "FindingsImputation":
        sides = both_sides(adapted.T.clip(0, 1))
        return replace(self, parts=[*map(Imputation.halfway_to, self.parts, sides)])


def impute(vote: Vote, labelled: Labelled) -> Imputation | FindingsImputation:
    return impute_from(vote.mean, labelled)


def impute_from(mean: Floats, labelled: Labelled) -> Imputation | FindingsImputation:
    """From the models' `mean` probabilities (items, classes or findings)."""
    if labelled.classes.ndim == 1:
        return _impute(mean, labelled)
    sides = both_sides(mean.T.clip(0, 1))
    parts = [_impute(its, labelled.of_finding(finding)) for finding, its in enumerate(sides)]
    return FindingsImputation(labelled, parts)


def _impute(mean: Floats, labelled: Labelled) -> Imputation:
    logs = log_vote(mean)
    if (labelled.classes == logs.shape[1]).any():
        # No model knows such findings, so every item starts with the same small chance.
        logs = np.column_stack([logs, np.full(len(logs), np.log(0.05))])
    known = logs[labelled.rows]
    expected = Calibration.fit(known, labelled.classes).probabilities(logs)
    expected[labelled.rows] = out_of_fold(known, labelled.classes)
    return Imputation(labelled, expected)


@dataclass(frozen=True)
class SampleEstimates:
    """Arrays have shape (models,)."""

    metric: str
    value: Floats
    if_absent: Floats  # the scores if the classes that no answer has don't occur at all
    errors: Errors
    class_groups: float  # effective, of the class with the fewest that the metric rests on
    items: int
    groups: int
    thin: Mask  # (classes,): those of a macro score that lie in too few groups
    # Of several findings: the estimates of those that are in the mean, by their place.
    by_finding: Mapping[int, "SampleEstimates"] = field(default_factory=dict)

    @property
    def missing_answers(self) -> int:
        return max(min(MIN_ANSWERS, self.items) - self.errors.answers, 0)

    @property
    def unreliable(self) -> Mask:
        return np.full(len(self.value), self.missing_answers > 0 or self.class_groups < MIN_GROUPS)

    def interval(self, tail: float = TAIL, *, groups: bool = True) -> tuple[Floats, Floats]:
        """For other patients like theirs, or without `groups` for these very items."""
        half = self.errors.of_scores().half_width(tail, groups)
        low, high = np.fmin(self.value, self.if_absent), np.fmax(self.value, self.if_absent)
        minimum = ALL_FORMULAS[self.metric].minimum
        return (low - half).clip(minimum, 1), (high + half).clip(minimum, 1)

    def leads_over(self, model: int, is_picked: bool, constant: Mask) -> Leads:
        """Further data are labels. If these answers picked the model, its bounds must hold
        against all the others at once. A `constant` model's bounds are unreliable."""
        errors, answers, items = self.errors.of_leads_over(model), self.errors.answers, self.items
        leads, if_absent = self.value - self.value[model], self.if_absent - self.if_absent[model]
        fail_tail = (1 - LEVEL) / max(np.isfinite(leads).sum() - 1, 1)
        hold_tail = fail_tail if is_picked else 1 - LEVEL

        def forecast() -> tuple[Floats, Floats, Floats]:
            totals = np.unique(np.geomspace(answers, items, 200).round())[1:, None]
            shrink = (1 / totals - 1 / items) / max(1 / answers - 1 / items, 1e-300)
            slack = SLACK * np.sqrt(errors.from_labels * shrink)
            low = leads - errors.half_width(fail_tail, shrink=shrink) - slack
            high = leads + errors.half_width(hold_tail, shrink=shrink) + slack
            return totals[:, 0] - answers, low, high

        high = np.fmax(leads, if_absent) + errors.half_width(hold_tail)
        unreliable = constant | constant[model]
        ahead = (np.fmin(leads, if_absent) > errors.half_width(fail_tail)) & ~unreliable
        return Leads(leads, high, ahead, unreliable, forecast, bool(self.unreliable.any()))


def estimate(
    pool: Pool,
    imputation: Imputation | FindingsImputation,
    metric: str,
    without: Mask | None = None,
) -> SampleEstimates:
    """`without` (classes,) leaves out the items of these classes, or these findings."""
    if isinstance(imputation, FindingsImputation):
        return _estimate_findings(pool, imputation, metric, without)
    return _estimate(pool, imputation, metric, without)[0]


def _estimate_findings(
    pool: Pool, imputation: FindingsImputation, metric: str, without: Mask | None
) -> SampleEstimates:
    """The mean over the findings that the answers show both with and without.

    An item's findings go together, so their terms are summed before they are squared. Only the
    errors that the vote expects are taken to be independent.
    """
    rows, models = imputation.labelled.rows, len(pool.models)
    wanted = imputation.likely if without is None else imputation.likely & ~without
    seen, totals = np.zeros((models, len(rows))), np.zeros((models, pool.groups.max() + 1))
    questions, found = pool.questions(metric), {}
    for finding in np.flatnonzero(wanted & imputation.seen).tolist():
        (one, its_metric), part = questions[finding], imputation.parts[finding]
        own, its_seen, its_totals = _estimate(one, part, its_metric, None)
        if np.isnan(own.value).any():
            continue
        # The vote spreads a rare finding over many patients, but only answers can show it.
        answered = pool.groups[part.labelled.rows]
        showing = (len(np.unique(answered[part.labelled.classes == side])) for side in (0, 1))
        found[finding] = replace(own, class_groups=min(own.class_groups, *showing))
        seen[:, np.searchsorted(rows, part.labelled.rows)] += its_seen
        totals += its_totals
    patients = np.array([found[n].class_groups if n in found else 0 for n in range(len(wanted))])
    count, zeros = max(len(found), 1), np.zeros((models, models))
    parts = [own.errors for own in found.values()]
    errors = Errors(
        labels_seen=_products(seen / count),
        labels_expected=sum((part.labels_expected for part in parts), zeros) / count**2,
        groups_seen=_products(totals / count),
        groups_expected=sum((part.groups_expected for part in parts), zeros) / count**2,
        answers=len(rows),
        groups=effective_groups(np.bincount(pool.groups).astype(float)),
    )
    value = np.mean([own.value for own in found.values()] or [zeros[0] + np.nan], axis=0)
    fewest, thin = min(patients[wanted], default=0.0), wanted & (patients < MIN_GROUPS)
    sizes = pool.size, totals.shape[1]
    return SampleEstimates(metric, value, value, errors, fewest, *sizes, thin, found)


def _estimate(
    pool: Pool, imputation: Imputation, metric: str, without: Mask | None
) -> tuple[SampleEstimates, Floats, Floats]:
    """With the terms of `labels_seen` (models, answers) and of `groups_seen` (models, groups)."""
    formula, labelled = ALL_FORMULAS[metric], imputation.labelled
    sides = np.zeros((imputation.expected.shape[1], projection(pool, metric).shape[1]))
    sides[: len(pool.classes)] = projection(pool, metric)  # other findings are on no side
    if without is not None:
        sides[:, without] = 0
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
    thin = np.zeros(len(filled.counted), bool)
    thin[filled.counted] = formula.macro & (np.array(class_groups) < MIN_GROUPS)
    sizes = pool.size, len(by_group)
    found = SampleEstimates(metric, estimated, if_absent, errors, fewest, *sizes, thin)
    return found, np.array(seen), totals


def _products(factors: Floats) -> Floats:
    flat = factors.reshape(len(factors), -1)
    return (flat @ flat.T).astype(np.float64)


def _probes(chances: Floats, classes: int) -> tuple[Ints, Floats]:
    """Items that stand for all, and for how many each does. Likely errors are overrepresented."""
    probabilities = inclusion_probabilities(chances, max(PROBE_ENTRIES // classes, 1000))
    probes = systematic_sample(probabilities, np.argsort(chances, kind="stable"), 0.5)
    return probes, 1 / probabilities[probes]
