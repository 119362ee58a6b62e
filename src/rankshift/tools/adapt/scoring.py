"""The scores of decisions at a site, estimated from its answers as `choose` estimates them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankshift.analysis.evidence import Predictions
from rankshift.analysis.tasks.yes_no.question import Question
from rankshift.analysis.views import PartItems
from rankshift.stats.intervals import TAIL, proportion_interval
from rankshift.stats.sampling import effective_groups
from rankshift.stats.tallies import Floats, Ints, Mask
from rankshift.tools.adapt.reading import Site
from rankshift.tools.choose.pool import FindingsPool, Pool
from rankshift.tools.choose.sample_estimates import (
    FindingsImputation,
    Imputation,
    SampleEstimates,
    estimate,
    impute_from,
)
from rankshift.tools.choose.scoring import CHOICE_FORMULAS
from rankshift.tools.choose.vote import take_vote


class Calls(NamedTuple):
    """What one way of deciding makes of a site's items."""

    decisions: Ints  # (items,), or 1 and 0 in a column per finding
    order: Floats  # (items, classes): what AUROC ranks them by


@dataclass(frozen=True)
class Scorer:
    site: Site
    adapted: Floats  # (items, classes): probabilities from fits that never saw the item's patient

    @cached_property
    def vote(self) -> Floats:
        """The models' mean probabilities (items, classes), which no answer has shaped."""
        return self.site.classes.summed(take_vote(self.site.pool).mean)

    @cached_property
    def imputation(self) -> Imputation | FindingsImputation:
        return impute_from(self.vote, self.site.decided).halfway_to(self.adapted)

    def estimates(self, metric: str, rivals: Sequence[Calls]) -> SampleEstimates:
        return self._widened(estimate(self._pool(metric, rivals), self.imputation, metric))

    def _widened(self, found: SampleEstimates) -> SampleEstimates:
        """The intervals rest on the answers' patients, however many the site has."""
        answers = self.site.answers
        groups = effective_groups(np.bincount(self.site.pool.groups[answers.rows]).astype(float))
        # They are also for the unlabelled items alone, which a lucky sample leaves the harder.
        errors = found.errors
        widening = 1 / max(1 - len(answers.rows) / self.site.pool.size, 0.5) ** 2
        errors = replace(
            errors,
            labels_seen=errors.labels_seen * widening,
            labels_expected=errors.labels_expected * widening,
            groups_seen=errors.groups_seen + errors.labels_seen * (widening - 1),
            groups=min(errors.groups, groups),
        )
        parts = {finding: self._widened(own) for finding, own in found.by_finding.items()}
        fewest = min(found.class_groups, groups)
        return replace(found, errors=errors, class_groups=fewest, by_finding=parts)

    def gain(self, metric: str, before: Calls, after: Calls) -> dict[str, Any]:
        """A row of gain.csv."""
        return gain_row(self.estimates(metric, [before, after]))

    def _pool(self, metric: str, rivals: Sequence[Calls]) -> Pool:
        """The `rivals` as models, with classes whose names sort in the adapter's order."""
        pool, count = self.site.pool, len(self.site.classes.names)
        names = tuple(f"c{number:06}" for number in range(count))
        of_scores, cells = CHOICE_FORMULAS[metric].of_scores, {}
        for model, calls in zip(map(str, range(len(rivals))), rivals, strict=True):
            called = calls.decisions if pool.of_findings else np.eye(count)[calls.decisions]
            scores = calls.order if of_scores else called
            cells[model] = [Predictions(model, pool.name, "", names, np.asarray(scores, float))]
        part = PartItems(np.arange(pool.size), np.zeros(pool.size, np.intp), pool.groups)
        grades = dict(zip(names, map(int, pool.grades), strict=False)) or None
        view = replace(pool.view, space=None, classes=names, parts={"": part}, predictions=cells)
        view = replace(view, grades=grades)
        if pool.of_findings:
            return FindingsPool(view, None, {})
        thresholds = {cell.key: 0.5 for (cell,) in cells.values()}
        return Pool(view, Question([view], names, names[1:]), thresholds)


def gain_row(found: SampleEstimates) -> dict[str, Any]:
    """From the estimates before and after."""
    low, high = found.interval()
    gains = np.diff(found.value)[0], np.diff(found.if_absent)[0]
    margin = found.errors.of_leads_over(0).half_width(TAIL)[1]
    return {
        "metric": found.metric,
        "before": found.value[0],
        "after": found.value[1],
        "low": low[1],
        "high": high[1],
        "gain": gains[0],
        "gain_low": np.nanmin([*gains, np.inf]) - margin,
        "gain_high": np.nanmax([*gains, -np.inf]) + margin,
        "before_low": low[0],
        "before_high": high[0],
        "unreliable": bool(found.unreliable[1]),
    }


def share_of_answers(site: Site, among: Mask, hits: Mask) -> tuple[float, float, float]:
    """The weighted share of `hits` `among` the answers, and its 95% interval over their groups."""
    if not among.any():
        return np.nan, np.nan, np.nan
    weights = site.answers.weights[among] / site.answers.weights[among].sum()
    groups = np.unique(site.pool.groups[site.answers.rows[among]], return_inverse=True)[1]
    share, size = min(float(weights @ hits[among]), 1.0), groups.max() + 1
    variance = (np.bincount(groups, weights * (hits[among] - share)) ** 2).sum()
    variance *= size / max(size - 1, 1)
    low, high = proportion_interval(
        share, variance, effective_groups(weights), size, max(size - 1, 1)
    )
    return share, float(low), float(high)
