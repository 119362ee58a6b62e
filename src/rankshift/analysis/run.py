"""From predictions to result tables, for a study and for `compare` alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import pandas as pd

from rankshift.analysis import agreement, description, rankings, selection, slices, spread
from rankshift.analysis.class_order import note_wrong_order
from rankshift.analysis.evidence import Evidence, Options
from rankshift.analysis.results import COLUMNS, Results
from rankshift.analysis.scoring import Ranking, add_cell, score_view
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import text_key
from rankshift.analysis.views import COMMON, NATIVE, TargetView, build_views, check_usable
from rankshift.errors import Faults, InputError, suggest
from rankshift.progress import progress
from rankshift.stats.metrics import METRICS, all_metrics
from rankshift.stats.resampling import BootstrapWeights, GroupSubsets

INTERVALS = ("gastrohun",)


def analyze(evidence: Evidence, options: Options) -> Results:
    """Scores and ranks every model on every target, in every label space and by every metric.

    Raises InputError for bad options, and for a target on which no model can be scored.
    """
    check_options(options)
    _check_subgroups(evidence, options)
    views = build_views(evidence)
    check_usable(evidence, views)
    tables = TableBuilder()
    description.describe(tables, evidence, views)
    note_wrong_order(tables, views)
    with_ceilings: list[tuple[Ranking, float]] = []
    with progress("Scoring", sum(len(view.cells) for view in views)) as advance:
        for target in evidence.targets:
            if target_views := [view for view in views if view.target is target]:
                with_ceilings += _analyze_target(tables, target_views, options, advance)
    if not with_ceilings:
        raise InputError("no model has predictions to rank\n  Give or train at least one.")
    sources = {model.name: model.source for model in evidence.models}
    _compare_targets(tables, with_ceilings, sources)

    ranked = [ranking for ranking, _ in with_ceilings]
    spaces = _order_spaces(ranked)
    leading = [ranking for ranking in ranked if ranking.view.name == spaces[0]]
    metric = _leading_metric(leading, options.metric)
    selecting = [r.view.target for r in leading if r.metric == metric and not r.view.target.final]
    selecting.sort(key=lambda target: target.held_out_of is None)
    if metric != options.metric:
        text = f"Some models have no {options.metric}, so the answer leads with {metric}."
        tables.caveat("not_scored", text)
    rankings.note_guessing(tables, leading)

    frames = {name: tables.frame(name) for name in COLUMNS}
    frames["spread"] = spread.spread(frames["cells"], frames["scores"])
    frames["transfer"] = spread.transfer(frames["cells"], sources)
    return Results(
        options=options,
        space=spaces[0],
        metric=metric,
        spaces=spaces,
        metrics=tuple(name for name in METRICS if any(r.metric == name for r in ranked)),
        selected_on=selecting[0].name if selecting else None,
        left_out=dict(evidence.left_out),
        synthetic=evidence.synthetic,
        **frames,
    )


def score_cells(evidence: Evidence) -> pd.DataFrame:
    """Each cell's scores, repeats included, with no resampling.

    Columns: target, space, model, fold, seed, part, metric, value. Undefined scores are absent.
    """
    tables = TableBuilder()
    for view in build_views(evidence):
        for cell in view.cells:
            tally = view.cell_scores(cell).tallier(view.units.size).unweighted()
            add_cell(tables, view, cell, all_metrics(tally)[:, 0])
    return tables.frame("cells").drop(columns="repeat")


def check_options(options: Options) -> None:
    """Raises InputError with every fault in `options`."""
    faults = Faults()
    if options.metric not in METRICS:
        faults.add(f"unknown metric '{options.metric}'\n  {suggest(options.metric, METRICS)}")
    if options.interval not in (None, *INTERVALS):
        faults.add(f"unknown interval '{options.interval}'\n  {suggest('', INTERVALS)}")
    if options.resamples < 1:
        faults.add(f"{options.resamples} resamples are too few\n  Ask for 2000, or at least 1.")
    if options.seed < 0:
        faults.add(f"the seed {options.seed} is negative\n  Give 0 or more.")
    faults.raise_any()


def _check_subgroups(evidence: Evidence, options: Options) -> None:
    parts = [part for target in evidence.targets for part in target.parts.values()]
    known = dict.fromkeys(str(column) for part in parts for column in part)
    if unknown := [column for column in options.subgroups if column not in known]:
        raise InputError(
            *(f"no target has the subgroup column '{c}'\n  {suggest(c, known)}" for c in unknown)
        )


def _analyze_target(
    tables: TableBuilder,
    views: Sequence[TargetView],
    options: Options,
    advance: Callable[[int], None],
) -> list[tuple[Ranking, float]]:
    """One target in each of its spaces. Returns its rankings, each with its noise ceiling."""
    target, units = views[0].target, views[0].units
    draws = BootstrapWeights(units.streams, options.resamples, options.seed)
    unit = "items" if description.ungrouped(target) == description.size(target) else "groups"
    ranked = []
    for view in views:
        subsets = GroupSubsets(view.present, units.size, [options.seed, text_key(target.name), 2])
        scored = score_view(view, draws, subsets, tables, advance)
        for metric, ranking in scored.rankings.items():
            rankings.add_ranking(tables, ranking, unit)
            selection.add_budget(tables, ranking, subsets.sizes, scored.subsets[metric])
            ranked.append((ranking, agreement.add_ceiling(tables, ranking, scored.subsets[metric])))
        by_metric = {metric: ranking.resampled for metric, ranking in scored.rankings.items()}
        agreement.add_within(tables, "metric", view.key, by_metric)
        for (kind, metric), by_slice in scored.slices.items():
            agreement.add_within(tables, kind, view.key | {"metric": metric}, by_slice)
        for column in options.subgroups:
            slices.add_subgroups(tables, view, column)
        slices.add_leaks(tables, view)
        if options.interval:
            slices.add_published_interval(tables, view, scored, options.interval, options.seed)
    for metric in METRICS:
        by_space = {r.view.name: r.resampled for r, _ in ranked if r.metric == metric}
        agreement.add_within(tables, "space", {"target": target.name, "metric": metric}, by_space)
    return ranked


def _compare_targets(
    tables: TableBuilder, ranked: Sequence[tuple[Ranking, float]], sources: dict[str, str | None]
) -> None:
    spaces, families = defaultdict(list), defaultdict(list)
    for ranking, ceiling in ranked:
        spaces[ranking.view.name].append(ranking)
        families[ranking.view.name, ranking.metric].append((ranking, ceiling))
    for family in families.values():
        by_target, ceilings = zip(*family, strict=True)
        agreement.add_between_targets(tables, by_target, ceilings)
        rankings.add_reversals(tables, by_target)
        selection.add_rules(tables, by_target, sources)
    for in_space in spaces.values():
        selection.add_selection(tables, in_space)


def _order_spaces(ranked: Sequence[Ranking]) -> tuple[str, ...]:
    """The label spaces, by how many (model, target) pairs they score; among equals, named spaces
    before native, and common classes before all classes.
    """
    scored: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for ranking in ranked:
        scored[ranking.view.name] |= {(ranking.target, model) for model in ranking.models}
    bases = list(dict.fromkeys(space.removesuffix(COMMON) for space in scored))

    def priority(space: str) -> tuple[int, bool, int, bool]:
        base = space.removesuffix(COMMON)
        return -len(scored[space]), base == NATIVE, bases.index(base), space == base

    return tuple(sorted(scored, key=priority))


def _leading_metric(ranked: Sequence[Ranking], requested: str) -> str:
    """The requested metric, unless it would hide models that the default one ranks."""
    count = {m: sum(len(r.models) for r in ranked if r.metric == m) for m in METRICS}
    return requested if count[requested] == count[METRICS[0]] else METRICS[0]
