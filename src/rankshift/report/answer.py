"""The answer in a few sentences, each read off the result tables."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rankshift.analysis.results import Results
from rankshift.report.context import Context
from rankshift.report.view import View, leading_view
from rankshift.report.words import RULE_NAMES, count, gap, listing, metric_name, ordinal
from rankshift.stats.ranks import RULES, winners

MOST_TARGETS = 4  # that get a sentence each
# The kinds of caveat that weaken the answer, the gravest first. The others only inform.
WEAKNESSES = {
    "synthetic": "the data are synthetic and say nothing about real images",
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
    "one_seed": "each model has one seed, so the noise of training is in no interval",
}
PARTIAL = "These results are partial: some cells failed, so the best model may be missing."


def answer(results: Results, context: Context | None = None) -> list[str]:
    """Plain text. It leaves the details of each caveat to `results.warnings`."""
    context = context or Context()
    return [*findings(leading_view(results)), *weaknesses(results, context), *context.caveats]


def findings(view: View) -> list[str]:
    if not view.scores:
        return [f"No model has a score for {view.measure}, so the data can't tell which to choose."]
    return [*verdict(view), *_over_targets(view), *_agreement(view), *_other_metrics(view)]


def verdict(view: View) -> Iterator[str]:
    """The choice, how sure it is, and whether it holds on the other targets."""
    home = _home(view)
    if home is None:
        yield "Only final targets are scored here, and these never choose a model."
        for target in list(view.scores)[:MOST_TARGETS]:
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
        outlook = _outlook(view, home)
        yield f"Choosing by {view.measure} on {home} {picks} {listing(chosen)}{outlook}."
        yield (
            f"{'It scores' if len(chosen) == 1 else 'Each scores'} {score}, which is optimistic, "
            f"as that target made the choice. {_rivals(view, home)}"
        )

    def urgency(target: str) -> tuple[bool, float]:
        values = view.scores[target]["value"]
        return target not in view.final, values.reindex(chosen).fillna(0).mean() - values.max()

    others = sorted((target for target in view.scores if target != home), key=urgency)
    told = max(MOST_TARGETS - 1, sum(target in view.final for target in others))
    told = len(others) if len(others) <= told + 1 else told
    for target in others[:told]:
        yield _elsewhere(view, chosen, target)
    if rest := others[told:]:
        own = [view.scores[target].reindex(chosen) for target in rest]
        first = sum(table["best"].eq(True).all() for table in own)
        behind = sum(table["near_best"].eq(False).any() for table in own)
        yield (
            f"Of the {len(rest)} remaining targets, the choice ranks first on {first} and is "
            f"clearly behind on {behind}."
        )
    if not others:
        yield f"No other target is scored{view.within}, so the data can't tell if the choice holds."


def weaknesses(results: Results, context: Context) -> list[str]:
    kinds = {*results.caveats["kind"], *["synthetic"] * results.synthetic}
    reasons = [reason for kind, reason in WEAKNESSES.items() if kind in kinds]
    summary = [f"What weakens this: {'; '.join(reasons)}."] if reasons else []
    return [PARTIAL] * context.partial + summary


def _home(view: View) -> str | None:
    return next((target for target in view.scores if target not in view.final), None)


def _outlook(view: View, home: str) -> str:
    """The end of the headline, for a reader who reads no further."""
    chosen = view.winners(home)
    others = {
        target: table.reindex(chosen) for target, table in view.scores.items() if target != home
    }
    if behind := [target for target, own in others.items() if own["near_best"].eq(False).all()]:
        return f", but that choice does not hold on {listing(behind, 3)}"
    near = [set(table.index[table["near_best"].astype(bool)]) for table in view.scores.values()]
    if len(near[0].intersection(*near)) == len(view.models) > len(chosen):
        return ", but the data can't tell the models apart"
    if others and all(own["best"].eq(True).all() for own in others.values()):
        close = bool(near[0].intersection(*near) - set(chosen))
        lead = ", though its lead is within noise" * close
        return f", and that choice holds on {listing(others, 3)}{lead}"
    return ", but the data can't tell whether that choice holds everywhere" * bool(others)


def _score(view: View, target: str, model: str) -> str:
    value, low, high = view.scores[target].loc[model, ["value", "low", "high"]]
    if pd.isna(low + high):
        return f"{value:z.3f} (no interval)"
    return f"{value:z.3f} (95% interval over {view.varied(target)}: {low:z.3f} to {high:z.3f})"


def _rivals(view: View, target: str) -> str:
    table, chosen = view.scores[target], view.winners(target)
    near = [name for name in table.index[table["near_best"].astype(bool)] if name not in chosen]
    it = "it" if len(chosen) == 1 else "them"
    if len(table) == 1:
        return ""
    if len(near) + len(chosen) == len(table):
        return f"The data can't tell which of the {len(table)} models is best there."
    if near:
        return f"The data can't tell {it} from {listing(near)} there."
    return f"Every other model is clearly behind {it} there."


def _elsewhere(view: View, chosen: list[str], target: str) -> str:
    table = view.scores[target]
    place = f"the final target {target}" if target in view.final else target
    if absent := [name for name in chosen if name not in table.index]:
        return f"On {place} there is no score for {listing(absent)}, so the choice is untested."
    own, best = table.loc[chosen], view.winners(target)
    if len(table) == 1:
        return f"On {place} it scores {_score(view, target, chosen[0])}."
    if len(chosen) > 1:
        if own["best"].all():
            return f"On {place}, the tied models rank first too."
        ranks = listing(f"{name} {ordinal(rank)}" for name, rank in own["rank"].items())
        behind = listing(own.index[~own["near_best"].astype(bool)])
        sure = f"Clearly behind it: {behind}." if behind else "That is within noise."
        return (
            f"On {place} the tied models rank {ranks} of {len(table)}, on average "
            f"{gap(table['value'].max() - own['value'].mean())} below {best[0]}. {sure}"
        )

    (model,) = chosen
    if model in best:
        first = "first" if len(best) == 1 else "joint first"
        return (
            f"On {place}, {model} ranks {first} too, with "
            f"{_score(view, target, model)}. {_rivals(view, target)}"
        )
    pairs = view.rows("differences", target=target)
    pairs = pairs[pairs["model_a"].isin(best) & (pairs["model_b"] == model)]
    pair = pairs.sort_values("distinct", kind="stable").iloc[0]  # of tied winners, the least sure
    interval = (
        f" (95% interval over {view.varied(target)}, for all pairs at once: "
        f"{pair['low_all']:z.3f} to {pair['high_all']:z.3f})"
    ) * bool(pd.notna(pair["low_all"]))
    sure = (
        "The data can't tell the two apart." if own["near_best"].all() else "That is beyond noise."
    )
    return (
        f"On {place}, {model} ranks {ordinal(own['rank'].iloc[0])} of {len(table)} and scores "
        f"{gap(pair['difference'])} below the best, {pair['model_a']}{interval}. {sure}"
    )


def _over_targets(view: View) -> Iterator[str]:
    """What each rule would take to a new site, having seen every target that may choose."""
    seen = {name: table["value"] for name, table in view.scores.items() if name not in view.final}
    scores = pd.DataFrame(seen).dropna()
    if min(scores.shape) < 2:
        return
    rules: dict[str, list[str]] = {}
    for name, merit in RULES.items():
        rule = f"the {RULE_NAMES[name].removesuffix(' elsewhere')}"
        picked = scores.index[winners(merit(scores.to_numpy(float).T))]
        rules.setdefault(listing(picked) + " (tied)" * (len(picked) > 1), []).append(rule)
    picks = (f"{listing(own)} pick{'s' * (len(own) == 1)} {name}" for name, own in rules.items())
    yield f"Choosing on {listing(seen, 4)} together, {'; '.join(picks)}."


def _agreement(view: View) -> Iterator[str]:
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
    opening = (
        f"Between the rankings on {between}, Spearman's rho is {rho} ({ceiling})."
        if len(pairs) == 1
        else f"Between targets, Spearman's rho runs from {rho} ({between}; {ceiling}) to {highest}."
        if rho != highest
        else f"Between any two targets' rankings, Spearman's rho is {rho}."
    )
    swaps = view.rows("reversals")
    sure = swaps[swaps["significant"].astype(bool)]
    number = len({frozenset(pair) for pair in zip(sure["model_a"], sure["model_b"], strict=True)})
    if number:
        yield f"{opening} The order of {count(number, 'pair')} of models reverses beyond noise."
    else:
        yield opening + " Every swap of two models is within noise." * bool(len(swaps))


def _other_metrics(view: View) -> Iterator[str]:
    home = _home(view)
    if home is None or len(view.scores[home]) < 2:
        return
    same = False
    differing: dict[str, list[str]] = {}
    views = [replace(view, metric=metric) for metric in view.results.metrics]
    for other in views:
        # A metric that leaves the chosen model unscored, as mAUROC may, has no say on it.
        if other.metric == view.metric or not _scores_all(other, home, view.winners(home)):
            continue
        if set(other.winners(home)) == set(view.winners(home)):
            same = True
        else:
            picked = listing(other.winners(home))
            differing.setdefault(picked, []).append(metric_name(other.metric))
    if differing:
        picks = (
            f"{listing(metrics, 8)} pick{'s' * (len(metrics) == 1)} {name}"
            for name, metrics in differing.items()
        )
        yield f"The metric matters on {home}: {'; '.join(picks)}."
    elif same:
        yield f"Every other metric makes the same choice on {home}."
    if varying := [
        target
        for target in view.scores
        if target != home
        and any(
            set(other.winners(target)) != set(view.winners(target))
            for other in views
            if _scores_all(other, target, view.winners(target))
        )
    ]:
        yield f"On {listing(varying, 3)}, the winner depends on the metric."


def _scores_all(view: View, target: str, models: list[str]) -> bool:
    return target in view.scores and set(models) <= set(view.scores[target].index)
