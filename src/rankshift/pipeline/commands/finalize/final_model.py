"""Planning the final model: what it trains on, and the targets that it has never seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rankshift.analysis.event_rule import EventRule
from rankshift.errors import InputError, suggest
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.commands.finalize.finding_thresholds import (
    FindingThresholds,
    finding_thresholds,
)
from rankshift.pipeline.commands.finalize.threshold import FinalThreshold, final_threshold
from rankshift.pipeline.items import TargetPart
from rankshift.pipeline.planning.planner import Planner
from rankshift.pipeline.provenance import FINAL
from rankshift.pipeline.stages.audit import audit_study
from rankshift.pipeline.stages.event_rules import final_event_rules
from rankshift.pipeline.study import PlannedStudy
from rankshift.tools.audit.audit import Audit


@dataclass(frozen=True)
class FinalModel:
    study: PlannedStudy  # with `cell` among its cells, and with leaked items left out
    cell: Cell
    rules: list[str]  # how it is made
    audit: Audit
    leaked: Mapping[str, list[str]]  # items, by their part's title
    unscored: Mapping[str, str]  # targets, each with the reason
    threshold: FinalThreshold | FindingThresholds | None
    event_rules: Mapping[str, EventRule]  # by task

    @property
    def event_rule(self) -> EventRule | None:
        """The one that `scan` takes."""
        return self.event_rules.get("events") or self.event_rules.get("stages")


def plan_final(planner: Planner, name: str) -> FinalModel:
    if name not in planner.settings.ranked:
        hint = suggest(name, planner.settings.ranked)
        raise InputError(f"params.yaml has no model '{name}'\n  {hint}")
    cell, rules = planner.cells[name][0].final(planner)
    planner.faults.raise_any()
    # All of a source counts, also the items that a cap or a choice of folds kept from training.
    sources = {need.source for need in cell.with_needs if need.source}
    inside = [planner.selector.source_items(source) for source in sources]
    inside += [items for _, items in cell.seen]
    unscored = {
        target: "it holds items of the training data"
        for target, parts in planner.targets.items()
        if not parts[0].unlabelled
        and any(not p.items.file_set.isdisjoint(items.file_set) for p in parts for items in inside)
    }
    if (site := cell.adapted_to) and site.count and not site.parts[0].unlabelled:
        unscored[site.target] = "its labels adapted this model"

    def scored_on_the_rest() -> Cell:
        parts = [p for t, parts in planner.targets.items() if t not in unscored for p in parts]
        parts = [part for part in parts if not part.unlabelled]
        return replace(cell, name=FINAL, parts=tuple(parts), validation=None)

    study = planner.study()
    audited = replace(scored_on_the_rest(), has_unknown_data=False)  # the card says that itself
    audit, leaked = audit_study(replace(study, cells=(audited,)), planner.workspace)
    unscored |= _remnants(audited.parts, leaked)
    final = scored_on_the_rest()
    leaks = study.settings.leaks.model_copy(update={"action": "exclude"})
    find = finding_thresholds if study.settings.has_findings else final_threshold
    threshold = find(study, planner.store, name, {p.target for p in final.parts})
    event_rules = final_event_rules(study, planner.store, name)
    # These settings may name other models, or a target that this one has trained on.
    threshold_from = threshold.set_on if threshold and threshold.is_set_again else None
    analysis = replace(
        study.settings.analysis, class_mix=None, pair=(), trust=(), threshold_from=threshold_from
    )
    settings = study.settings.model_copy(update={"leaks": leaks, "analysis": analysis})
    study = replace(study, settings=settings, cells=(*study.cells, final), warnings=())
    return FinalModel(study, final, rules, audit, leaked, unscored, threshold, event_rules)


def _remnants(parts: Sequence[TargetPart], leaked: Mapping[str, list[str]]) -> dict[str, str]:
    """The targets that lose most of a part's items as leaks, each with the reason."""
    reasons = {}
    for part in parts:
        labelled = part.items.frame.loc[part.items.frame["label"] != "", "item"]
        if (count := labelled.isin(leaked.get(part.title, ())).sum()) > len(labelled) / 2:
            reasons[part.target] = (
                f"{count:,} of its {len(labelled):,} items leak from the training data"
            )
    return reasons
