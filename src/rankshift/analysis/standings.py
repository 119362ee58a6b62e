"""Every model's verdict on every target. Answers, tables and figures all show these."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.rankings import pair_note
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.verdict import Contest, Verdict


@dataclass(frozen=True)
class Standings:
    """On one target, in one label space and by one metric."""

    ranking: Ranking
    on_target: Mapping[str, Ranking]  # by every metric
    set_aside: Mapping[str, Reason]
    picked_on: int  # how many targets help to choose, if this is one of them; otherwise 0
    margin: float

    def add(self, tables: TableBuilder, chosen: Collection[str]) -> dict[str, dict[str, Any]]:
        """Adds each model's row, and returns them. Those `chosen` get a forecast too."""
        without = TIE.join(others.without) if (others := self.ranking.others) else ""
        rows = {}
        for model in self.ranking.models:
            found = self._verdict(model, model in chosen)
            rows[model] = row = vars(found) | {"without": without, "more_groups": found.more}
            is_aside = model in self.set_aside
            tables.add("standings", **self.ranking.key, model=model, set_aside=is_aside, **row)
        return rows

    @cached_property
    def _scores(self) -> Mapping[str, Ranking]:
        return self.ranking.others.rankings if self.ranking.others else self.on_target

    @cached_property
    def _contest(self) -> Contest:
        view, metric = self.ranking.view, self.ranking.metric
        constant = np.array(self._scores[metric].notes) == Reason.CONSTANT
        task = TASKS[view.task]
        return Contest(task, metric, self._scores, view.predictions, self.set_aside, constant)

    def _verdict(self, model: str, with_forecast: bool) -> Verdict:
        ranking = self._scores[self.ranking.metric]
        index, estimates, view = ranking.models.index(model), ranking.estimates, ranking.view
        leads = estimates.leads_over(index, view.sites, self.picked_on)
        found = self._contest.judge(model, leads, self.margin)
        if found.status != "unknown" or found.note:
            return found
        if found.unreliable:
            return replace(found, note=pair_note(ranking, index, ranking.models.index(found.rival)))
        if not with_forecast:
            return replace(found, note=Reason.TOO_FEW_GROUPS)
        # Sensitivity counts only the groups with a positive item, and new groups aren't all such.
        more = self._contest.more_data(model, leads, self.margin)
        more = np.ceil(more * (len(self.ranking.view.present) / estimates.groups))
        note = Reason.TOO_FEW_SEEDS if np.isnan(more) else Reason.TOO_FEW_GROUPS
        return replace(found, more=more, note=note)


def on_target(ranking: Ranking, in_space: Sequence[Ranking]) -> dict[str, Ranking]:
    """The rankings of the same target, by metric."""
    return {other.metric: other for other in in_space if other.target == ranking.target}
