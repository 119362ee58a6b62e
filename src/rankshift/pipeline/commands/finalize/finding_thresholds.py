"""The thresholds of a final model of findings, which has no validation items to set them on."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import pandas as pd

from rankshift.analysis.decision_rule import FindingsRule
from rankshift.analysis.evidence import CarriedThresholds
from rankshift.analysis.results import Results
from rankshift.analysis.tasks.findings.views import FINDINGS
from rankshift.analysis.tasks.yes_no.thresholds import CARRIED, GIVEN, VALIDATION, promise_of
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.commands.finalize.threshold import items_of, origin_of, study_decisions
from rankshift.pipeline.planning.question import analysis_options
from rankshift.pipeline.stages.decisions import findings_rule, set_for_findings
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.readers.spelling import name_key


@dataclass(frozen=True)
class FindingThresholds:
    """As `FinalThreshold`. Without any `medians`, every finding is decided at the given one."""

    medians: Mapping[str, float]  # by finding, under each spelling that a target has
    set_on: str
    is_set_again: bool = False
    items: Sequence[pd.DataFrame] = ()

    @property
    def carried(self) -> CarriedThresholds:
        return CarriedThresholds(FINDINGS, self.medians, self.items)

    def rule(
        self, study: PlannedStudy, store: CellStore, cell: Cell, results: Results | None
    ) -> FindingsRule:
        """With the very thresholds that `results`, the final model's, were computed at."""
        found = dict(self.medians)
        if self.is_set_again and results is not None:
            found = dict(set_for_findings(results, cell)[["finding", "threshold"]].to_numpy())
        is_carried = self.set_on != GIVEN and not self.is_set_again
        return findings_rule(study, store, cell, found, CARRIED if is_carried else self.set_on)

    def origin(self) -> str:
        if self.set_on == GIVEN:
            return "No threshold was set from data."
        if self.is_set_again:
            return f"The thresholds are set on {self.set_on}, so its figures there are optimistic."
        return origin_of("Each threshold", self.set_on.replace(VALIDATION, "validation items"))


def finding_thresholds(
    study: PlannedStudy, store: CellStore, model: str, scored_on: Collection[str]
) -> FindingThresholds:
    """`scored_on` are the final model's targets."""
    if promise_of(analysis_options(study)) is None:
        return FindingThresholds({}, GIVEN)
    entries, of_cells = study_decisions(study, store, model), defaultdict(list)
    for finding, threshold in (pair for e in entries.values() for pair in e["set"].items()):
        of_cells[name_key(finding)].append(threshold)
    names = {name for entry in entries.values() for name in entry["set"]}
    names |= {name for part in study.parts for name in part.items.findings}
    medians = {n: median(values) for n in sorted(names) if (values := of_cells[name_key(n)])}
    places = sorted({place for entry in entries.values() for place in entry["set_on"]})
    set_on = ", ".join(places) or GIVEN
    return FindingThresholds(medians, set_on, set_on in scored_on, items_of(entries, places))
