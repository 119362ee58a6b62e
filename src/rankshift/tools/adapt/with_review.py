"""Adapting by a review of a scan alone.

A review shows false alarms and no misses, so all that it can teach is to withdraw weak calls. A
finding's threshold rises to between the weakest confirmed event and the rejected one below it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter, FindingsAdapter
from rankshift.analysis.adapting.cross_fitting import Answers, cross_fit
from rankshift.analysis.decision_rule import FindingsRule, Rule
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD
from rankshift.datasets.finding_spaces import columns_by_finding
from rankshift.errors import InputError, comma_list, option
from rankshift.readers.spelling import name_key
from rankshift.stats.intervals import TIED
from rankshift.stats.pooling import FLOOR
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.stats.yes_no import CLASSES
from rankshift.tools.adapt.checks import MIN_GROUPS
from rankshift.tools.adapt.reading import Site
from rankshift.tools.choose.reviews import Review

MIN_CONFIRMED = 10  # a further event is then weaker than all of them about once in eleven times


@dataclass(frozen=True)
class Withdrawing:
    """Arrays have a row per reviewed event."""

    site: Site
    review: Review
    rule: Rule | None = None  # the scan's own thresholds

    @cached_property
    def model(self) -> str:
        """The one that calls most of them, as the model of the scan does."""
        pool = self.site.pool
        return max(pool.models, key=lambda model: self.review.called_by(pool, model).sum())

    @cached_property
    def labels(self) -> Ints:
        """What was flagged, among the classes that are decided between."""
        return self.site.classes.columns[self.review.flagged]

    @cached_property
    def groups(self) -> Ints:
        pool = self.site.pool
        units = pool.groups[self.review.rows] if pool.has_groups else self.review.videos
        return np.unique(units, return_inverse=True)[1]

    @cached_property
    def adapter(self) -> Adapter:
        return self._fit(self._answers)

    @cached_property
    def before(self) -> Mask:
        return self._margins >= self._least_margins[self.labels] - TIED

    @cached_property
    def after(self) -> Mask:
        """Whether each is still called, by thresholds that never saw its video."""
        if self.adapter.method == "plain":
            return self.before

        def called(adapter: Adapter, events: Ints) -> Mask:
            tilted = adapter.tilted(adapter.probabilities([self._scores[events]]))
            return self._margins_of(tilted, self.labels[events]) >= 0

        return cross_fit(self._fit, self._answers, self.groups).predict(called)

    @cached_property
    def learnable(self) -> list[int]:
        """The classes with enough confirmed events, in enough videos."""
        kept = self.review.confirmed & self.before
        groups = {label: self.groups[kept & (self.labels == label)] for label in self.labels}
        return sorted(
            int(label)
            for label, its in groups.items()
            if len(its) >= MIN_CONFIRMED and len(set(its)) >= MIN_GROUPS
        )

    @property
    def _answers(self) -> Answers:
        return Answers.random(np.arange(len(self.labels)), self.labels)

    @cached_property
    def _scores(self) -> Floats:
        few, events = self.review.frames(self.site.pool)
        return self.site.classes.summed(few.probabilities(self.model))[events].clip(0, 1)

    @cached_property
    def _margins(self) -> Floats:
        return self._margins_of(self._scores, self.labels)

    @cached_property
    def _least_margins(self) -> Floats:
        """By class: from which the scan called it."""
        rule, pool, classes = self.rule, self.site.pool, self.site.classes
        thresholds = np.full(len(classes.names), DEFAULT_THRESHOLD)
        if isinstance(rule, FindingsRule):
            columns = columns_by_finding(rule.findings, pool.space, pool.dataset)
            own = np.array(rule.thresholds)
            thresholds = np.array([own[columns[name_key(name)]].min() for name in classes.names])
        elif rule is not None:
            named = {pool.view.class_of(name, pool.dataset) for name in rule.score.positive}
            if named != {*classes.positive}:
                raise InputError(
                    f"the scan flagged {comma_list(rule.score.positive)} by one threshold\n  Ask "
                    f"the same with {option('--positive')}, and any {option('--labels')} that its "
                    "study has."
                )
            thresholds[1] = rule.threshold
        return np.log((thresholds + FLOOR) / (1 - thresholds + FLOOR))

    def _margins_of(self, scores: Floats, labels: Ints) -> Floats:
        """The logarithm of the factor by which each call leads what would be called otherwise."""
        is_own = labels[:, None] == np.arange(scores.shape[1])
        own = scores[is_own]
        other = 1 - own if self.site.pool.of_findings else (scores * ~is_own).max(axis=1)
        return np.log((own + FLOOR) / (other + FLOOR))

    def _fit(self, answers: Answers) -> Adapter:
        names, models = self.site.classes.names, (self.model,)
        factors = np.exp(-self._least_margins)
        for label in self.learnable:
            events = answers.rows[(answers.labels == label) & self.before[answers.rows]]
            margins, confirmed = self._margins[events], self.review.confirmed[events]
            if confirmed.any() and (margins < (weakest := margins[confirmed].min())).any():
                factors[label] = np.exp(-(weakest + margins[margins < weakest].max()) / 2)

        def with_factors(classes: tuple[str, ...], its: tuple[float, ...]) -> Adapter:
            if set(its) == {1}:
                return Adapter(models, classes)
            return Adapter(models, classes, "one", (1.0,), (0.0,) * len(its), its)

        if not self.site.pool.of_findings:
            return with_factors(names, tuple(factors.tolist()))
        parts = [with_factors(CLASSES, (1.0, factor)) for factor in factors.tolist()]
        return FindingsAdapter.of(names, parts, "")
