"""The yes-or-no task: from the label spaces' views to positives and negatives at a threshold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from rankshift.analysis import facts
from rankshift.analysis.description import add_counts, size, ungrouped
from rankshift.analysis.evidence import Evidence, Target, Validation
from rankshift.analysis.ranked_scores import ModelScores, Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView, view_in_space
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.tasks.yes_no.details import add_details
from rankshift.analysis.tasks.yes_no.promises import (
    BOUGHT_BY_MISSING,
    add_promises,
    barred_models,
    promise_for,
)
from rankshift.analysis.tasks.yes_no.question import Question, find_question, is_requested
from rankshift.analysis.tasks.yes_no.thresholds import (
    VALIDATION,
    Overlap,
    promise_of,
    set_thresholds,
)
from rankshift.analysis.tasks.yes_no.views import (
    PER_GROUP,
    PER_ITEM,
    YesNoView,
    per_group,
    per_item,
)
from rankshift.analysis.units import find_units
from rankshift.analysis.views import AnyView, TargetView, may_select
from rankshift.config.analysis import Options
from rankshift.errors import InputError, comma_list, option
from rankshift.readers.spelling import name_key
from rankshift.stats.intervals import TAIL
from rankshift.stats.yes_no import NEGATIVE, POSITIVE, YES_NO_FORMULAS


class YesNoTask(Task):
    formulas = YES_NO_FORMULAS

    def views(
        self,
        tables: TableBuilder,
        evidence: Evidence,
        earlier: Sequence[TargetView],
        options: Options,
    ) -> list[YesNoView]:
        of_classes = [view for view in earlier if isinstance(view, ClassView)]
        asked = yes_no_views(tables, evidence, of_classes, options)
        for view in asked:
            add_counts(tables, view)
        if (share := options.prevalence) is not None:
            mix, name = ((NEGATIVE, 1 - share), (POSITIVE, share)), f"prevalence-{share:g}"
            asked += [replace(v, mix=mix, mix_name=name) for v in asked if len(v.labels) == 2]
        return asked

    def chance_metric(self, metric: str) -> str | None:
        """None for decisions, which sensitivity and specificity judge together."""
        return "auroc" if self.formulas[metric].of_scores else None

    def beats_guessing(
        self, metric: str, on_target: Mapping[str, ModelScores], barred: Collection[str]
    ) -> bool:
        if self.formulas[metric].of_scores:
            return super().beats_guessing(metric, on_target, barred)
        return _decides_better(on_target, barred)

    def leading_metric(self, requested: str, scored: Mapping[str, int]) -> str:
        """It is only replaced if no model has it."""
        return next(metric for metric in (requested, *self.formulas) if scored[metric])

    def cannot_choose(self, metric: str, options: Options) -> facts.Reason | None:
        """A rate on one side can only choose while a promise holds the other side in check."""
        promised = promise.metric if (promise := promise_of(options)) else ""
        if self.formulas[metric].of_scores or metric in BOUGHT_BY_MISSING.get(promised, ()):
            return None
        return facts.Reason.FIXED_BY_THRESHOLD if metric == promised else facts.Reason.ONE_SIDED

    def barred(self, in_space: Sequence[Ranking], metric: str) -> Mapping[str, set[str]]:
        return {
            ranking.target: barred_models(ranking, promise, metric)
            for ranking in in_space
            if (promise := promise_for(ranking))
        }

    def add_details(
        self,
        tables: TableBuilder,
        view: YesNoView,
        rankings: Mapping[str, Ranking],
        options: Options,
    ) -> None:
        if view.has_sides:
            add_details(tables, view)

    def conclude(self, tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
        add_promises(tables, rankings)


def yes_no_views(
    tables: TableBuilder, evidence: Evidence, views: Sequence[ClassView], options: Options
) -> list[YesNoView]:
    """Every target per item, then per group if that is asked for. Empty without a question."""
    carried = evidence.carried
    has_videos = not carried and all(target.has_videos for target in evidence.targets)
    if has_videos and not is_requested(replace(options, positive=(), negative=())):
        return []  # the sides only say what is background
    if carried:
        views = [view for view in views if view.name == carried.named_in]
    question = find_question(views, options) if views else None
    if question is None:
        return []
    if is_requested(options):
        check_has_scores(question.views)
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
        steering = without_final_items(tables, may_select(items), overlap)
        validation = _validation_views(evidence.validation, question)
        validation = without_final_items(tables, validation, overlap)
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


def check_has_scores(views: Sequence[TargetView]) -> None:
    cells = (cell for view in views for cell in view.cells)
    if bare := {cell.model: cell.target for cell in cells if cell.labels_only}:
        raise InputError(
            f"the predictions of {comma_list(bare)} for {comma_list(dict.fromkeys(bare.values()))} "
            "are labels without scores, and thresholds and a yes-or-no question need scores\n"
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


def without_final_items(
    tables: TableBuilder, views: Sequence[AnyView], overlap: Overlap
) -> list[AnyView]:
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


def _decides_better(on_target: Mapping[str, ModelScores], barred: Collection[str]) -> bool:
    """Whether Youden's index is surely above 0, by the two intervals' lower ends combined."""
    if not {"sensitivity", "specificity"} <= on_target.keys():
        return False
    both = on_target["sensitivity"], on_target["specificity"]
    if min(ranking.estimates.groups for ranking in both) < 2:
        return True  # no interval, which the verdict says
    models = [m for m in both[0].models if m in both[1].models and m not in barred]
    rows = [(r.estimates, [r.models.index(model) for model in models]) for r in both]
    values = np.array([estimates.value[indices] for estimates, indices in rows])
    lows = np.array([estimates.interval()[0][indices] for estimates, indices in rows])
    widened = ndtri(TAIL / max(len(models), 1)) / ndtri(TAIL)
    return bool((values.sum(axis=0) - widened * np.hypot(*(values - lows)) > 1).any())
