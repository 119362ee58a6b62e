"""The scores that `--good-enough` asks about, and the bounds on them that can be trusted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import high_with_thin_classes, judge_requirements
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.slices import leaked_items, score_subset
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.tasks.yes_no.views import PER_GROUP
from rankshift.analysis.views import COMMON, TargetView
from rankshift.config.analysis import Options
from rankshift.config.events import UPPER_LIMITS
from rankshift.stats.tallies import Floats

Bound = dict[str, Any]  # value, low, high and note
UNSCORED: Bound = {"value": np.nan, "low": np.nan, "high": np.nan, "note": Reason.NOT_SCORED}


def acceptance_table(
    ranked: Sequence[Ranking],
    spaces: Sequence[str],
    suspect: Mapping[str, Collection[str]],
    options: Options,
    chosen_from: int = 0,
) -> pd.DataFrame:
    """`spaces` are in the report's order."""
    targets = list(dict.fromkeys(ranking.target for ranking in ranked))
    models = list(dict.fromkeys(model for ranking in ranked for model in ranking.models))
    space_of = {metric: _space(metric, ranked, spaces, options) for metric in options.good_enough}
    by_key = {(r.target, r.view.name, r.metric): r for r in ranked}

    whole = spaces[0].removesuffix(COMMON)
    leading = [ranking for ranking in ranked if ranking.view.name == whole]
    weakest: dict[tuple[str, str, str], str] = {}
    each_in: dict[str, str] = {}

    def bounds(target: str, metric: str, tail: float) -> pd.DataFrame:
        rows = dict.fromkeys(models, UNSCORED)
        if ranking := by_key.get((target, space_of[metric], metric)):
            rows |= _bounds(ranking, tail, suspect.get(target, ()), options.good_enough[metric])
        elif metric in UPPER_LIMITS:
            for own in {r.view.name: r.view for r in ranked if r.target == target}.values():
                if limited := _upper_limits(own, metric, tail, suspect.get(target, ())):
                    rows, each_in[metric] = rows | limited, own.name
        elif view := next((r.view for r in leading if r.target == target), None):
            of_classes = TASKS[view.task].for_each_class(view, metric)
            known = tail, suspect.get(target, ()), options.good_enough[metric]
            for model, (label, row) in _weakest_classes(of_classes, *known).items():
                rows[model], weakest[target, model, metric] = row, label
                each_in[metric] = view.name
        return pd.DataFrame.from_dict(rows, orient="index")

    table = judge_requirements(options.good_enough, targets, models, bounds, chosen_from)
    table["note"] = table["note"].where(table["status"] == "unknown", None)
    keys = zip(table["target"], table["model"], table["metric"], strict=True)
    findings = [weakest.get(key, "") for key in keys]
    return table.assign(space=table["metric"].map(space_of | each_in), finding=findings)


def _upper_limits(
    view: TargetView, metric: str, tail: float, suspect: Collection[str]
) -> dict[str, Bound]:
    """Here it is the high end that a flattering score can't give."""
    doubts = dict.fromkeys(view.flattered, Reason.FLATTERED) | dict.fromkeys(
        suspect, Reason.SUSPECT
    )
    if any(leaked.any() for leaked in leaked_items(view).values()):
        doubts = dict.fromkeys(view.predictions, Reason.RESTS_ON_LEAKS) | doubts
    rows = {}
    for model, (value, low, high) in TASKS[view.task].upper_limit(view, metric, tail).items():
        note = Reason.FLAGS_MOST if np.isnan(high) else Reason.TOO_WIDE
        note = doubts.get(model, Reason.ONE_GROUP if np.isnan(low) else note)
        rows[model] = {"value": value, "low": low, "high": high, "note": note}
        rows[model] |= {"high": np.nan} if model in doubts else {}
    return rows


