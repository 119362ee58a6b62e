"""A population asked a yes-or-no question, with thresholds that are fixed beforehand."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from populations import Population
from sklearn import metrics

from rankshift.analysis.evidence import Predictions, Target
from rankshift.analysis.tasks.yes_no.views import YesNoView
from rankshift.analysis.units import ResamplingUnits
from rankshift.analysis.views import PartItems
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.thresholds import for_sensitivity
from rankshift.stats.yes_no import CLASSES, NEGATIVE, POSITIVE


@dataclass(frozen=True)
class YesNoPopulation:
    """The true scores are scikit-learn's."""

    truth: Ints
    items_of: list[Ints]  # by patient
    risks: dict[str, np.ndarray]  # by model
    thresholds: dict[str, float]
    prevalence: float | None
    true: pd.DataFrame  # models by metrics

    @classmethod
    def of(
        cls,
        population: Population,
        negative: Collection[str],
        sensitivity: float | None = None,
        prevalence: float | None = None,
    ) -> Self:
        """The thresholds reach `sensitivity` on the whole population, or else are 0.5."""
        columns = ~np.isin(population.classes, list(negative))
        positive = columns[population.truth]
        risks = {
            name: runs[0].scores[:, columns].sum(axis=1) for name, runs in population.models.items()
        }
        thresholds = {
            name: for_sensitivity(positive, risk, sensitivity) if sensitivity else 0.5
            for name, risk in risks.items()
        }
        share = prevalence or positive.mean()
        weights = np.where(positive, share / positive.mean(), (1 - share) / (1 - positive.mean()))
        true = pd.DataFrame(
            [_scores(positive, risks[m], thresholds[m], weights) for m in risks], list(risks)
        )
        return cls(positive.astype(int), population.items_of, risks, thresholds, prevalence, true)

    def draw(self, patients: int, random: np.random.Generator) -> YesNoView:
        items = [self.items_of[p] for p in random.integers(len(self.items_of), size=patients)]
        rows, units = np.concatenate(items), np.arange(patients).repeat(list(map(len, items)))
        share = self.prevalence
        return YesNoView(
            Target("a", {}),
            None,
            CLASSES,
            {"": PartItems(rows, self.truth[rows], units)},
            {m: [Predictions(m, "a", "", (POSITIVE,), r[:, None])] for m, r in self.risks.items()},
            ResamplingUnits({}, (), patients),
            mix=((NEGATIVE, 1 - share), (POSITIVE, share)) if share else None,
            thresholds={(model, "", ""): value for model, value in self.thresholds.items()},
        )


def _scores(
    positive: np.ndarray, risks: Floats, threshold: float, weights: Floats
) -> dict[str, float]:
    called, weighted = risks >= threshold, {"sample_weight": weights}
    rates = metrics.precision_recall_fscore_support(positive, called, zero_division=0, **weighted)
    (npv, ppv), (specificity, sensitivity) = rates[:2]
    return {
        "auroc": metrics.roc_auc_score(positive, risks, **weighted),
        "average_precision": metrics.average_precision_score(positive, risks, **weighted),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ppv,
        "npv": npv,
    }
