"""The answer in a few sentences, each derived from the result tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from rankshift.analysis.names import metric_name
from rankshift.analysis.results import Results
from rankshift.report.context import Context
from rankshift.report.verdict import verdict
from rankshift.report.view import ReportView, leading_view
from rankshift.report.words import RULE_NAMES, count, listing
from rankshift.report.yes_no import clinical_findings
from rankshift.stats.ranks import RULES, winners

# The kinds of caveat that weaken the answer, the most serious first. The others only inform.
WEAKNESSES = {
    "synthetic": "the data are synthetic and say nothing about real images",
    "class_order": "some model's classes seem to be in the wrong order",
    "leak": "items leak from training",
    "perfect": "a model makes no error, so it may have seen the items in training",
    "guessing": "on some target, no model is shown to beat guessing",
    "falls_short": "some thresholds miss what they were set for",
    "few_positives": "a threshold rests on few patients",
    "threshold": "results are optimistic where the thresholds were set",
    "unreliable": "some intervals are unreliable",
    "left_out": "some models are not ranked",
    "unequal_cells": "models rest on unequal folds or parts",
    "no_groups": "items have no known group, so intervals are too narrow",
    "few_groups": "there are few groups",
    "thin_classes": "some classes rest on very few groups",
    "classes_differ": "targets differ in their classes",
    "class_mix": "targets differ in their class mix",
    "cap": "a cap changed a target's class mix",
    "unequal_seeds": "models have unequal numbers of seeds",
    "one_seed": "with one seed, intervals leave out variation between training runs",
}
PARTIAL = "These results are partial: some cells failed, so the best model may be missing."


def answer(results: Results, context: Context | None = None) -> list[str]:
    """The report's opening sentences, as plain text. `results.warnings` details each caveat."""
    context = context or Context()
    return [
        *findings(leading_view(results)),
        *context.unlabelled_answers,
        *weaknesses(results, context),
        *context.caveats,
    ]


def findings(view: ReportView) -> list[str]:
    if not view.scores:
        return [f"No model has a score for {view.measure}, so the data can't tell which to choose."]
    steps = verdict, _selection_rules, clinical_findings, _agreement, _other_metrics
    return [sentence for step in steps for sentence in step(view)]


def weaknesses(results: Results, context: Context) -> list[str]:
    kinds = {"synthetic" if results.synthetic else "", *results.caveats["kind"]}
    reasons = [reason for kind, reason in WEAKNESSES.items() if kind in kinds]
    summary = [f"What weakens this: {'; '.join(reasons)}."] if reasons else []
    return [PARTIAL, *summary] if context.partial else summary


def _selection_target(view: ReportView) -> str | None:
    return next((target for target in view.scores if target not in view.final), None)


def _selection_rules(view: ReportView) -> Iterator[str]:
    """What each selection rule picks, given every target that may select, if they differ."""
    seen = {name: view.eligible(name)["value"] for name in view.scores if name not in view.final}
    scores = pd.DataFrame(seen).dropna()
    if min(scores.shape) < 2 or view.rows("verdict_by_metric").empty:
        return
    rules = defaultdict(list)
    for name, criterion in RULES.items():
        rule = f"the {RULE_NAMES[name].removesuffix(' elsewhere')}"
        picked = scores.index[winners(criterion(scores.to_numpy(float).T))]
        rules[f"{listing(picked)} (tied)" if len(picked) > 1 else listing(picked)].append(rule)
    if len(rules) > 1:
        yield f"The rule matters: {_picks(rules)}."


def _picks(by_model: Mapping[str, list[str]]) -> str:
    """Such as "MCC picks a; macro F1 and mAUROC pick b"."""
    return "; ".join(
        f"{listing(criteria, 8)} {'picks' if len(criteria) == 1 else 'pick'} {model}"
        for model, criteria in by_model.items()
    )


def _agreement(view: ReportView) -> Iterator[str]:
    pairs = view.rows("agreement").dropna(subset="spearman").sort_values("spearman", kind="stable")
    if pairs.empty:
        yield from filter(None, [reversal_summary(view)])
        return
    worst = pairs.iloc[0]
    between = f"{worst['target_a']} and {worst['target_b']}"
    ceiling = (
        "at least one of them is too small or noisy for a noise ceiling"
        if pd.isna(worst["ceiling"])
        else f"noise ceiling {worst['ceiling']:.2f}"
    )
    rho = f"{worst['spearman']:z.2f}"
    highest = f"{pairs['spearman'].iloc[-1]:z.2f}"
    if len(pairs) == 1:
        opening = f"Between the rankings on {between}, Spearman's rho is {rho} ({ceiling})."
    elif rho == highest:
        opening = f"Between any two targets' rankings, Spearman's rho is {rho}."
    else:
        opening = f"Between targets, Spearman's rho runs from {rho} ({between}; {ceiling}) "
        opening += f"to {highest}."
    yield f"{opening} {reversal_summary(view)}".strip()


def reversal_summary(view: ReportView) -> str:
    """How many swaps are beyond noise, and whether the class mix explains them. May be ""."""
    swaps = view.rows("reversals")
    sure = swaps[swaps["significant"].astype(bool)]
    if sure.empty:
        return "No swap of two models is shown to be beyond noise." if len(swaps) else ""

    def pairs(rows: pd.DataFrame) -> int:
        return len(set(map(frozenset, rows[["model_a", "model_b"]].to_numpy())))

    opening = f"The order of {count(pairs(sure), 'pair')} of models reverses beyond noise."
    remaining = pairs(sure[sure["survives_equal_mix"].astype(bool)])
    if sure["equal_mix_a"].isna().all():
        return opening
    if remaining:
        return (
            f"{opening} For {remaining:,} it still does at an equal class mix, so those models "
            "behave differently within classes."
        )
    if "class_mix" in set(view.results.caveats["kind"]):
        return (
            f"{opening} No reversal remains at an equal class mix, so the targets' different "
            "class mix may be the whole cause."
        )
    return f"{opening} At an equal class mix, none remains beyond noise."


def _other_metrics(view: ReportView) -> Iterator[str]:
    home = _selection_target(view)
    if home is None or len(view.eligible(home)) < 2:
        return
    # Thresholds that are set for one sensitivity leave nothing to choose by in it.
    skipped = {view.metric, *view.results.promises["metric"]}
    others = [replace(view, metric=name) for name in view.metrics if name not in skipped]

    def comparable(target: str) -> list[ReportView]:
        """Leaves out a metric that has no score for the winner, as mAUROC may."""
        scored = (other for other in others if target in other.scores and other.winners(target))
        return [o for o in scored if set(view.winners(target)) <= set(o.scores[target].index)]

    def disagreeing(target: str) -> list[ReportView]:
        chosen = set(view.winners(target))
        return [other for other in comparable(target) if set(other.winners(target)) != chosen]

    metrics = defaultdict(list)
    for other in disagreeing(home):
        metrics[listing(other.winners(home))].append(metric_name(other.metric))
    if metrics:
        yield f"The metric matters on {home}: {_picks(metrics)}."
    elif comparable(home):
        yield f"Every other metric makes the same choice on {home}."
    if varying := [target for target in view.scores if target != home and disagreeing(target)]:
        yield f"On {listing(varying, 3)}, the winner depends on the metric."
