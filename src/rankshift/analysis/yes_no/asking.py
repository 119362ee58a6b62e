"""From the label spaces' views to those of the yes-or-no question, with their thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from rankshift.analysis.description import listing, size, ungrouped
from rankshift.analysis.evidence import Evidence, Options, Target, Validation
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import find_units
from rankshift.analysis.views import TargetView, view_in_space
from rankshift.analysis.yes_no.question import Question, find_question, is_requested
from rankshift.analysis.yes_no.thresholds import promise_of, set_thresholds
from rankshift.analysis.yes_no.views import (
    PER_GROUP,
    PER_ITEM,
    CellKey,
    Decisions,
    YesNoView,
    cell_key,
    per_group,
    per_item,
)
from rankshift.errors import InputError, option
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
        text = f"To get sensitivity and specificity, name the class with {option('--positive')}."
        tables.caveat("input", text)
        return items
    _describe(tables, question, options)
    validation = _validation_views(evidence.validation if promise_of(options) else (), question)
    asked = set_thresholds(tables, items, _decisions(validation), options, carried)
    # The study had groups, though the targets that are left of it may have none.
    if options.per_group and (not carried or any(map(_has_groups, items))):
        groups = [per_group(view, options.per_group) for view in _with_groups(tables, items)]
        pooled = [per_group(view, options.per_group) for view in validation if _has_groups(view)]
        asked += set_thresholds(tables, groups, _decisions(pooled), options, carried)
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
            f"the predictions of {listing(bare)} for {listing(dict.fromkeys(bare.values()))} are "
            "labels without scores, and a yes-or-no question needs scores\n"
            "  Give each item's probabilities or logits, or leave such models out."
        )


def _describe(tables: TableBuilder, question: Question, options: Options) -> None:
    sides = [question.is_positive(label) for label in question.classes]
    space = question.views[0].name
    tables.add("question", named_in=space, label=question.classes, positive=sides)
    positive, negative = (question.classes[sides.index(side)] for side in (True, False))
    if not (options.positive or options.negative or name_key(negative) in ("0", "false")):
        tables.caveat(
            "input",
            f"For sensitivity and specificity, {positive} counts as positive and {negative} as "
            f"negative. {option('--positive')} changes that.",
        )


def _validation_views(validation: Sequence[Validation], question: Question) -> list[YesNoView]:
    """Each cell's validation items as a target of their own."""
    views = []
    for one in validation:
        cell = replace(one.predictions, part="")
        columns = {"item": range(len(one.labels)), "label": one.labels, "group": one.groups}
        target = Target("", {"": pd.DataFrame(columns | {"dataset": cell.dataset or ""})})
        if view := view_in_space(target, question.space, [cell], find_units([target])[""]):
            views.append(per_item(view, question))
    return views


def _decisions(views: Sequence[YesNoView]) -> dict[CellKey, Decisions]:
    return {cell_key(cell): view.scored_cell(cell) for view in views for cell in view.cells}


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
            tables.caveat("not_scored", f"{name} has no groups, so it isn't in {PER_GROUP}.", name)
        elif count:
            text = f"In {PER_GROUP}, each of {name}'s {count:,} items without a group is one."
            tables.caveat("no_groups", text, name)
    return list(filter(_has_groups, views))
