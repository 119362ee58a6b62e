"""The task of one of many classes, and what weakens it before any score is known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from rankshift.analysis import description, facts
from rankshift.analysis.cell_means import RunningMean
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.diagnostics import Diagnostics
from rankshift.analysis.tasks.classes.grades import with_grades
from rankshift.analysis.tasks.classes.views import (
    ClassView,
    build_views,
    check_usable,
    mapped_columns,
)
from rankshift.analysis.tasks.classes.wrong_order import note_wrong_order
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.views import COMMON, NATIVE, TargetView
from rankshift.config.analysis import Options
from rankshift.stats.intervals import margin_of_the_mean
from rankshift.stats.metrics import GRADED_FORMULAS
from rankshift.stats.resampling import BLOCK, half_of_each_group, weighted_metrics
from rankshift.stats.tallies import Ints

THIN_CLASS = 5
PUBLISHED_DRAWS = 100


class ClassTask(Task):
    formulas = GRADED_FORMULAS
    sums_over_classes = True

    def views(
        self,
        tables: TableBuilder,
        evidence: Evidence,
        earlier: Sequence[TargetView],
        options: Options,
    ) -> list[ClassView]:
        views = build_views(evidence)
        check_usable(evidence, views)
        views = with_grades(views, options) if views else []
        ranked = description.ranked_models(evidence)
        for view in (v for target in evidence.targets for v in views if v.target is target):
            description.add_counts(tables, view)
            _note_lost_mass(tables, view)
            if not view.name.endswith(COMMON):
                _note_thin_classes(tables, view)
                description.note_models(tables, view, ranked)
                _note_unlearnt_classes(tables, view)
        for space in dict.fromkeys(view.name for view in views):
            _note_differing_classes(tables, space, views)
        for space, grades in {view.name: view.grades for view in views if view.grades}.items():
            tables.caveat(facts.Graded(space, grades, is_stated=bool(options.order)))
        note_wrong_order(tables, views)
        return views

    def chance_metric(self, metric: str) -> str:
        return "mauroc" if self.formulas[metric].of_scores else "mcc"

    def recorder(self, view: ClassView, model: str) -> Diagnostics | None:
        return None if view.mix else Diagnostics(view, model)

    def add_details(
        self,
        tables: TableBuilder,
        view: ClassView,
        rankings: Mapping[str, Ranking],
        options: Options,
    ) -> None:
        if options.interval:
            _add_published_interval(tables, view, rankings, options.interval, options.seed)


def _note_thin_classes(tables: TableBuilder, view: ClassView) -> None:
    """Warns of classes with few groups in some part."""
    fewest: dict[str, int] = {}
    for sizes in view.class_sizes_by_part.values():
        for label, (_, groups) in sizes.items():
            fewest[label] = min(groups, fewest.get(label, groups))
    if thin := {label: groups for label, groups in sorted(fewest.items()) if groups < THIN_CLASS}:
        tables.caveat(facts.ThinClasses(thin, len(view.parts) > 1, target=view.target.name))


def _note_lost_mass(tables: TableBuilder, view: ClassView) -> None:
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


def _note_unlearnt_classes(tables: TableBuilder, view: ClassView) -> None:
    if view.space is None:
        return
    lacking = defaultdict(set)
    for cell in (cell for cell in view.cells if not cell.labels_only):
        known = {label for _, label in mapped_columns(cell, view.space)}
        for label in set(view.labels) - known:
            lacking[label].add(cell.model)
    for label, models in sorted(lacking.items()):
        tables.caveat(facts.ClassNotLearnt(label, sorted(models), target=view.target.name))


def _note_differing_classes(tables: TableBuilder, space: str, views: Sequence[ClassView]) -> None:
    in_space = [view for view in views if view.name == space]
    common = next((view for view in views if view.name == space + COMMON), None)
    sizes = {view.target.name: len(view.labels) for view in in_space}
    if common:
        shared = common.name, len(common.classes)
        has_final = any(view.target.final for view in in_space)
        tables.caveat(facts.ClassesDiffer(space, sizes, shared, has_final))
    elif len({frozenset(label.casefold() for label in view.labels) for view in in_space}) > 1 and (
        space != NATIVE or len(in_space) == len(views)
    ):
        tables.caveat(facts.ClassesDiffer(space, sizes))


def _add_published_interval(
    tables: TableBuilder, view: ClassView, rankings: Mapping[str, Ranking], method: str, seed: int
) -> None:
    """GastroHUN's: the mean over draws of half of each group's items, and that mean's margin."""
    drawn = {name: _published_draws(view, name, seed) for name in view.parts}
    if not all(len(draw) for draws in drawn.values() for draw in draws):
        tables.caveat(facts.NoPublishedInterval(method, target=view.target.name))
        return
    means: dict[str, RunningMean] = defaultdict(RunningMean)
    for predictions in (cell for cell in view.cells if not cell.repeat):
        cell = view.scored_cell(predictions)
        items, draws = len(cell.truth), drawn[predictions.part]
        counts = (np.bincount(draw, None, items) for draw in draws)
        blocks = (np.stack(list(islice(counts, BLOCK)), 1, dtype=float) for _ in draws[::BLOCK])
        tallier = replace(cell, units=np.arange(items)).tallier(items)
        means[predictions.model].add(weighted_metrics(tallier, blocks, view.formulas))
    for metric, ranking in rankings.items():
        scores = np.stack(
            [means[m].value[list(view.formulas).index(metric)] for m in ranking.models]
        )
        row = {"method": method, "mean": scores.mean(axis=1), "margin": margin_of_the_mean(scores)}
        tables.add("published_interval", **ranking.key, **ranking.score_columns, **row)


def _published_draws(view: ClassView, name: str, seed: int) -> list[Ints]:
    """Each draw as positions among the part's items that count in this view."""
    part = view.parts[name]
    if view.target.draws is None:
        return half_of_each_group(part.units, PUBLISHED_DRAWS, seed)
    position = np.full(len(view.target.parts[name]), -1)
    position[part.rows] = np.arange(len(part.rows))
    draws = (position[np.asarray(given, dtype=np.intp)] for given in view.target.draws)
    return [draw[draw >= 0] for draw in draws]
