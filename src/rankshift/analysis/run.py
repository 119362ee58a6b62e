"""From predictions to result tables, for a study and for `compare` alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from rankshift.analysis import agreement, description, rankings, selection, slices, spread
from rankshift.analysis.evidence import Evidence, Options
from rankshift.analysis.results import COLUMNS, Results
from rankshift.analysis.rows import Rows
from rankshift.analysis.scoring import Ranking, add_cell, score_view
from rankshift.analysis.units import text_key
from rankshift.analysis.views import COMMON, NATIVE, View, build_views, check_usable
from rankshift.errors import Faults, InputError, suggest
from rankshift.progress import progress
from rankshift.stats.metrics import METRICS, all_metrics
from rankshift.stats.resampling import Draws, Subsets

INTERVALS = ("gastrohun",)


def analyze(evidence: Evidence, options: Options) -> Results:
    check_options(options)
    _check_subgroups(evidence, options)
    views = build_views(evidence)
    check_usable(evidence, views)
    rows = Rows()
    description.describe(rows, evidence, views)
    found: list[tuple[Ranking, float]] = []
    cells = sum(len(own) for view in views for own in view.predictions.values())
    with progress("Scoring", cells) as advance:
        for target in evidence.targets:
            if own := [view for view in views if view.target is target]:
                found += _analyze_target(rows, own, options, advance)
    if not found:
        raise InputError("no model has predictions to rank\n  Give or train at least one.")
    sources = {model.name: model.source for model in evidence.models}
    _compare_targets(rows, found, sources)

    ranked = [ranking for ranking, _ in found]
    spaces = _leading_first(ranked)
    leading = [ranking for ranking in ranked if ranking.view.name == spaces[0]]
    metric = _leading_metric(leading, options.metric)
    selecting = [r.view.target for r in leading if r.metric == metric and not r.view.target.final]
    selecting.sort(key=lambda target: target.held_out_of is None)
    if metric != options.metric:
        text = f"Some models have no {options.metric}, so the answer leads with {metric}."
        rows.caveat("not_scored", text)
    rankings.note_guessing(rows, leading)

    tables = {name: rows.frame(name) for name in COLUMNS}
    tables["spread"] = spread.spread(tables["cells"], tables["scores"])
    tables["transfer"] = spread.transfer(tables["cells"], sources)
    return Results(
        options=options,
        space=spaces[0],
        metric=metric,
        spaces=spaces,
        metrics=tuple(own for own in METRICS if any(r.metric == own for r in ranked)),
        selected_on=selecting[0].name if selecting else None,
        left_out=dict(evidence.left_out),
        synthetic=evidence.synthetic,
        **tables,
    )


def score_cells(evidence: Evidence) -> pd.DataFrame:
    """Each cell's own scores, repeats included, with no resampling.

    Columns: target, space, model, fold, seed, part, metric, value. Undefined scores are absent.
    """
    rows = Rows()
    for view in build_views(evidence):
        for cells in view.predictions.values():
            for cell in cells:
                whole = view.cell(cell).tallier(view.units.size).whole()
                add_cell(rows, view, cell, all_metrics(whole)[:, 0])
    return rows.frame("cells").drop(columns="repeat")


def check_options(options: Options) -> None:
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
    rows: Rows, views: Sequence[View], options: Options, advance: Callable[[int], None]
) -> list[tuple[Ranking, float]]:
    """One target in each of its spaces. Returns its rankings, each with its noise ceiling."""
    target, units = views[0].target, views[0].units
    draws = Draws(units.streams, options.resamples, options.seed)
    unit = "items" if description.ungrouped(target) == description.size(target) else "groups"
    found = []
    for view in views:
        subsets = Subsets(view.present, units.size, [options.seed, text_key(target.name), 2])
        scored = score_view(view, draws, subsets, rows, advance)
        for metric, ranking in scored.rankings.items():
            rankings.add_ranking(rows, ranking, unit)
            selection.add_budget(rows, ranking, subsets.sizes, scored.subsets[metric])
            found.append((ranking, agreement.add_ceiling(rows, ranking, scored.subsets[metric])))
        by_metric = {metric: ranking.board for metric, ranking in scored.rankings.items()}
        agreement.add_within(rows, "metric", view.key, by_metric)
        for (kind, metric), boards in scored.slices.items():
            agreement.add_within(rows, kind, view.key | {"metric": metric}, boards)
        for column in options.subgroups:
            slices.add_subgroups(rows, view, column)
        slices.add_leaks(rows, view)
        if options.interval:
            slices.add_published_interval(rows, view, scored, options.interval, options.seed)
    for metric in METRICS:
        by_space = {own.view.name: own.board for own, _ in found if own.metric == metric}
        agreement.add_within(rows, "space", {"target": target.name, "metric": metric}, by_space)
    return found


def _compare_targets(
    rows: Rows, found: Sequence[tuple[Ranking, float]], sources: dict[str, str | None]
) -> None:
    spaces, families = defaultdict(list), defaultdict(list)
    for ranking, ceiling in found:
        spaces[ranking.view.name].append(ranking)
        families[ranking.view.name, ranking.metric].append((ranking, ceiling))
    for family in families.values():
        own, ceilings = zip(*family, strict=True)
        agreement.add_between_targets(rows, own, ceilings)
        rankings.add_reversals(rows, own)
        selection.add_rules(rows, own, sources)
    for in_space in spaces.values():
        selection.add_selection(rows, in_space)


def _leading_first(ranked: Sequence[Ranking]) -> tuple[str, ...]:
    """The space that scores most pairs of model and target leads; then a named one before
    native, and its common classes before all of them."""
    scored: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for ranking in ranked:
        scored[ranking.view.name] |= {(ranking.target, model) for model in ranking.board.models}
    bases = list(dict.fromkeys(space.removesuffix(COMMON) for space in scored))

    def merit(space: str) -> tuple[int, bool, int, bool]:
        base = space.removesuffix(COMMON)
        return -len(scored[space]), base == NATIVE, bases.index(base), space == base

    return tuple(sorted(scored, key=merit))


def _leading_metric(ranked: Sequence[Ranking], wanted: str) -> str:
    """The wanted one, unless it would hide models that the first metric ranks."""
    count = {m: np.sum([len(r.board.models) for r in ranked if r.metric == m]) for m in METRICS}
    return wanted if count[wanted] == count[METRICS[0]] else METRICS[0]
