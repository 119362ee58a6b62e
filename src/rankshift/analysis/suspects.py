"""Scores that more likely come from a leak or a faulty file than from the model."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rankshift.analysis.facts import NearlyConstant, Perfect, Suspect
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.config.analysis import Options
from rankshift.stats.intervals import TAIL, TIED

PERFECT, CONSTANT = "perfect", "constant"  # the kinds in `Results.suspects`
MIN_ITEMS = 100  # on fewer, a sound model may well make no error, or give one answer
NEARLY_ALL = 0.99  # of a model's calls
MOST = 0.95  # a class with a larger share of the truth may fairly get nearly all calls

ByTarget = Mapping[str, Mapping[str, Ranking]]  # and then by metric


def add_suspects(
    tables: TableBuilder, rankings: Sequence[Ranking], options: Options
) -> dict[str, set[str]]:
    """Adds both kinds, and returns by target the models whose scores there must steer nothing."""
    finest = _finest(rankings)
    for target, model, label, called, items in _nearly_constant(tables, finest):
        row = {"label": label, "called": called, "items": items}
        tables.add("suspects", target=target, model=model, kind=CONSTANT, **row)
        tables.caveat(NearlyConstant(model, label, called, items, target=target))
    found: dict[str, set[str]] = {}
    for target, by_metric in finest.items():
        ranking = _by_decisions(by_metric)
        too_good = _too_good(ranking, finest, options.margin)
        if models := [model for model in too_good if model not in options.trust]:
            found[target] = set(models)
            row = {"label": "", "called": np.nan, "items": len(ranking.view.all_items.rows)}
            tables.add("suspects", target=target, model=models, kind=PERFECT, **row)
            tables.caveat(Suspect(models, target=target))
    for ranking in (r for r in rankings if r.metric == "macro_f1"):
        aside = found.get(ranking.target, ())
        if models := [model for model in _perfect(ranking) if model not in aside]:
            tables.caveat(Perfect(models, target=ranking.target))
    return found


def _finest(rankings: Sequence[Ranking]) -> ByTarget:
    """Each target in the label space with the most models, and then the most classes."""
    plain = [r for r in rankings if r.metric == "macro_f1" and not r.view.mix]
    by_size = sorted(plain, key=lambda r: (-len(r.models), -len(r.view.labels)))
    views = {r.target: next(o.view for o in by_size if o.target == r.target) for r in plain}
    return {name: {r.metric: r for r in rankings if r.view is view} for name, view in views.items()}


def _by_decisions(by_metric: Mapping[str, Ranking]) -> Ranking:
    """By MCC where there is one, as no rare class can blow up its interval."""
    return by_metric.get("mcc") or by_metric["balanced_accuracy"]


def _perfect(ranking: Ranking) -> list[str]:
    scores = zip(ranking.models, ranking.estimates.value, strict=True)
    return [model for model, value in scores if value >= 1 - TIED]


def _too_good(ranking: Ranking, finest: ByTarget, margin: float) -> Iterator[str]:
    """The models without any error, where the task is not simply easy: the next model is behind
    beyond noise, and either most models err, or this one is behind on another target."""
    perfect, values = _perfect(ranking), ranking.estimates.value
    if not 0 < len(perfect) < len(values) or len(ranking.view.all_items.rows) < MIN_ITEMS:
        return
    runner_up = int(np.where(values >= 1 - TIED, -np.inf, values).argmax())
    others = list(map(_by_decisions, finest.values()))
    others = [other for other in others if other is not ranking and not other.view.target.final]
    for model in perfect:
        lead = ranking.estimates.differences[ranking.models.index(model), runner_up]
        is_behind = any(
            other.resampled.gap_to_best[0, other.models.index(model)] > margin
            for other in others
            if model in other.models
        )
        if lead.value > lead.half_width(TAIL) and (2 * len(perfect) < len(values) or is_behind):
            yield model


def _nearly_constant(
    tables: TableBuilder, finest: ByTarget
) -> Iterator[tuple[str, str, str, int, int]]:
    """Models that give nearly one answer on a target, though they work on another: the target,
    the model, its answer, how often it gives that, and the number of items."""
    confusion, calls = tables.frame("confusion"), {}
    for target, by_metric in finest.items():
        space = by_metric["macro_f1"].view.name
        rows = confusion[(confusion["target"] == target) & (confusion["space"] == space)]
        for model, of_model in rows.groupby("model", sort=False):
            calls[target, str(model)] = of_model.groupby("predicted")["items"].sum()
    shares = {key: counts.max() / counts.sum() for key, counts in calls.items()}
    for (target, model), counts in calls.items():
        view = finest[target]["macro_f1"].view
        sizes = [items for items, _ in view.class_sizes.values()]
        if shares[target, model] < NEARLY_ALL or max(sizes) > MOST * sum(sizes):
            continue
        varied = [name for name in finest if shares.get((name, model), 1) < NEARLY_ALL]
        if sum(sizes) >= MIN_ITEMS and any(_works(finest[name]["mcc"], model) for name in varied):
            yield target, model, str(counts.idxmax()), round(counts.max()), round(counts.sum())


def _works(by_mcc: Ranking, model: str) -> bool:
    return model in by_mcc.models and by_mcc.estimates.interval()[0][by_mcc.models.index(model)] > 0
