"""The task of several findings: macro scores, and each finding's own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from rankshift.analysis import description, facts
from rankshift.analysis.evidence import Evidence
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.slices import score_subset
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.findings.building import build_views
from rankshift.analysis.tasks.findings.thresholds import with_thresholds
from rankshift.analysis.tasks.findings.views import ONE_FINDING_FORMULAS, FindingsView
from rankshift.analysis.tasks.protocol import Task
from rankshift.analysis.tasks.yes_no.details import add_curves
from rankshift.analysis.tasks.yes_no.promises import falling_short
from rankshift.analysis.views import COMMON, TargetView
from rankshift.config.analysis import Options
from rankshift.config.events import OF_VIDEOS
from rankshift.errors import Faults, InputError, option, suggest
from rankshift.stats.findings import FINDING_FORMULAS

PREVALENCE_RATIO = 2  # from which on a finding is said to be commoner on one target
# Options that ask for something that several findings don't have.
_FOREIGN = ("positive", "order", "class_mix", "prevalence", "per_group", "interval")


class FindingsTask(Task):
    formulas = FINDING_FORMULAS
    sums_over_classes = True

    def views(
        self,
        tables: TableBuilder,
        evidence: Evidence,
        earlier: Sequence[TargetView],
        options: Options,
    ) -> list[FindingsView]:
        if not any(target.findings for target in evidence.targets):
            if "mean_average_precision" in options.asked_metrics:
                raise InputError(
                    "mean_average_precision is a metric of several findings\n  Add "
                    f"{option('--findings')}, or for yes or no, use average_precision."
                )
            return []
        check_options(options)
        by_space = defaultdict(list)
        for view in build_views(tables, evidence, options.finding):
            by_space[view.name].append(view)
        views = [
            view
            for in_space in by_space.values()
            for view in with_thresholds(tables, in_space, evidence, options)
        ]
        ranked = description.ranked_models(evidence)
        for view in views:
            description.add_counts(tables, view)
            if not view.name.endswith(COMMON):
                description.note_models(tables, view, ranked)
                if view.thin_classes:
                    tables.caveat(facts.RareFindings(view.thin_classes, target=view.target.name))
        _note_prevalences(tables, next(iter(by_space.values()), []))
        return views

    def chance_metric(self, metric: str) -> str:
        return "mauroc" if self.formulas[metric].of_scores else "balanced_accuracy"

    def leading_metric(self, requested: str, scored: Mapping[str, int]) -> str:
        """Calls without scores have only the metrics of decisions."""
        most = max(scored.values())
        return next(metric for metric in (requested, *self.formulas) if scored.get(metric) == most)

    def for_each_class(self, view: FindingsView, metric: str) -> Mapping[str, Ranking]:
        if metric not in ONE_FINDING_FORMULAS:
            return {}
        by_finding = {name: score_subset(view.of_finding(name)).rankings for name in view.labels}
        return {name: found[metric] for name, found in by_finding.items() if metric in found}

    def add_details(
        self,
        tables: TableBuilder,
        view: FindingsView,
        rankings: Mapping[str, Ranking],
        options: Options,
    ) -> None:
        if view.name.endswith(COMMON):  # They would repeat those of all findings.
            return
        short: dict[str, list[str]] = {}
        for finding, (positives, groups) in view.class_sizes.items():
            one = view.of_finding(finding)
            sizes = {"positives": positives, "groups": groups, "items": len(one.all_items.rows)}
            for metric, ranking in score_subset(one).rankings.items():
                row = ranking.score_columns | sizes | {"rank": ranking.resampled.ranks[0]}
                tables.add("findings", **ranking.key, finding=finding, **row)
                if view.promise and view.promise.metric == metric:
                    short[finding] = falling_short(ranking, view.promise)
            add_curves(tables, one)
        if view.promise and (short := {name: models for name, models in short.items() if models}):
            tables.caveat(facts.FindingsFallShort(*view.promise, short, target=view.target.name))


def check_options(options: Options) -> None:
    """Raises InputError for those that several findings can't answer."""
    faults = Faults()
    for name in _FOREIGN:
        if getattr(options, name):
            flag = option("--" + name.replace("_", "-"))
            faults.add(f"{flag} doesn't apply to several findings\n  Leave it out.")
    known: dict[str, list[str]] = {options.metric: list(FINDING_FORMULAS)}
    for metric in options.good_enough:
        known.setdefault(metric, [*FINDING_FORMULAS, *ONE_FINDING_FORMULAS])
    for metric, valid in known.items():
        if metric not in valid and metric not in OF_VIDEOS:
            faults.add(f"several findings have no metric {metric}\n  {suggest(metric, valid)}")
    faults.raise_any()


def _note_prevalences(tables: TableBuilder, views: Sequence[FindingsView]) -> None:
    """Names the finding whose share differs most between two targets, if that is much."""
    shares = {}
    for view in views:
        for name, ((negatives, _), (positives, _)) in view.sides().items():
            if name not in view.thin_classes:
                shares[name, view.target.name] = positives / (positives + negatives)
    pairs = [
        (a, b) for a, b in combinations(sorted(shares, key=shares.__getitem__), 2) if a[0] == b[0]
    ]
    if pairs := [(a, b) for a, b in pairs if shares[b] >= PREVALENCE_RATIO * shares[a]]:
        a, b = max(pairs, key=lambda pair: shares[pair[1]] - shares[pair[0]])
        tables.caveat(facts.PrevalenceDiffers(a[0], {a[1]: shares[a], b[1]: shares[b]}))
