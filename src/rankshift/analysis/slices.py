"""Scores on some of a target's items: subgroups, and without leaks."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from rankshift.analysis.facts import LostClasses, Reason
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.results import TIE
from rankshift.analysis.scoring import ViewScores, score_view
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import ResamplingUnits
from rankshift.analysis.views import TargetView
from rankshift.stats.ranks import regret, winners
from rankshift.stats.tallies import Mask

EMPTY = "(empty)"


def score_subset(view: TargetView) -> ViewScores:
    """Scores a subset of the items, after dropping the groups that have none left."""
    if not view.predictions:
        return ViewScores({}, {}, {})
    parts = {
        name: replace(part, units=np.searchsorted(view.present, part.units))
        for name, part in view.parts.items()
    }
    return score_view(replace(view, parts=parts, units=ResamplingUnits({}, (), len(view.present))))


def add_subgroups(
    tables: TableBuilder, view: TargetView, column: str, of_whole: Mapping[str, Ranking]
) -> None:
    """Scores the items of each value of the target's `column` alone, by the metrics `of_whole`."""
    values = {
        part: view.column(column, part).fillna("").astype(str).to_numpy()
        for part in view.parts
        if column in view.target.parts[part]
    }
    for value in sorted({value for in_part in values.values() for value in in_part}):
        subgroup = view.where({part: in_part == value for part, in_part in values.items()})
        rankings = score_subset(replace(subgroup, is_subgroup=True)).rankings
        sizes = {
            "items": subgroup.size,
            "groups": len(subgroup.present),
            "classes": len(subgroup.labels),
        }
        key = view.key | {"column": column, "subgroup": value or EMPTY}
        for metric, whole in of_whole.items():
            if metric in rankings:
                tables.add(
                    "subgroups", **key, metric=metric, **sizes, **rankings[metric].score_columns
                )
            scored = rankings[metric].models if metric in rankings else ()
            if missing := [model for model in whole.models if model not in scored]:
                notes = [_why_undefined(subgroup, model) for model in missing]
                empty = dict.fromkeys(["value", "low", "high"], np.nan) | {"unreliable": False}
                tables.add(
                    "subgroups", **key, metric=metric, **sizes, **empty, model=missing, note=notes
                )


def _why_undefined(subgroup: TargetView, model: str) -> Reason:
    if subgroup.labels and model not in subgroup.predictions:
        return Reason.NO_PREDICTIONS
    return Reason.ONE_CLASS if len(subgroup.labels) <= 1 else Reason.ONE_CLASS_PER_FOLD


def leaked_items(view: TargetView) -> dict[str, Mask]:
    """By part, which of the scored items leak from a source."""
    return {
        name: view.column("leaked", name).fillna(False).to_numpy(dtype=bool)
        if "leaked" in view.target.parts[name]
        else np.zeros(len(part.rows), dtype=bool)
        for name, part in view.parts.items()
    }


def add_leaks(tables: TableBuilder, view: TargetView) -> None:
    """Scores with and without the leaked items, on the classes that have unleaked items."""
    leaked = leaked_items(view)
    if not (count := sum(int(mask.sum()) for mask in leaked.values())):
        return
    unleaked = view.where({name: ~mask for name, mask in leaked.items()})
    by_part = {
        name: [label for label in sizes if label not in unleaked.class_sizes_by_part.get(name, ())]
        for name, sizes in view.class_sizes_by_part.items()
    }
    lost = {name * (len(by_part) > 1): labels for name, labels in by_part.items() if labels}
    with_leaks = score_subset(view.without_classes(by_part)).rankings
    without = score_subset(unleaked).rankings
    for metric, clean in without.items():
        models = clean.models
        before, after = with_leaks[metric].resampled.among(models), clean.resampled
        tables.add(
            "leak_scores",
            **clean.key,
            model=models,
            with_leaks=before.scores[0],
            without_leaks=after.scores[0],
            change=after.scores[0] - before.scores[0],
            rank_with=before.ranks[0],
            rank_without=after.ranks[0],
        )
        tables.add(
            "leak_choice",
            **clean.key,
            leaked=count,
            classes_lost=LostClasses(lost),
            chosen_with=TIE.join(compress(models, winners(before.scores[0]))),
            chosen_without=TIE.join(compress(models, winners(after.scores[0]))),
            regret=regret(before.scores[0], after.scores[0]),
        )
