"""The models' scores on one target by one metric: observed, resampled and with variances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rankshift.analysis.facts import Reason
from rankshift.analysis.views import ClassMix, TargetView
from rankshift.stats.estimates import Estimates, Intervals
from rankshift.stats.metrics import Formula
from rankshift.stats.ranks import gap_to_best, ranks, winner_shares
from rankshift.stats.tallies import Floats, Mask


@dataclass(frozen=True)
class ResampledScores:
    """Models' scores (1 + draws, models) by one metric: row 0 as observed, then the draws."""

    models: tuple[str, ...]
    scores: Floats
    groups: int
    unreliable: bool  # the draws miss the variation of half of the models or more

    @cached_property
    def ranks(self) -> Floats:
        return ranks(self.scores).astype(np.float32)

    @cached_property
    def winner_shares(self) -> Floats:
        return winner_shares(self.scores)

    @cached_property
    def gap_to_best(self) -> Floats:
        return gap_to_best(self.scores)

    def among(self, models: Sequence[str]) -> "ResampledScores":
        if tuple(models) == self.models:
            return self
        columns = [self.models.index(model) for model in models]
        return replace(self, models=tuple(models), scores=self.scores[:, columns])


def shared_models(first: ResampledScores, *others: ResampledScores) -> list[str]:
    return [model for model in first.models if all(model in other.models for other in others)]


class ModelScores(Protocol):
    """The models' scores on one target by one metric, from all labels or from a few."""

    @property
    def models(self) -> Sequence[str]: ...
    @property
    def estimates(self) -> Intervals: ...


@dataclass(frozen=True)
class OtherClasses:
    """A target's rankings by metric, on its items `without` those of the thin classes."""

    without: tuple[str, ...]
    rankings: Mapping[str, "Ranking"]


@dataclass(frozen=True)
class Ranking:
    """The models' scores on one target, in one label space, by one metric."""

    view: TargetView
    metric: str
    resampled: ResampledScores
    estimates: Estimates
    notes: tuple[Reason | None, ...]  # per model, why its interval is unreliable
    by_class: Floats  # (models, the view's labels): what each class adds to each score
    at_mix: Mapping[ClassMix, Floats]  # the scores (models,) at other class mixes
    others: OtherClasses | None = None  # where thin classes make the intervals unreliable

    @property
    def beats(self) -> Mask:
        """Whether the row's model is surely better than the column's, for all pairs and targets at
        once. Ranges of ranks, reversals and verdicts all follow from this."""
        return self.estimates.beats(self.view.sites)

    @property
    def target(self) -> str:
        return self.view.target.name

    @property
    def models(self) -> tuple[str, ...]:
        return self.resampled.models

    @property
    def formula(self) -> Formula:
        return self.view.formulas[self.metric]

    def name_of(self, metric: str) -> str:
        """With two classes, the mean AUROC is the AUROC."""
        has_two = self.view.exclusive and len(self.view.labels) == 2
        return "auroc" if metric == "mauroc" and has_two else metric

    @property
    def score_columns(self) -> dict[str, Any]:
        """The columns model, value, low, high, unreliable, note and optimistic, by model."""
        low, high = self.estimates.interval()
        marks: dict[str, Any] = {"unreliable": self.estimates.unreliable, "note": self.notes}
        marks["optimistic"] = [self.view.is_optimistic(name, self.metric) for name in self.models]
        return {
            "model": self.models,
            "value": self.estimates.value,
            "low": low,
            "high": high,
        } | marks

    def indices(self, models: Sequence[str]) -> list[int]:
        return [self.models.index(model) for model in models]

    @property
    def key(self) -> dict[str, str]:
        return self.view.key | {"metric": self.metric}
