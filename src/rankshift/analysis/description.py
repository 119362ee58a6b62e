"""What was scored, and what weakens the findings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rankshift.analysis import facts
from rankshift.analysis.evidence import LEAKED, Evidence, Model, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import (
    COMMON,
    NATIVE,
    TargetView,
    home_view,
    mapped_columns,
)

FEW_GROUPS = 20  # below this, intervals are wide and even clear differences go unseen
THIN_CLASS = 5


def ungrouped(target: Target) -> int:
    """The number of items whose group is unknown."""
    return sum(int((part["group"] == "").sum()) for part in target.parts.values())


def size(target: Target) -> int:
    return sum(len(part) for part in target.parts.values())


def describe(tables: TableBuilder, evidence: Evidence, views: Sequence[TargetView]) -> None:
    """Adds the tables of targets, models and counts, and the caveats that need no scores."""
    tables.caveats += [facts.Synthetic()] * evidence.synthetic
    tables.caveats += [facts.LeftOut(*entry) for entry in evidence.left_out.items()]
    tables.caveats += map(facts.InputWarning, evidence.warnings)
    ranked, home = _add_models(tables, evidence), home_view(views)
    for target in evidence.targets:
        target_views = [view for view in views if view.target is target]
        if not target_views:
            tables.caveat(facts.NotScored(target=target.name))
            continue
        _add_target(tables, target, target_views[0].units.size, home.target if home else None)
        for view in target_views:
            add_counts(tables, view)
            _note_lost_mass(tables, view)
            if not view.name.endswith(COMMON):
                _note_thin_classes(tables, view)
                _note_models(tables, view, ranked)
    for space in dict.fromkeys(view.name for view in views):
        _note_differing_classes(tables, space, views)


def _add_models(tables: TableBuilder, evidence: Evidence) -> list[str]:
    cells = defaultdict(list)
    for cell in evidence.predictions:
        if not cell.repeat and cell.model not in evidence.left_out:
            cells[cell.model].append(cell)
    declared = {model.name: model for model in evidence.models}
    seeds = {}
    for name in dict.fromkeys([*declared, *cells]):
        if name in cells:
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
    return list(seeds)


def _add_target(tables: TableBuilder, target: Target, groups: int, home: Target | None) -> None:
    name, items, no_group = target.name, size(target), ungrouped(target)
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
    items = len(view.all_items.rows)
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


def _note_thin_classes(tables: TableBuilder, view: TargetView) -> None:
    """Warns of classes with few groups in some part."""
    fewest: dict[str, int] = {}
    for sizes in view.class_sizes_by_part.values():
        for label, (_, groups) in sizes.items():
            fewest[label] = min(groups, fewest.get(label, groups))
    if thin := {label: groups for label, groups in sorted(fewest.items()) if groups < THIN_CLASS}:
        tables.caveat(facts.ThinClasses(thin, len(view.parts) > 1, target=view.target.name))


def _note_lost_mass(tables: TableBuilder, view: TargetView) -> None:
    """Warns of rows whose probability lies wholly outside the label space."""
    if view.space is None:
        return
    for model, cells in view.predictions.items():
        scored = total = 0
        for cell in (cell for cell in cells if not cell.labels_only and cell.logits is None):
            kept = [column for column, _ in mapped_columns(cell, view.space)]
            empty = cell.scores[:, kept].sum(axis=1) <= 0
            counts = int(empty[view.parts[cell.part].rows].sum()), int(empty.sum())
            scored, total = max((scored, total), counts)
        if scored or (total and not view.name.endswith(COMMON)):
            tables.caveat(facts.NoMass(model, view.name, total, scored, target=view.target.name))


def _note_models(tables: TableBuilder, view: TargetView, ranked: Sequence[str]) -> None:
    """Warns of models that lack scores, parts, folds or classes."""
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
    if view.space is None:
        return
    lacking = defaultdict(set)
    for cell in (cell for cell in view.cells if not cell.labels_only):
        known = {label for _, label in mapped_columns(cell, view.space)}
        for label in set(view.labels) - known:
            lacking[label].add(cell.model)
    for label, models in sorted(lacking.items()):
        tables.caveat(facts.ClassNotLearnt(label, sorted(models), target=name))


def _note_differing_classes(tables: TableBuilder, space: str, views: Sequence[TargetView]) -> None:
    in_space = [view for view in views if view.name == space]
    common = next((view for view in views if view.name == space + COMMON), None)
    sizes = {view.target.name: len(view.labels) for view in in_space}
    if common:
        shared, has_final = (
            (common.name, len(common.classes)),
            any(v.target.final for v in in_space),
        )
        tables.caveat(facts.ClassesDiffer(space, sizes, shared, has_final))
    elif len({frozenset(label.casefold() for label in view.labels) for view in in_space}) > 1 and (
        space != NATIVE or len(in_space) == len(views)
    ):
        tables.caveat(facts.ClassesDiffer(space, sizes))
