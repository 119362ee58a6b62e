"""The answer in a few sentences, each derived from the result tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from rankshift.analysis.results import Results
from rankshift.report.context import Context
from rankshift.report.view import ReportView, leading_view
from rankshift.report.words import RULE_NAMES, count, gap, listing, metric_name, ordinal
from rankshift.stats.ranks import RULES, winners

MAX_TARGETS = 4  # that get a sentence each
# The kinds of caveat that weaken the answer, the most serious first. The others only inform.
WEAKNESSES = {
    "synthetic": "the data are synthetic and say nothing about real images",
    "class_order": "some model's classes seem to be in the wrong order",
    "leak": "items leak from training",
    "perfect": "a model makes no error, so it may have seen the items in training",
    "guessing": "on some target, no model is shown to beat guessing",
    "left_out": "some models are not ranked",
    "unequal_cells": "models rest on unequal folds or parts",
    "no_groups": "items have no known group, so intervals are too narrow",
    "few_groups": "there are few groups",
    "thin_classes": "some classes rest on very few groups",
    "classes_differ": "targets differ in their classes",
    "unequal_seeds": "models have unequal numbers of seeds",
    "one_seed": "each model has one seed, so intervals leave out variation between training runs",
}
PARTIAL = "These results are partial: some cells failed, so the best model may be missing."


def answer(results: Results, context: Context | None = None) -> list[str]:
    """The report's opening sentences, as plain text. `results.warnings` details each caveat."""
    context = context or Context()
    return [*findings(leading_view(results)), *weaknesses(results, context), *context.caveats]


def findings(view: ReportView) -> list[str]:
    if not view.scores:
        return [f"No model has a score for {view.measure}, so the data can't tell which to choose."]
    return [*verdict(view), *_selection_rules(view), *_agreement(view), *_other_metrics(view)]


def verdict(view: ReportView) -> Iterator[str]:
    """The choice, how sure it is, and whether it holds on the other targets."""
    home = _selection_target(view)
    if home is None:
        yield "Only final targets are scored here, and these never choose a model."
        for target in list(view.scores)[:MAX_TARGETS]:
            yield (
                f"On {target} the best {view.measure} is that of {listing(view.winners(target))}: "
                f"{_score(view, target, view.winners(target)[0])}. {_rivals(view, target)}"
            ).strip()
        return

    chosen = view.winners(home)
    score = _score(view, home, chosen[0])
    if len(view.scores[home]) == 1:
        yield f"{chosen[0]} is the only model ranked on {home}. Its {view.measure} is {score}."
    else:
        picks = "picks" if len(chosen) == 1 else "gives a tie between"
        outlook = _headline_ending(view, home)
        yield f"Choosing by {view.measure} on {home} {picks} {listing(chosen)}{outlook}."
        yield (
            f"{'It scores' if len(chosen) == 1 else 'Each scores'} {score}, which is optimistic, "
            f"as that target made the choice. {_rivals(view, home)}"
        )

    def priority(target: str) -> tuple[bool, float]:
        values = view.scores[target]["value"]
        return target not in view.final, values.reindex(chosen).fillna(0).mean() - values.max()

    others = sorted((target for target in view.scores if target != home), key=priority)
    shown = max(MAX_TARGETS - 1, sum(target in view.final for target in others))
    shown = len(others) if len(others) <= shown + 1 else shown  # never summarise just one
    for target in others[:shown]:
        yield _on_other_target(view, chosen, target)
    if rest := others[shown:]:
        tables = [view.scores[target].reindex(chosen) for target in rest]
        first = sum(table["best"].eq(True).all() for table in tables)
        behind = sum(table["near_best"].eq(False).any() for table in tables)
        yield (
            f"Of the {len(rest)} remaining targets, the choice ranks first on {first} and is "
            f"clearly behind on {behind}."
        )
    if not others:
        yield f"No other target is scored{view.within}, so the data can't tell if the choice holds."


def weaknesses(results: Results, context: Context) -> list[str]:
    kinds = {"synthetic" if results.synthetic else "", *results.caveats["kind"]}
    reasons = [reason for kind, reason in WEAKNESSES.items() if kind in kinds]
    summary = [f"What weakens this: {'; '.join(reasons)}."] if reasons else []
    return [PARTIAL, *summary] if context.partial else summary


def _selection_target(view: ReportView) -> str | None:
    return next((target for target in view.scores if target not in view.final), None)


def _headline_ending(view: ReportView, home: str) -> str:
    """The end of the headline: whether the choice holds on the other targets."""
    chosen = view.winners(home)
    others = {name: table.reindex(chosen) for name, table in view.scores.items() if name != home}
    if behind := [name for name, rows in others.items() if rows["near_best"].eq(False).all()]:
        return f", but that choice does not hold on {listing(behind, 3)}"
    near_best = set.intersection(*(set(view.near_best(target)) for target in view.scores))
    if len(near_best) == len(view.models) > len(chosen):
        return ", but the data can't tell the models apart"
    if others and all(rows["best"].eq(True).all() for rows in others.values()):
        lead = ", though its lead is within noise" if near_best - set(chosen) else ""
        return f", and that choice holds on {listing(others, 3)}{lead}"
    return ", but the data can't tell whether that choice holds everywhere" if others else ""


