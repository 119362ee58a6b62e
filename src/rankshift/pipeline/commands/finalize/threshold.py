"""The final model's threshold. It trains on all of its source, so it has no validation items."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import pandas as pd

from rankshift.analysis.decision_rule import DecisionRule
from rankshift.analysis.evidence import CarriedThresholds
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.yes_no.thresholds import CARRIED, GIVEN, VALIDATION
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.planning.question import asks_yes_or_no
from rankshift.pipeline.stages.decisions import basis, decision_rule, read_decisions, score_rule
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy


@dataclass(frozen=True)
class FinalThreshold:
    """The thresholds of a model's cells in the study, and what becomes of them."""

    named_in: str
    positive: tuple[str, ...]
    of_cells: Mapping[str, list[float]]  # by space
    set_on: str
    is_set_again: bool  # the final model is scored on the target that they were set on
    items: Sequence[pd.DataFrame]  # that they were set on

    @property
    def carried(self) -> CarriedThresholds:
        medians = {space: median(values) for space, values in self.of_cells.items()}
        return CarriedThresholds(self.named_in, medians, self.items)

    def rule(
        self, study: PlannedStudy, store: CellStore, cell: Cell, results: Results | None
    ) -> DecisionRule:
        """With the very thresholds that `results`, the final model's, were computed at."""
        thresholds = dict(self.carried.by_space)
        if results is not None:
            thresholds.update(results.thresholds[["space", "threshold"]].to_numpy())
        score = score_rule(study, store, cell, self.named_in, self.positive)
        is_carried = self.set_on != GIVEN and not self.is_set_again
        return decision_rule(study, score, thresholds, CARRIED if is_carried else self.set_on)

    def origin(self) -> str:
        if self.set_on == GIVEN:
            return "The threshold was given in the settings."
        if self.is_set_again:
            return f"The threshold is set on {self.set_on}, so its figures there are optimistic."
        place = "validation items" if self.set_on == VALIDATION else self.set_on
        values = ", ".join(f"{value:.3g}" for value in self.of_cells[PER_ITEM])
        return origin_of("The threshold", place, f" ({values})")


def origin_of(subject: str, place: str, values: str = "") -> str:
    return (
        f"{subject} is the median of those that the study set on {place} for this model's "
        f"cells{values}. This model's scores may lie higher or lower than theirs, so check what it "
        "reaches on the targets."
    )


def final_threshold(
    study: PlannedStudy, store: CellStore, model: str, scored_on: Collection[str]
) -> FinalThreshold | None:
    """None unless the study asks a yes-or-no question. `scored_on` are the model's targets."""
    if not asks_yes_or_no(study):
        return None
    entries = study_decisions(study, store, model)
    rules = [entry["rule"] for entry in entries.values()]
    of_cells = {
        space: values
        for space, key in ((PER_ITEM, "threshold"), (PER_GROUP, "group_threshold"))
        if (values := [rule[key] for rule in rules if rule[key] is not None])
    }
    set_on = rules[0]["set_on"]
    decisions = read_decisions(store.workspace.reports)
    question = decisions["named_in"], tuple(decisions["positive"])
    items = items_of(entries, [set_on])
    return FinalThreshold(*question, of_cells, set_on, set_on in scored_on, items)


def study_decisions(study: PlannedStudy, store: CellStore, model: str) -> dict[Cell, Any]:
    """What `reports/` says of each ranked cell of the model. It must be up to date."""
    decisions, entries = read_decisions(store.workspace.reports), {}
    for cell in (cell for cell in study.cells if cell.model == model and not cell.repeat):
        entry, record = decisions["cells"].get(cell.title), store.record(cell.fingerprint)
        current = {"basis": basis(study, cell), "checkpoint": record and record["checkpoint"]}
        if entry is None or not current.items() <= entry.items():
            raise InputError(
                f"reports/ has no threshold for {cell.title} under these settings, and the final "
                "model takes its own from that\n  Run the study first: rankshift run"
            )
        entries[cell] = entry
    return entries


def items_of(cells: Iterable[Cell], targets: Collection[str]) -> list[pd.DataFrame]:
    """Those of the targets, or of validation, that the cells predicted."""
    parts = dict.fromkeys(part for cell in cells for part in cell.predicted_parts)
    return [part.items.frame.reset_index() for part in parts if part.target in targets]
