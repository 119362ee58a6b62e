"""Adapting by answers: the adapter, and its gain on patients that it never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.analysis.adapting.cross_fitting import FOLDS, CrossFit, cross_fit
from rankshift.analysis.adapting.findings_pooler import FindingsPooler
from rankshift.analysis.adapting.pooler import Choice, Pooler
from rankshift.analysis.decision_rule import Rule
from rankshift.analysis.facts import Caveat
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD
from rankshift.stats.goals import Goal, quantiles
from rankshift.stats.intervals import TAIL, TIED
from rankshift.stats.pooling import FLOOR
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.stats.thresholds import lowest_positive
from rankshift.tools.adapt.checks import unseen_classes
from rankshift.tools.adapt.forecast import forecast_gains
from rankshift.tools.adapt.options import AdaptOptions
from rankshift.tools.adapt.reading import Site
from rankshift.tools.adapt.scoring import Calls, Scorer, share_of_answers
from rankshift.tools.adapt.threshold import Promise
from rankshift.tools.choose.scoring import CHOICE_FORMULAS

USUAL_METRICS = ("macro_f1", "mcc", "balanced_accuracy")
YES_NO_METRICS = ("sensitivity", "specificity", "auroc")
LIMITS = (1, 2, 3, 4, 5, 8)  # on the number of models, whose scores are shown
MORE_LABELS = (2, 4)  # times as many


@dataclass(frozen=True)
class Fitting:
    """Each step is taken when it is first needed."""

    site: Site
    options: AdaptOptions

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.site, self._pooled_probabilities)

    @cached_property
    def goal(self) -> Goal:
        """For a threshold, only the order of the items counts."""
        metric = "auroc" if self.options.sensitivity else self.options.metric
        return Goal(metric, tuple(self.site.pool.grades))

    @cached_property
    def metrics(self) -> list[str]:
        """Those to report, the leading one first."""
        pool, options = self.site.pool, self.options
        sides = list(YES_NO_METRICS if self.site.classes.positive else ())
        if any(cell.labels_only for cell in pool.view.cells):
            sides = sides[:2]
        usual = options.asked_metrics, USUAL_METRICS
        ordered = (sides, *usual) if options.sensitivity else (*usual, sides)
        return list(dict.fromkeys(metric for some in ordered for metric in some))

    @cached_property
    def pooler(self) -> Pooler | FindingsPooler:
        pool, classes, options = self.site.pool, self.site.classes, self.options

        def read(rows: Ints) -> Floats:
            return np.stack([classes.summed(pool.at(rows).probabilities(m)) for m in pool.models])

        known = pool.models, classes.names, read, pool.groups, self.site.answers.rows
        return (FindingsPooler if pool.of_findings else Pooler).of(
            *known, self.goal, options.max_models, options.seed
        )

    @cached_property
    def choice(self) -> Choice:
        return self.pooler.choose(self.site.answers)

    @cached_property
    def crossed(self) -> CrossFit[Choice]:
        site = self.site
        return cross_fit(
            self.pooler.choose, site.answers, site.pool.groups, FOLDS, self.options.seed
        )

    @cached_property
    def _pooled_probabilities(self) -> Floats:
        return self._held_out([choice.pooled for choice in self.crossed.fits])

    @cached_property
    def before(self) -> Calls:
        """By the best plain model of each fold."""
        adapters = [choice.plain for choice in self.crossed.fits]
        return self._calls(adapters, self._held_out(adapters))

    @cached_property
    def _adapted(self) -> Calls:
        """By what each fold chose."""
        adapters = [choice.adapter for choice in self.crossed.fits]
        is_pooled = all(choice.adapter == choice.pooled for choice in self.crossed.fits)
        held_out = self._pooled_probabilities if is_pooled else self._held_out(adapters)
        return self._calls(adapters, held_out)

    @cached_property
    def adapter(self) -> Adapter:
        """A pool that only seemed better by the metric must seem so in the report too."""
        choice = self.choice
        if choice.adapter.method == "plain" or choice.predicts_better:
            return choice.adapter
        plain, adapted = self.scorer.estimates(self.goal.metric, [self.before, self._adapted]).value
        return choice.adapter if adapted > plain + TIED else choice.plain

    @cached_property
    def probabilities(self) -> Floats:
        """The adapter's, for every item."""
        return self.adapter.probabilities(self.site.classes.members(self.site.pool, self.adapter))

    @cached_property
    def promises(self) -> dict[int, Promise]:
        """By the column of the probabilities that each is about."""
        wanted = self.options.sensitivity
        return {1: Promise(self.site, wanted, self.options.confidence)} if wanted else {}

    @cached_property
    def thresholds(self) -> dict[int, float]:
        """Each must do for the final adapter's scores, and for those out of patient."""
        if not self.promises:
            return {}
        sample = self.adapter.probabilities(self.pooler.members(self.adapter))
        own, found = quantiles(self.probabilities, sample, self.pooler.sizes), {}
        for column, promise in self.promises.items():
            level = min(promise.level(levels[:, column]) for levels in (own, self.after.order))
            is_below = own[self.pooler.rows, column] <= level + TIED
            found[column] = float(sample[is_below, column].max(initial=0))
        return found

    @cached_property
    def rule(self) -> Rule | None:
        set_on = f"{len(self.site.answers.rows)} answers"
        return self.site.classes.rule(self.thresholds[1], set_on) if self.promises else None

    @cached_property
    def threshold_before(self) -> float:
        return DEFAULT_THRESHOLD if self.options.threshold is None else self.options.threshold

    @cached_property
    def after(self) -> Calls:
        calls = self.before if self.adapter.method == "plain" else self._adapted
        if not self.promises:
            return calls
        folds = self.crossed.folds
        called = [
            promise.held_out(calls.order[:, n], folds) for n, promise in self.promises.items()
        ]
        return calls._replace(decisions=np.column_stack(called).reshape(calls.decisions.shape))

    def threshold_table(self) -> pd.DataFrame:
        rows, options = [], self.options
        before = self.before.decisions.reshape(self.site.pool.size, -1).mean(axis=0)
        for (column, promise), flagged_before in zip(self.promises.items(), before, strict=True):
            threshold = self.thresholds[column]
            flagged = np.mean(self.probabilities[:, column] >= lowest_positive(threshold))
            promised = options.sensitivity, options.confidence, len(promise.positives)
            earlier = self.threshold_before, flagged_before
            rows.append((threshold, *promised, flagged, *earlier, promise.finding))
        return pd.DataFrame(rows)

    def gain(self) -> pd.DataFrame:
        return pd.DataFrame([self.scorer.gain(m, self.before, self.after) for m in self.metrics])

    def classes(self) -> pd.DataFrame:
        rows = []
        for when, calls in (("before", self.before), ("after", self.after)):
            for index, label in enumerate(self.site.classes.names):
                site, true, is_called = self._against_the_rest(index, calls)
                called = is_called[site.answers.rows]
                figures = {
                    "sensitivity": share_of_answers(site, true, called),
                    "precision": share_of_answers(site, called, true),
                    "called": (is_called.mean(), np.nan, np.nan),
                }
                if self.site.pool.of_findings:
                    figures["specificity"] = share_of_answers(site, ~true, ~called)
                rows += [(label, true.sum(), name, when, *found) for name, found in figures.items()]
        return pd.DataFrame(rows)

    def _against_the_rest(self, label: int, calls: Calls) -> tuple[Site, Mask, Mask]:
        """The site that is asked about a class, its answers that have it, and the items called."""
        return self.site, self.site.answers.labels == label, calls.decisions == label

    def findings(self) -> pd.DataFrame:
        return pd.DataFrame()

    def lacks(self) -> Iterator[Caveat]:
        """What the answers don't show."""
        return unseen_classes(self.site, self.scorer.imputation.likely)

    def models(self) -> pd.DataFrame:
        """The pool that each fold chose, under each limit on the number of models."""
        used, answers, metric = len(self.adapter.models), self.site.answers, self.goal.metric
        fold_of, rows = self.crossed.folds[answers.rows], []
        for limit in [*(limit for limit in LIMITS if limit < used), used] if used > 1 else ():
            final, calls, held_out = self.adapter, self._adapted, self._pooled_probabilities
            if limit < used:
                final = self.pooler.limited(self.choice, answers, limit)
                adapters = [
                    self.pooler.limited(choice, answers.at(fold_of != fold), limit)
                    for fold, choice in enumerate(self.crossed.fits)
                ]
                calls = self._calls(adapters, held_out := self._held_out(adapters))
            found = self.scorer.estimates(metric, [calls])
            figures = (column[0] for column in (found.value, *found.interval()))
            loss = np.average(self._losses(held_out[answers.rows]), weights=answers.weights)
            rows.append((limit, metric, *figures, loss, "; ".join(final.models)))
        return pd.DataFrame(rows)

    def more_labels(self) -> pd.DataFrame:
        have, items = len(self.site.answers.rows), self.site.pool.size
        counts = np.unique([min(have * times, items) for times in (1, *MORE_LABELS)])
        if len(self.site.labelled.rows) == items:
            return pd.DataFrame()
        errors = self.scorer.estimates(self.goal.metric, [self.after]).errors.of_scores()
        margins = errors.half_width(TAIL, shrink=(1 / counts - 1 / items) / (1 / have - 1 / items))
        gains = self._forecast(counts.tolist())
        return pd.DataFrame({0: counts, 1: self.goal.metric, 2: gains, 3: margins})

    def at_home(self, home: Site, after: Calls) -> pd.DataFrame:
        """`after` are the final adapter's calls there, in the order of its probabilities."""
        plain = self.choice.plain.probabilities(home.classes.members(home.pool, self.choice.plain))
        before, scorer = Calls(self._decide(self.choice.plain, plain), plain), Scorer(home, plain)
        return pd.DataFrame([scorer.gain(metric, before, after) for metric in self.metrics])

    def _losses(self, expected: Floats) -> Floats:
        """Each answer's log loss, from its probabilities."""
        return -np.log(expected[np.arange(len(expected)), self.site.answers.labels].clip(FLOOR))

    def _forecast(self, counts: Sequence[int]) -> Floats:
        assert isinstance(self.pooler, Pooler)
        return forecast_gains(self.pooler, self.choice.pooled, counts)

    def _held_out(self, adapters: Sequence[Adapter]) -> Floats:
        """Each item's probabilities, by the adapter of its fold."""

        def predict(adapter: Adapter, rows: Ints) -> Floats:
            members = self.site.classes.members(self.site.pool.at(rows), adapter)
            return adapter.probabilities(members)

        return CrossFit(self.crossed.folds, list(adapters)).predict(predict)

    def _calls(self, adapters: Sequence[Adapter], held_out: Floats) -> Calls:
        """Items are ordered by their place among the site's, so that any two fits' scores mix."""

        def order(adapter: Adapter, rows: Ints) -> Floats:
            sample = adapter.probabilities(self.pooler.members(adapter))
            return quantiles(held_out[rows], sample, self.pooler.sizes)

        crossed = CrossFit(self.crossed.folds, list(adapters))
        decisions = crossed.predict(lambda adapter, rows: self._decide(adapter, held_out[rows]))
        is_needed = any(CHOICE_FORMULAS[metric].of_scores for metric in self.metrics)
        return Calls(decisions, crossed.predict(order) if is_needed else held_out)

    def _decide(self, adapter: Adapter, probabilities: Floats) -> Ints:
        if not self.promises:
            return adapter.tilted(probabilities).argmax(axis=1)
        return (probabilities[:, 1] >= lowest_positive(self.threshold_before)).astype(np.intp)
