"""What a few answers show of the models, where an item may have several findings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import no_bounds
from rankshift.analysis.adapting.cross_fitting import UNSCORED
from rankshift.analysis.facts import Caveat, Reason
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.tasks.protocol import Task
from rankshift.stats.tallies import Floats
from rankshift.tools.choose import caveats
from rankshift.tools.choose.pool import FindingsPool
from rankshift.tools.choose.results import COLUMNS
from rankshift.tools.choose.sample_estimates import (
    MIN_GROUPS,
    FindingsImputation,
    SampleEstimates,
    estimate,
)
from rankshift.tools.choose.sample_scores import SampleScores
from rankshift.tools.choose.scoring import (
    FINDINGS_METRICS,
    has_metric,
    is_for_each_finding,
    name_for_one,
)


class FindingScores(SampleScores):
    pool: FindingsPool
    imputation: FindingsImputation

    @property
    def chance(self) -> float:
        if self.metric != "macro_f1":
            return 0.5
        shares = self._prevalences[list(self.leading.by_finding)]
        return float(np.mean(2 * shares / (1 + shares))) if len(shares) else np.nan  # always yes

    def details(self) -> dict[str, pd.DataFrame]:
        found = {name: scores.estimates for name, scores in self.by_metric.items()}
        found["macro_recall"] = estimate(self.pool, self.imputation, "macro_recall")
        table = finding_table(self.pool.models, self.pool.classes, self.imputation, found.values())
        names = {"finding": "label", "positives": "answers", "value": "sensitivity"}
        classes = table[table["metric"] == "sensitivity"].rename(columns=names)
        return {"findings": table, "classes": classes}

    def bounds(self, metric: str, tail: float) -> pd.DataFrame:
        pool = self.pool
        if is_for_each_finding(pool, metric) and all(
            has_metric(pool, m, metric) for m in pool.models
        ):
            found = estimate(pool, self.imputation, metric)
            return weakest_bounds(pool.models, pool.classes, found, tail)
        return super().bounds(metric, tail)

    @property
    def _prevalences(self) -> Floats:
        totals = [part.corrected(np.eye(2)).values[:, 1].sum() for part in self.imputation.parts]
        return np.clip(totals, 1, self.pool.size) / self.pool.size

    @property
    def _usual_metrics(self) -> Sequence[str]:
        return FINDINGS_METRICS

    @property
    def _task(self) -> Task:
        return TASKS["findings"]

    @property
    def _parts(self) -> int:
        return int(self.imputation.likely.sum())

    def _can_narrow(self, metric: str, left: int) -> bool:
        return left >= 1

    def _lacks(self, answers: Sequence[str]) -> Iterator[Caveat]:
        return lacking_findings(self.pool.classes, self.imputation, self.leading)


def finding_table(
    models: Sequence[str],
    findings: Sequence[str],
    imputation: FindingsImputation,
    by_metric: Iterable[SampleEstimates],
) -> pd.DataFrame:
    """The table `findings`."""
    positives, rows = (imputation.labelled.classes == 1).sum(axis=0), []
    for estimates in by_metric:
        metric = name_for_one(estimates.metric)
        for index, own in estimates.by_finding.items():
            figures = zip(models, own.value, *own.interval(), own.unreliable, strict=True)
            rows += [
                (model, findings[index], metric, value, low, high, positives[index], is_thin)
                for model, value, low, high, is_thin in figures
            ]
    return pd.DataFrame(rows, columns=COLUMNS["findings"])


def weakest_bounds(
    models: Sequence[str], findings: Sequence[str], found: SampleEstimates, tail: float
) -> pd.DataFrame:
    """As `analysis.acceptance.Bounds`, for a requirement that each finding must meet.

    One that misses it is enough, so they share the `tail`. While one is thin, none is met.
    """
    reason = Reason.TOO_FEW_ANSWERS if found.missing_answers else Reason.THIN_ANSWERS
    table, parts = no_bounds(models, reason), found.by_finding
    if not parts:
        return table
    values = np.array([own.value for own in parts.values()])
    table["value"] = values.min(axis=0)
    table["finding"] = np.array(findings, object)[list(parts)][values.argmin(axis=0)]
    if ends := [own.interval(tail / len(parts)) for own in parts.values() if not own.unreliable[0]]:
        low, table["high"] = np.min(ends, axis=0)
        if len(ends) == len(parts) and not found.thin.any():
            table = table.assign(low=low, note=Reason.TOO_FEW_ANSWERS)
    return table


def lacking_findings(
    findings: Sequence[str], imputation: FindingsImputation, estimates: SampleEstimates
) -> Iterator[Caveat]:
    """The findings that a mean leaves out, those that rest on little, and unscored marks."""
    is_scored = np.isin(np.arange(len(findings)), list(estimates.by_finding))
    if not is_scored.all():
        yield caveats.UnseenFindings(list(compress(findings, ~is_scored)))
    if (thin := estimates.thin & is_scored).any():
        yield caveats.ThinFindings(list(compress(findings, thin)), MIN_GROUPS)
    if unscored := int((imputation.labelled.classes[:, is_scored] == UNSCORED).sum()):
        yield caveats.UnscoredMarks(unscored)
