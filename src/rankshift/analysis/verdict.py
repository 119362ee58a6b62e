"""Whether a model holds on one target, by scores or by estimates from a few labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from rankshift.analysis.evidence import Predictions
from rankshift.analysis.facts import Note, Reason
from rankshift.analysis.ranked_scores import ModelScores
from rankshift.analysis.tasks.protocol import Task
from rankshift.stats.estimates import Leads
from rankshift.stats.tallies import Floats, Mask


@dataclass(frozen=True)
class Verdict:
    status: Literal["holds", "fails", "unknown"] = "unknown"
    behind: float = np.nan  # the best score that counts, minus the model's
    behind_high: float = np.nan  # its one-sided 95% bound
    rival: str = ""  # the model that the status turns on
    rival_lead: float = np.nan  # its score minus the model's
    unreliable: bool = False  # `behind_high` rests on an unreliable interval
    more: float = np.nan  # of the data that would settle an unknown status; NaN if none would
    # Why it is unknown. Where that is an unreliable bound or a lack of data, the caller says.
    note: Reason | Note | None = None


@dataclass(frozen=True)
class Contest:
    """The models on one target, by one metric of a task."""

    task: Task
    metric: str
    scores: Mapping[str, ModelScores]  # by metric, for all that there are
    predictions: Mapping[str, Sequence[Predictions]]  # by model
    set_aside: Mapping[str, Reason]  # these neither hold nor count as rivals
    constant: Mask  # (models,): those that always predict one class

    def judge(self, model: str, leads: Leads, margin: float) -> Verdict:
        """`leads` are those over `model`. It holds if no rival's can be above `margin`, and fails
        if one that is beyond noise is above it."""
        if model in self.set_aside:
            return Verdict(note=self.set_aside[model])
        models, estimates = self.scores[self.metric].models, self.scores[self.metric].estimates
        behind = float(leads.value[self._counted & ~np.isnan(leads.value)].max())
        rivals = self._rivals(model, leads)
        # A model that always predicts one class only guesses, whatever its interval.
        excused = self.constant & ~(estimates.unreliable | self.constant)[models.index(model)]
        if not (rivals & ~excused).any():
            note = Reason.CONSTANT_RIVALS if rivals.any() else Reason.NO_RIVAL
            return Verdict(behind=behind, note=note)

        high, unreliable = leads.high[rivals].max(), leads.unreliable & rivals & ~excused

        def against(values: Floats | Mask, among: Mask = rivals) -> Verdict:
            """The rival is the one with the highest of the `values`."""
            rival = int(np.where(among, values, -np.inf).argmax())
            lead, is_unreliable = leads.value[rival], bool(unreliable.any())
            return Verdict("unknown", behind, high.clip(0), models[rival], lead, is_unreliable)

        found = against(leads.value if np.isnan(high) else leads.high)
        if leads.too_few:
            return replace(found, unreliable=True)
        if high <= margin and not unreliable.any():
            found = replace(found, status="holds")
        elif (ahead := leads.ahead & rivals & (leads.value > margin)).any():
            found = replace(against(leads.value, ahead), status="fails")
        elif unreliable.any():
            return against(unreliable)

        if not self._any_beats_guessing:
            return replace(found, status="unknown", note=Reason.GUESSING)
        # A threshold can keep its promise, and stay near the best, by calling nearly all positive.
        if found.status == "holds" and not self._beats_guessing(without=set(models) - {model}):
            return replace(found, status="unknown", note=Reason.ITSELF_GUESSING)
        return found

    def more_data(self, model: str, leads: Leads, margin: float) -> float:
        """How much would settle a verdict that is unknown for lack of data. NaN if none would."""
        rivals, (more, lows, highs) = self._rivals(model, leads), leads.forecast()
        holds = (highs[:, rivals] <= margin).all(axis=1)
        fails = (lows[:, rivals & (leads.value > margin)] > 0).any(axis=1)
        return float(next(iter(more[holds | fails]), np.nan))

    @cached_property
    def _counted(self) -> Mask:
        return np.array([name not in self.set_aside for name in self.scores[self.metric].models])

    def _rivals(self, model: str, leads: Leads) -> Mask:
        rivals = self._counted & ~np.isnan(leads.value)
        for other in np.flatnonzero(leads.value == 0).tolist():
            rivals[other] &= not self._is_copy(model, self.scores[self.metric].models[other])
        return rivals

    @cached_property
    def _any_beats_guessing(self) -> bool:
        return self._beats_guessing(without=set(self.set_aside))

    def _beats_guessing(self, without: set[str]) -> bool:
        return self.task.beats_guessing(self.metric, self.scores, without)

    def _is_copy(self, model: str, other: str) -> bool:
        """Equal probabilities are one model under two names. Equal labels needn't be."""
        cells, others = self.predictions[model], self.predictions[other]
        return model == other or (
            len(cells) == len(others)
            and all(
                not a.labels_only and a.classes == b.classes and np.array_equal(a.scores, b.scores)
                for a, b in zip(cells, others, strict=True)
            )
        )
