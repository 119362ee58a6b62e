"""What was scored, and what weakens the findings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rankshift.analysis.evidence import LEAKED, Evidence, Model, Target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import (
    COMMON,
    NATIVE,
    TargetView,
    home_view,
    mapped_columns,
    may_select,
)

FEW_GROUPS = 20  # below this, intervals are wide and even clear differences go unseen
THIN_CLASS = 5


def listing(names: Iterable[str], most: int = 8) -> str:
    """The first `most` names between commas, then how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def ungrouped(target: Target) -> int:
    """The number of items whose group is unknown."""
    return sum(int((part["group"] == "").sum()) for part in target.parts.values())


def size(target: Target) -> int:
    return sum(len(part) for part in target.parts.values())


def describe(tables: TableBuilder, evidence: Evidence, views: Sequence[TargetView]) -> None:
    """Adds the tables of targets, models and counts, and the caveats that need no scores."""
    if evidence.synthetic:
        tables.caveat(
            "synthetic", "The data is synthetic: the findings say nothing of real images."
        )
    for model, reason in evidence.left_out.items():
        tables.caveat("left_out", f"{model} is left out: {reason}")
    for warning in evidence.warnings:
        tables.caveat("input", warning)
    ranked, home = _add_models(tables, evidence), home_view(views)
    for target in evidence.targets:
        target_views = [view for view in views if view.target is target]
        if not target_views:
            tables.caveat("not_scored", f"No model has predictions for {target.name}.", target.name)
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
        tables.caveat(
            "unequal_seeds",
            f"The ranked models have unequal numbers of seeds ({_by_value(seeds)}), so some "
            "scores are steadier than others.",
        )
    if single := [name for name, count in seeds.items() if count == 1]:
        whose = (
            "Each model is"
            if len(single) == len(seeds)
            else f"{listing(tables.titled(single))}: each is"
        )
        tables.caveat(
            "one_seed",
            f"{whose} ranked on one training run per fold. The intervals leave out variation "
            "between runs, so training again may change the order. Use three or more seeds.",
        )
    return list(seeds)


def _by_value(values: Mapping[str, object]) -> str:
    """Such as "3 for a, b; 1 for c"."""
    return "; ".join(
        f"{value} for {listing((name for name in values if values[name] == value), 4)}"
        for value in dict.fromkeys(values.values())
    )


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
    nouns, site = tables.nouns, target.shown
    if no_group:
        share = "the" if no_group == items else f"{no_group:,} of the"
        group = "patient or video" if nouns.group == "group" else nouns.group
        tables.caveat(
            "no_groups",
            f"No {group} is known for {share} {items:,} {nouns.items} of {site}, so they count one "
            f"by one. If several come from one {group}, the intervals are too narrow.",
            name,
        )
    if groups == 1:
        text = f"{site} is a single {nouns.group}, so it has no intervals."
        tables.caveat("few_groups", text, name)
    elif groups < FEW_GROUPS:
        unit = nouns.items if no_group == items else nouns.groups
        text = f"{site} has only {groups} {unit}, so its intervals are rough."
        tables.caveat("few_groups", text, name)
    parts = [part for part in target.parts.values() if "leaked" in part]
    if leaked := sum(int(part["leaked"].sum()) for part in parts):
        text = f"{leaked:,} of the {items:,} {nouns.items} of {site} leak from a source"
        tables.caveat("leak", f"{text}, and are scored.", name)
    if left_out := target.excluded.get(LEAKED):
        text = f"{left_out:,} of the {left_out + items:,} {nouns.items} of {site} leak from a "
        text += f"source and are left out, so its scores are those of the other {items:,}."
        if target.is_remnant:
            text += " So few can't stand for the site."
        tables.caveat("remnant" if target.is_remnant else "leak_excluded", text, name)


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
        where = " in some fold" if len(view.parts) > 1 else ""
        text = f"At {view.target.shown}, these classes rest on fewer than five "
        text += f"{tables.nouns.groups}{where}: "
        text += f"{listing(f'{label} ({groups})' for label, groups in thin.items())}."
        if min(thin.values()) == 1:
            text += f" No method sees how a class with one {tables.nouns.group} varies."
        tables.caveat("thin_classes", text, view.target.name)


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
            tables.caveat(
                "no_mass",
                f"At {view.target.shown}, {model} leaves {total:,} row(s) with no probability for "
                f"any class of {view.name}. They become uniform; {scored:,} of them are scored.",
                view.target.name,
            )


def _note_models(tables: TableBuilder, view: TargetView, ranked: Sequence[str]) -> None:
    """Warns of models that lack scores, parts, folds or classes."""
    name, site = view.target.name, view.target.shown
    if absent := [model for model in ranked if model not in view.predictions]:
        text = f"At {site} in the {view.name} space there are no scores for {listing(absent)}."
        tables.caveat("not_scored", text, name)
    for kind in ("part", "fold"):
        by_model = {
            model: listing(names)
            for model, cells in view.predictions.items()
            # A model that has no folds, such as an ensemble, lacks none.
            if (names := sorted({getattr(c, kind) for c in cells if not c.repeat} - {""}))
        }
        if len(set(by_model.values())) > 1:
            text = (
                f"At {site} the models are averaged over different {kind}s ({_by_value(by_model)})."
            )
            tables.caveat("unequal_cells", text, name)
            break
    if view.space is None:
        return
    lacking = defaultdict(set)
    for cell in (cell for cell in view.cells if not cell.labels_only):
        known = {label for _, label in mapped_columns(cell, view.space)}
        for label in set(view.labels) - known:
            lacking[label].add(cell.model)
    for label, models in sorted(lacking.items()):
        tables.caveat(
            "classes_differ",
            f"{site} has the class {label}, which some or all training runs of "
            f"{listing(sorted(models), 4)} never learnt and can't predict.",
            name,
        )


def _note_differing_classes(tables: TableBuilder, space: str, views: Sequence[TargetView]) -> None:
    in_space = [view for view in views if view.name == space]
    common = next((view for view in views if view.name == space + COMMON), None)
    counts = listing(f"{view.target.shown} has {len(view.labels)}" for view in in_space)
    opening = f"The sites differ in their {space} classes ({counts}), which alone moves scores."
    if common:
        shared = (
            "that those which aren't final" if len(may_select(in_space)) < len(in_space) else "they"
        )
        text = f"{opening} {common.name} compares them on the {len(common.classes)} {shared} share."
        tables.caveat("classes_differ", text)
    elif len({frozenset(label.casefold() for label in view.labels) for view in in_space}) > 1 and (
        space != NATIVE or len(in_space) == len(views)
    ):
        tables.caveat("classes_differ", f"{opening} gaps.csv says by how much.")
