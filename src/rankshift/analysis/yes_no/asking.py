"""From the label spaces' views to those of the yes-or-no question, with their thresholds."""

from collections.abc import Sequence
from dataclasses import replace

from rankshift.analysis import facts
from rankshift.analysis.description import size, ungrouped
from rankshift.analysis.evidence import Evidence, Options, Target, Validation
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import find_units
from rankshift.analysis.views import TargetView, may_select, view_in_space
from rankshift.analysis.yes_no.overlap import Overlap
from rankshift.analysis.yes_no.question import Question, find_question, is_requested
from rankshift.analysis.yes_no.thresholds import VALIDATION, promise_of, set_thresholds
from rankshift.analysis.yes_no.views import (
    PER_GROUP,
    PER_ITEM,
    YesNoView,
    per_group,
    per_item,
)
from rankshift.errors import InputError, comma_list, option
from rankshift.readers.spelling import name_key
from rankshift.stats.yes_no import NEGATIVE, POSITIVE


def yes_no_views(
    tables: TableBuilder, evidence: Evidence, views: Sequence[TargetView], options: Options
) -> list[YesNoView]:
    """Every target per item, then per group if that is asked for. Empty without a question."""
    carried = evidence.carried
    if carried:
        views = [view for view in views if view.name == carried.named_in]
    question = find_question(views, options) if views else None
    if question is None:
        return []
    if is_requested(options):
        _check_scores(question)
    items = [view for base in question.views if (view := per_item(base, question)).predictions]
    if not items:
        return []
    if any(view.name in (PER_ITEM, PER_GROUP) for view in views):
        raise InputError(f"a label space has the reserved name {PER_ITEM}\n  Rename it.")
    if not question.has_sides:
        tables.caveat(facts.Sides(None))
        return items
    _describe(tables, question, options)
    overlap = Overlap(evidence)
    steering: list[YesNoView] = []
    validation: list[YesNoView] = []
    if promise_of(options):
        steering = _without_final_items(tables, may_select(items), overlap)
        validation = _validation_views(evidence.validation, question)
        validation = _without_final_items(tables, validation, overlap)
    asked = set_thresholds(tables, items, steering, validation, options, overlap, carried)
    # The study had groups, though the targets that are left of it may have none.
    if (pooling := options.per_group) and (not carried or any(map(_has_groups, items))):
        groups, steering, validation = (
            [per_group(view, pooling) for view in views if _has_groups(view)]
            for views in (_with_groups(tables, items), steering, validation)
        )
        groups = _note_unknown_groups(tables, groups)
        asked += set_thresholds(tables, groups, steering, validation, options, overlap, carried)
    return asked


def views_at_prevalence(views: Sequence[TargetView], prevalence: float) -> list[TargetView]:
    """Those of the yes-or-no views that have both classes, at this share of positives."""
    mix, name = ((NEGATIVE, 1 - prevalence), (POSITIVE, prevalence)), f"prevalence-{prevalence:g}"
    both = (view for view in views if view.is_yes_no and len(view.labels) == 2)
    return [replace(view, mix=mix, mix_name=name) for view in both]


def _check_scores(question: Question) -> None:
    cells = (cell for view in question.views for cell in view.cells)
    if bare := {cell.model: cell.target for cell in cells if cell.labels_only}:
        raise InputError(
            f"the predictions of {comma_list(bare)} for {comma_list(dict.fromkeys(bare.values()))} "
            "are labels without scores, and a yes-or-no question needs scores\n"
            "  Give each item's probabilities or logits, or leave such models out."
        )


def _describe(tables: TableBuilder, question: Question, options: Options) -> None:
    sides = [question.is_positive(label) for label in question.classes]
    space = question.views[0].name
    tables.add("question", named_in=space, label=question.classes, positive=sides)
    positive, negative = (question.classes[sides.index(side)] for side in (True, False))
    if not (options.positive or options.negative or name_key(negative) in ("0", "false")):
        tables.caveat(facts.Sides((positive, negative)))


def _validation_views(validation: Sequence[Validation], question: Question) -> list[YesNoView]:
    """Each cell's validation items as a target of their own."""
    views = []
    for one in validation:
        cell, space = replace(one.predictions, part=""), question.space
        if space:  # the labels are in the cell's words, whichever dataset the items are from
            labels = {key: space.translate(key, cell.dataset) for _, key in space.mapping}
            space = replace(space, mapping={(None, key): label for key, label in labels.items()})
        target = Target(VALIDATION, {"": one.truth})
        if view := view_in_space(target, space, [cell], find_units([target])[VALIDATION]):
            views.append(per_item(view, question))
    return views


def _without_final_items(
    tables: TableBuilder, views: Sequence[YesNoView], overlap: Overlap
) -> list[YesNoView]:
    """A final target's labels must set no threshold, whichever other set they are also in."""
    kept = []
    for view in views:
        parts = view.parts.items()
        keep = {name: overlap.may_steer(view.target.parts[name])[p.rows] for name, p in parts}
        if not all(mask.all() for mask in keep.values()):
            tables.caveat(facts.FinalItemsSpared(view.target.name))
            view = view.where(keep)
        kept.append(view)
    return [view for view in kept if view.predictions]


def _note_unknown_groups(tables: TableBuilder, views: Sequence[YesNoView]) -> list[YesNoView]:
    """Returns the views that have any group left."""
    for view in views:
        if view.unknown_groups:
            tables.caveat(facts.UnknownGroups(view.unknown_groups, target=view.target.name))
    if not (left := [view for view in views if view.predictions]):
        raise InputError(
            f"{option('--per-group')}: every group has a label outside the label "
            "space, and none is positive\n  Map those labels to a class."
        )
    return left


def _has_groups(view: TargetView) -> bool:
    return ungrouped(view.target) < size(view.target)


def _with_groups(tables: TableBuilder, views: Sequence[YesNoView]) -> list[YesNoView]:
    if not any(map(_has_groups, views)):
        raise InputError(
            f"{option('--per-group')} decides once per patient or video, and no target names any\n"
            f"  Name their column with {option('--group')}, or leave {option('--per-group')} out."
        )
    for view in views:
        name, count = view.target.name, ungrouped(view.target)
        if not _has_groups(view):
            tables.caveat(facts.NotPerGroup(target=name))
        elif count:
            tables.caveat(facts.ItemsAsGroups(count, target=name))
    return list(filter(_has_groups, views))
