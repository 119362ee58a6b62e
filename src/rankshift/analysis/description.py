"""What was scored, and what weakens the findings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rankshift.analysis import facts
from rankshift.analysis.evidence import LEAKED, Evidence, Model, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import TargetView, home_view

FEW_GROUPS = 20  # below this, intervals are wide and even clear differences go unseen


def ungrouped(target: Target) -> int:
    """The number of items whose group is unknown."""
    return sum(int((part["group"] == "").sum()) for part in target.parts.values())


def size(target: Target) -> int:
    return sum(len(part) for part in target.parts.values())


def ranked_models(evidence: Evidence) -> list[str]:
    scored = dict.fromkeys(cell.model for cell in evidence.predictions if not cell.repeat)
    names = dict.fromkeys([*(model.name for model in evidence.models), *scored])
    return [name for name in names if name in scored and name not in evidence.left_out]


def add_inputs(tables: TableBuilder, evidence: Evidence) -> None:
    """Adds the table of models, and what is known of the evidence."""
    tables.caveats += [facts.Synthetic()] * evidence.synthetic
    tables.caveats += [facts.LeftOut(*entry) for entry in evidence.left_out.items()]
    tables.caveats += map(facts.InputWarning, evidence.warnings)
    cells = defaultdict(list)
    for cell in evidence.predictions:
        if not cell.repeat and cell.model not in evidence.left_out:
            cells[cell.model].append(cell)
    declared = {model.name: model for model in evidence.models}
    seeds = {}
    for name in ranked_models(evidence):
        model = declared.get(name, Model(name))
        seeds[name] = len({cell.seed for cell in cells[name]})
        tables.add(
            "models",
            model=name,
            title=model.title or name,
            source=model.source or "",
            parameters=np.nan if model.parameters is None else model.parameters,
            folds=len({cell.fold for cell in cells[name]}),
            seeds=seeds[name],
        )
    if len(set(seeds.values())) > 1:
        tables.caveat(facts.UnequalSeeds(seeds))
    if single := [name for name, count in seeds.items() if count == 1]:
        tables.caveat(facts.OneSeed(None if len(single) == len(seeds) else single))


def add_targets(tables: TableBuilder, evidence: Evidence, views: Sequence[TargetView]) -> None:
    home = at_home.target if (at_home := home_view(views)) else None
    for target in evidence.targets:
        if view := next((view for view in views if view.target is target), None):
            _add_target(tables, view, home)
        else:
            tables.caveat(facts.NotScored(target=target.name))


def _add_target(tables: TableBuilder, view: TargetView, home: Target | None) -> None:
    target, groups = view.target, view.units.size
    name, no_group = target.name, ungrouped(target)
    items = view.size if view.is_pooled else size(target)  # its parts may have a row per video
    tables.add(
        "targets",
        target=name,
        title=target.title or name,
        final=target.final,
        held_out_of=target.held_out_of or "",
        parts=len(target.parts),
        items=items,
        groups=groups,
        ungrouped=no_group,
        external=home is not None
        and not target.held_out_of
        and _datasets(target).isdisjoint(_datasets(home)),
    )
    if no_group:
        tables.caveat(facts.NoGroups(no_group, items, target=name))
    if groups < FEW_GROUPS:
        tables.caveat(facts.FewGroups(groups, no_group == items, target=name))
    parts = [part for part in target.parts.values() if "leaked" in part]
    if leaked := sum(int(part["leaked"].sum()) for part in parts):
        tables.caveat(facts.Leak(leaked, items, target=name))
    if leaked := target.excluded.get(LEAKED, 0):
        fact = facts.Remnant if target.is_remnant else facts.LeakExcluded
        tables.caveat(fact(leaked, leaked + items, target=name))


def _datasets(target: Target) -> set[str]:
    return {name for part in target.parts.values() for name in part["dataset"].unique()}


def add_counts(tables: TableBuilder, view: TargetView) -> None:
    """Adds what is scored in a view, and what is left out."""
    items = view.size
    excluded = {**view.target.excluded, "cap": sum(view.target.capped.values())}
    for reason, count in view.exclusions.items():
        excluded[reason] = excluded.get(reason, 0) + count
    excluded = {reason: count for reason, count in excluded.items() if count}
    tables.add("exclusions", **view.key, reason=list(excluded), items=list(excluded.values()))
    tables.add(
        "counts",
        **view.key,
        items=items,
        groups=len(view.present),
        classes=len(view.labels),
        excluded=sum(excluded.values()),
    )
    for label, (items, groups) in view.class_sizes.items():
        tables.add("class_counts", **view.key, label=label, items=items, groups=groups)


def note_models(tables: TableBuilder, view: TargetView, ranked: Sequence[str]) -> None:
    """Warns of models that lack scores, parts or folds."""
    name = view.target.name
    if absent := [model for model in ranked if model not in view.predictions]:
        tables.caveat(facts.NotScored(view.name, absent, target=name))
    for unit in ("part", "fold"):
        by_model = {
            model: tuple(names)
            for model, cells in view.predictions.items()
            # A model that has no folds, such as an ensemble, lacks none.
            if (names := sorted({getattr(c, unit) for c in cells if not c.repeat} - {""}))
        }
        if len(set(by_model.values())) > 1:
            tables.caveat(facts.UnequalCells(unit, by_model, target=name))
            break
