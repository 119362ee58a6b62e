"""What the shared analysis needs of a task.

A task turns the evidence into views, and each view turns a cell's predictions into weighted
tallies. Scores, intervals, ranks, agreement, regret and the verdict follow from those.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from rankshift.analysis.evidence import Evidence
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import ModelScores, Ranking
from rankshift.analysis.scoring import CellRecorder
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import TargetView
from rankshift.config.analysis import Options
from rankshift.stats.intervals import TAIL
from rankshift.stats.metrics import Formula


class Task(Protocol):
    """Subclass it to inherit the defaults. Each `view` is one that this task has made."""

    formulas: Mapping[str, Formula]  # all of its metrics, the default first
    sums_over_classes: bool = False  # so that a swap of two models can be traced to classes
    barred_for: Reason = Reason.FALLS_SHORT  # why `barred` names a model

    @property
    def default_metric(self) -> str:
        return next(iter(self.formulas))

    def views(
        self, tables: TableBuilder, evidence: Evidence, earlier: Sequence[Any], options: Options
    ) -> Sequence[TargetView]:
        """Its views of the targets, given the `earlier` tasks'. None if nothing asks for it.

        It adds the `counts` of those at their own class mix, and any caveats.
        """

    def chance_metric(self, metric: str) -> str | None:
        """The metric that tells a model from a guess, for a ranking by `metric`."""

    def beats_guessing(
        self, metric: str, on_target: Mapping[str, ModelScores], barred: Collection[str]
    ) -> bool:
        """Whether some model surely does, allowing for their number. `on_target` is by metric."""
        by = self.chance_metric(metric) or ""
        if (judged := on_target.get(by)) is None:  # one class can't show it
            return False
        low, _ = judged.estimates.interval(tail=TAIL / len(judged.models))
        low = low[[model not in barred for model in judged.models]]
        chance = self.formulas[by].chance
        assert chance is not None
        return bool((low > chance).any()) or judged.estimates.groups < 2

    def leading_metric(self, requested: str, scored: Mapping[str, int]) -> str:
        """The requested metric, unless it hides models. `scored` counts each metric's scores."""
        default = self.default_metric
        return requested if scored[requested] == scored[default] else default

    def cannot_choose(self, metric: str, options: Options) -> Reason | None:
        """Why no model should be chosen by the metric, whatever the data. The default stands in."""
        return None

    def barred(self, in_space: Sequence[Ranking], metric: str) -> Mapping[str, set[str]]:
        """By target, the models that can't be chosen for their score by `metric`."""
        return {}

    def for_each_class(self, view: Any, metric: str) -> Mapping[str, Ranking]:
        """For a requirement on a metric that only its classes have: each one's ranking."""
        return {}

    def upper_limit(
        self, view: Any, metric: str, tail: float
    ) -> Mapping[str, tuple[float, float, float]]:
        """For one of UPPER_LIMITS, by model: the value, and ends that each miss by `tail`."""
        return {}

    def recorder(self, view: Any, model: str) -> CellRecorder | None:
        """What sees each of the model's cells while it is scored."""
        return None

    def add_details(
        self, tables: TableBuilder, view: Any, rankings: Mapping[str, Ranking], options: Options
    ) -> None:
        """Adds the task's own tables for a view at its own class mix. `rankings` is by metric."""

    def conclude(self, tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
        """Adds what takes all of its rankings, on every target."""
        return
