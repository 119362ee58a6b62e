"""Whether a model holds on one target, by scores or by estimates from a few labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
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
    behind: float = np.nan  # the best score minus the model's
    behind_high: float = np.nan  # its one-sided 95% bound
    rival: str = ""  # the model that the status turns on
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
    barred: Collection[str]  # they neither hold nor count as rivals
    constant: Mask  # (models,): those that always predict one class

    def judge(self, model: str, leads: Leads, margin: float) -> Verdict:
        """`leads` are those over `model`, which holds if no rival's can be above `margin`."""
        if model in self.barred:
            return Verdict(note=Reason.FALLS_SHORT)
        models, estimates = self.scores[self.metric].models, self.scores[self.metric].estimates
        rivals = np.array([name not in self.barred for name in models]) & ~np.isnan(leads.value)
        behind = float(leads.value[rivals].max())
        for other in np.flatnonzero(leads.value == 0).tolist():
            rivals[other] &= not self._is_copy(model, models[other])
        # A model that always predicts one class only guesses, whatever its interval.
        excused = self.constant & ~(estimates.unreliable | self.constant)[models.index(model)]
        if not (rivals & ~excused).any():
            note = Reason.CONSTANT_RIVALS if rivals.any() else Reason.NO_RIVAL
            return Verdict(behind=behind, note=note)

        def highest(values: Floats | Mask, among: Mask = rivals) -> str:
            return models[int(np.where(among, values, -np.inf).argmax())]

        high, unreliable = leads.high[rivals].max(), leads.unreliable & rivals & ~excused
        closest = highest(leads.value if np.isnan(high) else leads.high)
        found = Verdict("unknown", behind, high.clip(0), closest, bool(unreliable.any()))
        if leads.too_few:
            return replace(found, unreliable=True)
        if high <= margin and not unreliable.any():
            found = replace(found, status="holds")
        elif (ahead := leads.ahead & rivals).any():
            found = replace(found, status="fails", rival=highest(leads.value, ahead))
        elif unreliable.any():
            return replace(found, rival=highest(unreliable))

        if not self._beats_guessing(without=self.barred):
            return replace(found, status="unknown", note=Reason.GUESSING)
        # A threshold can keep its promise, and stay near the best, by calling nearly all positive.
        if found.status == "holds" and not self._beats_guessing(without=set(models) - {model}):
            return replace(found, status="unknown", note=Reason.ITSELF_GUESSING)
        if found.status != "unknown":
            return found
        more, lows, highs = leads.forecast()
        settled = (highs[:, rivals] <= margin).all(axis=1) | (lows[:, rivals] > 0).any(axis=1)
        return replace(found, more=next(iter(more[settled]), np.nan))

    def _beats_guessing(self, without: Collection[str]) -> bool:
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