def _weakest_classes(
    rankings: Mapping[str, Ranking], tail: float, suspect: Collection[str], required: float
) -> dict[str, tuple[str, Bound]]:
    """By model, the class that decides a requirement on each, and its bounds. One class that
    misses it is enough, so the classes share the `tail`."""
    by_model: dict[str, dict[str, Bound]] = defaultdict(dict)
    for label, ranking in rankings.items():
        for model, row in _bounds(ranking, tail / len(rankings), suspect, required).items():
            by_model[model][label] = row

    def standing(entry: tuple[str, Bound]) -> tuple[bool, bool, float]:
        _, row = entry
        return not row["high"] < required, row["low"] >= required, row["value"]

    # A class for which a model has no score, such as a PPV without any call, isn't met.
    return {
        model: min(((c, rows.get(c, UNSCORED)) for c in rankings), key=standing)
        for model, rows in by_model.items()
    }


def _space(metric: str, ranked: Sequence[Ranking], spaces: Sequence[str], options: Options) -> str:
    """The first that has the metric, per item. A metric that depends on the prevalence is judged at
    the one that is given."""
    having = {r.view.name: r for r in ranked if r.metric == metric}
    names = [
        name for name in spaces if name in having and having[name].view.space_name != PER_GROUP
    ]
    if metric in ("ppv", "npv", "average_precision") and options.prevalence is not None:
        at_prevalence = f"prevalence-{options.prevalence:g}"
        names = [name for name in names if having[name].view.mix_name == at_prevalence]
    return next(iter(names), "")


def _bounds(
    ranking: Ranking, tail: float, suspect: Collection[str], required: float
) -> dict[str, Bound]:
    low, high = _trusted(ranking, tail)
    notes = [note or Reason.TOO_WIDE for note in ranking.notes]
    if any(
        "leaked" in part and part["leaked"].any() for part in ranking.view.target.parts.values()
    ):
        unleaked = _low_without_leaks(ranking, tail)
        for index in np.flatnonzero((low >= required) & ~(unleaked >= required)).tolist():
            notes[index] = Reason.RESTS_ON_LEAKS
        low = np.minimum(low, unleaked)
    for index in (n for n, model in enumerate(ranking.models) if model in ranking.view.flattered):
        low[index], notes[index] = np.nan, Reason.FLATTERED
    for index in (n for n, model in enumerate(ranking.models) if model in suspect):
        low[index], high[index], notes[index] = np.nan, np.nan, Reason.SUSPECT
    columns = zip(ranking.estimates.value, low, high, notes, strict=True)
    rows = (dict(zip(UNSCORED, row, strict=True)) for row in columns)
    return dict(zip(ranking.models, rows, strict=True))


def _trusted(ranking: Ranking, tail: float) -> tuple[Floats, Floats]:
    """NaN for an unreliable interval, apart from two high ends that stand all the same."""
    (low, high), unreliable = ranking.estimates.strict_interval(tail), ranking.estimates.unreliable
    only_guesses = np.array(ranking.notes) == Reason.CONSTANT
    high = np.where(unreliable & ~only_guesses, np.nan, high)
    if others := ranking.others:
        thin = max(
            len(sizes.keys() & others.without) / len(sizes)
            for sizes in ranking.view.class_sizes_by_part.values()
        )
        of_others = _trusted(others.rankings[ranking.metric], tail)[1]
        at_most = high_with_thin_classes(ranking.estimates.value, of_others, thin)
        high = np.where(np.isnan(high), at_most, high)
    return np.where(unreliable, np.nan, low), high


def _low_without_leaks(ranking: Ranking, tail: float) -> Floats:
    unleaked = {name: ~mask for name, mask in leaked_items(ranking.view).items()}
    clean = score_subset(ranking.view.where(unleaked)).rankings.get(ranking.metric)
    lows = dict(zip(clean.models, _trusted(clean, tail)[0], strict=True)) if clean else {}
    return np.array([lows.get(model, np.nan) for model in ranking.models])
