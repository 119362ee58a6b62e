"""From predictions to result tables, for a study and for `compare` alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from rankshift.analysis import (
    agreement,
    cell_means,
    class_mix,
    description,
    rankings,
    recommendation,
    reversals,
    selection,
    slices,
)
from rankshift.analysis.clinicians.run import add_readers, note_unscored_readers
from rankshift.analysis.cohorts.run import add_cohorts
from rankshift.analysis.eligibility import Eligibility
from rankshift.analysis.evidence import Evidence, Target
from rankshift.analysis.facts import MetricReplaced
from rankshift.analysis.option_checks import check_against_evidence
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.required_scores import acceptance_table
from rankshift.analysis.results import COLUMNS, Analysis, Results
from rankshift.analysis.scoring import Resampling, add_cell, score_view
from rankshift.analysis.suspects import add_suspects
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import ALL_FORMULAS, TASKS
from rankshift.analysis.tasks.classes.views import build_views
from rankshift.analysis.tasks.events.task import for_stages
from rankshift.analysis.tasks.events.timelines import with_frame_numbers
from rankshift.analysis.tasks.findings.building import build_views as findings_views
from rankshift.analysis.thin_classes import with_other_classes
from rankshift.analysis.units import text_key
from rankshift.analysis.views import COMMON, TargetView, order_spaces
from rankshift.config.analysis import Options
from rankshift.errors import InputError
from rankshift.process_settings import one_blas_thread
from rankshift.progress import progress
from rankshift.stats.metrics import all_metrics
from rankshift.stats.resampling import BootstrapWeights, GroupSubsets


def analyze(evidence: Evidence, options: Options) -> Analysis:
    """Scores and ranks every model on every target, in every label space and by every metric.

    `report.wording.in_words` makes `Results` of it.
    Raises InputError for bad options, and for a target on which no model can be scored.
    """
    options.check()
    check_against_evidence(options, evidence)
    # Its products are small: more threads spend longer waiting for each other than they save.
    with one_blas_thread():
        return _analyze(evidence, options)


def _analyze(evidence: Evidence, options: Options) -> Analysis:
    tables = TableBuilder()
    evidence = with_frame_numbers(evidence, options.frame_column)
    views = _views(tables, evidence, options)
    options = for_stages(options, views)
    with_ceilings: list[tuple[Ranking, float]] = []
    with progress("Scoring", sum(len(view.cells) for view in views)) as advance:
        for target in evidence.targets:
            if any(view.target is target for view in views):
                with_ceilings += _analyze_target(tables, target, views, options, advance)
    if not with_ceilings:
        raise InputError("no model has predictions to rank\n  Give or train at least one.")
    ranked = [ranking for ranking, _ in with_ceilings]
    spaces = order_spaces([ranking.view for ranking in ranked], options.metric)
    suspect = add_suspects(tables, ranked, options)
    acceptance = acceptance_table(ranked, spaces, suspect, options, evidence.chosen_from)
    eligibility = Eligibility(suspect, acceptance=acceptance)
    _compare_targets(tables, with_ceilings, evidence, options, eligibility)

    for name, task in TASKS.items():
        task.conclude(tables, [ranking for ranking in ranked if ranking.view.task == name])
    _add_spaces(tables, spaces, views)
    add_cohorts(tables, evidence, views, spaces, options)
    in_space = [ranking for ranking in ranked if ranking.view.name == spaces[0]]
    metric = _leading_metric(in_space, options.metric)
    if metric != options.metric:
        tables.caveat(MetricReplaced(options.metric, metric))
    leading = [ranking for ranking in in_space if ranking.metric == metric]
    for ranking in leading:
        recommendation.note_guessing(tables, ranking, in_space)
    _explain_leading(tables, leading)

    frames = {name: tables.frame(name) for name in COLUMNS} | {"acceptance": acceptance}
    frames["verdict"] = _leading_verdict(frames, spaces[0], metric)
    frames["spread"] = cell_means.spread(frames["cells"], frames["scores"])
    frames["transfer"] = cell_means.transfer(frames["cells"], evidence.sources)
    home = recommendation.home_ranking(leading)
    results = Results(
        options=options,
        space=spaces[0],
        metric=metric,
        spaces=spaces,
        metrics=tuple(m for m in ALL_FORMULAS if any(r.metric == m for r in ranked)),
        selected_on=home.target if home else None,
        left_out=dict(evidence.left_out),
        synthetic=evidence.synthetic,
        **frames,
    )
    return Analysis(results, tables.caveats)


def _leading_verdict(frames: Mapping[str, pd.DataFrame], space: str, metric: str) -> pd.DataFrame:
    stand_ins, verdicts = frames["stand_ins"], frames["verdict_by_metric"]
    chosen_by = stand_ins.set_index(["space", "metric"])["chosen_by"].get((space, metric), metric)
    is_leading = (verdicts["space"] == space) & (verdicts["metric"] == chosen_by)
    return verdicts[is_leading].reset_index(drop=True)


def score_cells(evidence: Evidence) -> pd.DataFrame:
    """Each cell's scores, repeats included, with no resampling.

    Columns: target, space, model, fold, seed, part, metric, value. Undefined scores are absent.
    """
    tables = TableBuilder()
    views: list[TargetView] = [*build_views(evidence), *findings_views(tables, evidence)]
    for view in views:
        for cell in view.cells:
            tally = view.scored_cell(cell).tallier(view.units.size).unweighted()
            add_cell(tables, view, cell, all_metrics(tally, view.formulas)[:, 0])
    return tables.frame("cells").drop(columns="repeat")


def _views(tables: TableBuilder, evidence: Evidence, options: Options) -> list[TargetView]:
    """Those of every task, and then those at another class mix."""
    views: list[TargetView] = []
    description.add_inputs(tables, evidence)
    of_tasks = TableBuilder()  # so that the targets' own caveats come first
    for task in TASKS.values():
        views += task.views(of_tasks, evidence, views, options)
    description.add_targets(tables, evidence, views)
    tables.extend(of_tasks)
    tables.caveats += of_tasks.caveats
    plain, mixed = [view for view in views if not view.mix], [view for view in views if view.mix]
    if options.class_mix is not None:
        mixed = class_mix.views_at_mix(plain, options.class_mix) + mixed
    for view in mixed:
        description.add_counts(tables, view)
    sites = Counter(view.name for view in plain + mixed)
    return [replace(view, sites=sites[view.name]) for view in plain + mixed]


def _leading_metric(in_space: Sequence[Ranking], requested: str) -> str:
    """Final targets have no say in it."""
    deciding = [ranking for ranking in in_space if not ranking.view.target.final] or in_space
    scored = Counter(ranking.metric for ranking in deciding for _ in ranking.models)
    return TASKS[in_space[0].view.task].leading_metric(requested, scored)


def _add_spaces(tables: TableBuilder, spaces: Sequence[str], views: Sequence[TargetView]) -> None:
    for space in spaces:
        view = next(view for view in views if view.name == space)
        row = {"base": view.space_name, "mix": view.mix_name, "task": view.task}
        tables.add("label_spaces", space=space, yes_no=view.task == "yes_no", **row)


def _analyze_target(
    tables: TableBuilder,
    target: Target,
    all_views: Sequence[TargetView],
    options: Options,
    advance: Callable[[int], None],
) -> list[tuple[Ranking, float]]:
    """One target in each of its spaces. Returns its rankings, each with its noise ceiling."""
    views = [view for view in all_views if view.target is target]
    units = views[0].units
    draws = BootstrapWeights(units.streams, options.resamples, options.seed)
    unit = "items" if description.ungrouped(target) == description.size(target) else "groups"
    ranked = []
    for view in views:
        subsets = GroupSubsets(view.present, units.size, [options.seed, text_key(target.name), 2])
        resampling = Resampling(draws, subsets, class_mix.mixes_for_gaps(view, all_views))
        task = TASKS[view.task]
        scored = score_view(view, resampling, tables, advance, task.recorder)
        for metric, ranking in with_other_classes(view, scored.rankings).items():
            rankings.add_ranking(tables, ranking, unit)
            selection.add_budget(tables, ranking, subsets.sizes, scored.subsets[metric])
            ranked.append((ranking, agreement.add_ceiling(tables, ranking, scored.subsets[metric])))
        by_metric = {metric: ranking.resampled for metric, ranking in scored.rankings.items()}
        agreement.add_within(tables, "metric", view.key, by_metric)
        for (kind, metric), by_slice in scored.slices.items():
            agreement.add_within(tables, kind, view.key | {"metric": metric}, by_slice)
        if not view.mix:
            task.add_details(tables, view, scored.rankings, options)
        if not (view.mix or view.is_pooled):  # subgroups and leaks are of items
            for column in options.subgroups:
                slices.add_subgroups(tables, view, column, scored.rankings)
            slices.add_leaks(tables, view)
            if target.readers and not view.name.endswith(COMMON):
                add_readers(tables, view, draws, options)
    if target.readers:
        note_unscored_readers(tables, views)
    for metric in ALL_FORMULAS:
        by_space = {r.view.name: r.resampled for r, _ in ranked if r.metric == metric}
        agreement.add_within(tables, "space", {"target": target.name, "metric": metric}, by_space)
    return ranked


def _compare_targets(
    tables: TableBuilder,
    ranked: Sequence[tuple[Ranking, float]],
    evidence: Evidence,
    options: Options,
    shared: Eligibility,
) -> None:
    spaces, families = defaultdict(list), defaultdict(list)
    for ranking, ceiling in ranked:
        spaces[ranking.view.name].append(ranking)
        families[ranking.view.name, ranking.metric].append((ranking, ceiling))
    # At a final target's class mix, its labels would steer the choice.
    final = {target.name for target in evidence.targets if target.final}
    choosing = [name for name, in_space in spaces.items() if in_space[0].view.mix_name not in final]
    equal_mix = reversals.EqualMixScores()
    for (space, metric), family in families.items():
        by_target, ceilings = zip(*family, strict=True)
        agreement.add_between_targets(tables, by_target, ceilings)
        reversals.add_reversals(tables, by_target, equal_mix)
        class_mix.add_gaps(tables, by_target)
        if space in choosing:
            eligibility = recommendation.eligibility_by(metric, spaces[space], shared)
            selection.add_rules(tables, by_target, evidence.sources, eligibility)
    scored = [t for t in evidence.targets if any(r.view.target is t for r, _ in ranked)]
    for space in choosing:
        selection.add_selection(tables, spaces[space])
        recommendation.add_verdicts(tables, spaces[space], scored, options, shared)


def _explain_leading(tables: TableBuilder, leading: Sequence[Ranking]) -> None:
    """Adds what is given for the leading space and metric alone."""
    views = [ranking.view for ranking in leading]
    for ranking in leading:
        rankings.note_unreliable(tables, ranking)
    class_mix.note_differing_mixes(tables, views)
    for view in views:
        class_mix.note_cap(tables, view)
    if views[0].exclusive:
        reversals.add_disagreements(tables, leading)
