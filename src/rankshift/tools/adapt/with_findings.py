"""Adapting by answers, where an item may have several findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rankshift.analysis.adapting.adapter import Adapter, FindingsAdapter
from rankshift.analysis.adapting.cross_fitting import UNSCORED
from rankshift.analysis.adapting.findings_pooler import FindingsPooler
from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.facts import Caveat
from rankshift.errors import Faults
from rankshift.stats.goals import Goal
from rankshift.stats.pooling import FLOOR
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.stats.thresholds import lowest_positive
from rankshift.tools.adapt import caveats
from rankshift.tools.adapt.forecast import forecast_gains
from rankshift.tools.adapt.reading import Site
from rankshift.tools.adapt.scoring import Calls, gain_row
from rankshift.tools.adapt.threshold import Promise
from rankshift.tools.adapt.with_labels import Fitting
from rankshift.tools.choose.finding_scores import lacking_findings
from rankshift.tools.choose.sample_estimates import FindingsImputation
from rankshift.tools.choose.scoring import FINDINGS_METRICS, has_metric, name_for_one


@dataclass(frozen=True)
class FindingsFitting(Fitting):
    """Probabilities and decisions have a column per finding."""

    @cached_property
    def goal(self) -> Goal:
        return Goal("mauroc" if self.options.sensitivity else self.options.metric)

    @cached_property
    def metrics(self) -> list[str]:
        pool, promised = self.site.pool, ["macro_recall"] * bool(self.options.sensitivity)
        usual = [m for m in FINDINGS_METRICS if all(has_metric(pool, n, m) for n in pool.models)]
        return list(dict.fromkeys([*promised, self.options.metric, *usual]))

    @cached_property
    def promises(self) -> dict[int, Promise]:
        if not (wanted := self.options.sensitivity):
            return {}
        named = enumerate(zip(self.site.by_finding, self.site.classes.names, strict=True))
        return {
            n: Promise(site, wanted, self.options.confidence, name) for n, (site, name) in named
        }

    @cached_property
    def rule(self) -> FindingsRule | None:
        """Raises InputError with every finding that has too few positives."""
        if not self.promises:
            return None
        faults = Faults()
        for column, promise in self.promises.items():
            with faults.collect():
                promise.level(self.after.order[:, column])
        faults.raise_any()
        set_on = f"{len(self.site.answers.rows)} answers"
        return FindingsRule(self.site.classes.names, tuple(self.thresholds.values()), set_on)

    def findings(self) -> pd.DataFrame:
        positives, rows = (self.site.answers.labels == 1).sum(axis=0), []
        for metric in self.metrics:
            found = self.scorer.estimates(metric, [self.before, self.after])
            for index, own in found.by_finding.items():
                named = {"finding": self.site.classes.names[index], "positives": positives[index]}
                rows.append(named | gain_row(own) | {"metric": name_for_one(metric)})
        return pd.DataFrame(rows)

    def lacks(self) -> Iterator[Caveat]:
        names, imputation = self.site.classes.names, self.scorer.imputation
        assert isinstance(imputation, FindingsImputation)
        learnable = self._pooler.learnable(self.site.answers)
        if unlearnt := [name for index, name in enumerate(names) if index not in learnable]:
            yield caveats.NotAdapted(unlearnt)
        found = self.scorer.estimates(self.goal.metric, [self.after])
        yield from lacking_findings(names, imputation, found)

    @property
    def _pooler(self) -> FindingsPooler:
        assert isinstance(self.pooler, FindingsPooler)
        return self.pooler

    def _against_the_rest(self, label: int, calls: Calls) -> tuple[Site, Mask, Mask]:
        site = self.site.by_finding[label]
        return site, site.answers.labels == 1, calls.decisions[:, label] == 1

    def _losses(self, expected: Floats) -> Floats:
        marks = self.site.answers.labels
        losses = -np.log(np.where(marks == 1, expected, 1 - expected).clip(FLOOR, 1))
        return np.asarray(losses.mean(axis=1, where=marks != UNSCORED))

    def _forecast(self, counts: Sequence[int]) -> Floats:
        pooled = self.choice.pooled
        assert isinstance(pooled, FindingsAdapter)
        gains = [
            forecast_gains(pooler, part, counts)
            if part.method != "plain"
            else np.zeros(len(counts))
            for pooler, part in zip(self._pooler.poolers, pooled.parts, strict=True)
        ]
        return np.asarray(np.mean(gains, axis=0))

    def _decide(self, adapter: Adapter, probabilities: Floats) -> Ints:
        scores = probabilities if self.promises else adapter.tilted(probabilities)
        return (scores >= lowest_positive(self.threshold_before)).astype(np.intp)