def _score(view: ReportView, target: str, model: str) -> str:
    value, low, high = view.scores[target].loc[model, ["value", "low", "high"]]
    if pd.isna(low + high):
        return f"{value:z.3f} (no interval)"
    return f"{value:z.3f} (95% interval over {view.varied(target)}: {low:z.3f} to {high:z.3f})"


def _rivals(view: ReportView, target: str) -> str:
    """Which models can't be told apart from the winner on a target."""
    table, chosen = view.scores[target], view.winners(target)
    near = [name for name in view.near_best(target) if name not in chosen]
    it = "it" if len(chosen) == 1 else "them"
    if len(table) == 1:
        return ""
    if len(near) + len(chosen) == len(table):
        return f"The data can't tell which of the {len(table)} models is best there."
    if near:
        return f"The data can't tell {it} from {listing(near)} there."
    return f"Every other model is clearly behind {it} there."


def _on_other_target(view: ReportView, chosen: list[str], target: str) -> str:
    """How the chosen models do on another target."""
    table = view.scores[target]
    where = f"the final target {target}" if target in view.final else target
    if absent := [name for name in chosen if name not in table.index]:
        return f"On {where} there is no score for {listing(absent)}, so the choice is untested."
    rows, best = table.loc[chosen], view.winners(target)
    if len(table) == 1:
        return f"On {where} it scores {_score(view, target, chosen[0])}."
    if len(chosen) > 1:
        if rows["best"].all():
            return f"On {where}, the tied models rank first too."
        ranks = listing(f"{name} {ordinal(rank)}" for name, rank in rows["rank"].items())
        behind = listing(rows.index[~rows["near_best"].astype(bool)])
        certainty = f"Clearly behind it: {behind}." if behind else "That is within noise."
        return (
            f"On {where} the tied models rank {ranks} of {len(table)}, on average "
            f"{gap(table['value'].max() - rows['value'].mean())} below {best[0]}. {certainty}"
        )

    (model,) = chosen
    if model in best:
        first = "first" if len(best) == 1 else "joint first"
        return (
            f"On {where}, {model} ranks {first} too, with "
            f"{_score(view, target, model)}. {_rivals(view, target)}"
        )
    pairs = view.rows("differences", target=target)
    pairs = pairs[pairs["model_a"].isin(best) & (pairs["model_b"] == model)]
    pair = pairs.sort_values("distinct", kind="stable").iloc[0]  # of tied winners, the least sure
    interval = ""
    if pd.notna(pair["low_all"]):
        interval = f" (95% interval over {view.varied(target)}, for all pairs at once: "
        interval += f"{pair['low_all']:z.3f} to {pair['high_all']:z.3f})"
    near = model in view.near_best(target)
    certainty = "The data can't tell the two apart." if near else "That is beyond noise."
    return (
        f"On {where}, {model} ranks {ordinal(rows['rank'].iloc[0])} of {len(table)} and scores "
        f"{gap(pair['difference'])} below the best, {pair['model_a']}{interval}. {certainty}"
    )


def _selection_rules(view: ReportView) -> Iterator[str]:
    """What each selection rule picks, given every target that may select."""
    seen = {name: table["value"] for name, table in view.scores.items() if name not in view.final}
    scores = pd.DataFrame(seen).dropna()
    if min(scores.shape) < 2:
        return
    rules = defaultdict(list)
    for name, criterion in RULES.items():
        rule = f"the {RULE_NAMES[name].removesuffix(' elsewhere')}"
        picked = scores.index[winners(criterion(scores.to_numpy(float).T))]
        rules[f"{listing(picked)} (tied)" if len(picked) > 1 else listing(picked)].append(rule)
    yield f"Choosing on {listing(seen, 4)} together, {_picks(rules)}."


def _picks(by_model: Mapping[str, list[str]]) -> str:
    """Such as "MCC picks a; macro F1 and mAUROC pick b"."""
    return "; ".join(
        f"{listing(criteria, 8)} {'picks' if len(criteria) == 1 else 'pick'} {model}"
        for model, criteria in by_model.items()
    )


def _agreement(view: ReportView) -> Iterator[str]:
    pairs = view.rows("agreement").dropna(subset="spearman").sort_values("spearman", kind="stable")
    if pairs.empty:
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
    swaps = view.rows("reversals")
    reversals = swaps[swaps["significant"].astype(bool)]
    if number := len(set(map(frozenset, reversals[["model_a", "model_b"]].to_numpy()))):
        yield f"{opening} The order of {count(number, 'pair')} of models reverses beyond noise."
    else:
        yield f"{opening} Every swap of two models is within noise." if len(swaps) else opening


def _other_metrics(view: ReportView) -> Iterator[str]:
    home = _selection_target(view)
    if home is None or len(view.scores[home]) < 2:
        return
    others = [replace(view, metric=name) for name in view.results.metrics if name != view.metric]

    def comparable(target: str) -> list[ReportView]:
        """Leaves out a metric that has no score for the winner, as mAUROC may."""
        scored = (other for other in others if target in other.scores)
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
