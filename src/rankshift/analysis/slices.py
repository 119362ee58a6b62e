"""Scores on some of a target's items: subgroups, without leaks, and published draws."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress

import numpy as np

from rankshift.analysis.results import TIE
from rankshift.analysis.rows import Rows
from rankshift.analysis.scoring import Mean, Scored, score_view
from rankshift.analysis.units import Units
from rankshift.analysis.views import View
from rankshift.stats.intervals import margin_of_the_mean
from rankshift.stats.metrics import METRICS, lowest
from rankshift.stats.ranks import regret, winners
from rankshift.stats.resampling import BLOCK, half_of_each_group, scores_under
from rankshift.stats.tallies import Ints

PUBLISHED_DRAWS = 100
EMPTY = "(empty)"


def _score(view: View) -> Scored:
    """Without the groups that have no item left, which would cost time and show nothing."""
    if not view.predictions:
        return Scored({}, {}, {})
    parts = {
        name: replace(part, units=np.searchsorted(view.present, part.units))
        for name, part in view.parts.items()
    }
    return score_view(replace(view, parts=parts, units=Units({}, (), len(view.present))))


def add_subgroups(rows: Rows, view: View, column: str) -> None:
    values = {
        part: view.column(column, part).fillna("").astype(str).to_numpy()
        for part in view.parts
        if column in view.target.parts[part]
    }
    for value in sorted({value for own in values.values() for value in own}):
        subgroup = view.where({part: own == value for part, own in values.items()})
        for metric, ranking in _score(subgroup).rankings.items():
            low, high = ranking.estimates.interval(lowest(metric))
            rows.add(
                "subgroups",
                **ranking.key,
                column=column,
                subgroup=value or EMPTY,
                model=ranking.board.models,
                value=ranking.estimates.value,
                low=low,
                high=high,
                items=len(subgroup.whole.rows),
                groups=len(subgroup.present),
                classes=len(subgroup.labels),
            )


def add_leaks(rows: Rows, view: View) -> None:
    leaked = {
        name: view.column("leaked", name).fillna(False).to_numpy(dtype=bool)
        if "leaked" in view.target.parts[name]
        else np.zeros(len(part.rows), dtype=bool)
        for name, part in view.parts.items()
    }
    if not (count := sum(int(own.sum()) for own in leaked.values())):
        return
    surviving, lost = {}, []
    for name, part in view.parts.items():
        surviving[name] = np.isin(part.truth, part.truth[~leaked[name]])
        if gone := [view.classes[label] for label in np.unique(part.truth[~surviving[name]])]:
            lost.append(", ".join(gone) + (f" (part {name})" if len(view.parts) > 1 else ""))
    with_leaks = _score(view.where(surviving)).rankings
    without = _score(view.where({name: ~own for name, own in leaked.items()})).rankings
    for metric, clean in without.items():
        models = clean.board.models
        before, after = with_leaks[metric].board.among(models), clean.board
        rows.add(
            "leak_scores",
            **clean.key,
            model=models,
            with_leaks=before.scores[0],
            without_leaks=after.scores[0],
            change=after.scores[0] - before.scores[0],
            rank_with=before.ranks[0],
            rank_without=after.ranks[0],
        )
        rows.add(
            "leak_choice",
            **clean.key,
            leaked=count,
            classes_lost="; ".join(lost),
            chosen_with=TIE.join(compress(models, winners(before.scores[0]))),
            chosen_without=TIE.join(compress(models, winners(after.scores[0]))),
            regret=regret(before.scores[0], after.scores[0]),
        )


def add_published_interval(rows: Rows, view: View, scored: Scored, method: str, seed: int) -> None:
    """The mean over draws of half of each group's items, with that mean's own margin."""
    drawn = {name: _published_draws(view, name, seed) for name in view.parts}
    if not all(len(own) for draws in drawn.values() for own in draws):
        rows.caveat(
            "not_scored",
            f"The {method} interval takes half of each group's items, which leaves nothing of "
            f"{view.target.name}: it needs groups of two items or more.",
            view.target.name,
        )
        return
    means: dict[str, Mean] = defaultdict(Mean)
    for model, cells in view.predictions.items():
        for predictions in (own for own in cells if not own.repeat):
            cell = view.cell(predictions)
            items, draws = len(cell.truth), drawn[predictions.part]
            blocks = (
                np.stack([np.bincount(own, None, items) for own in draws[n : n + BLOCK]], axis=1)
                for n in range(0, len(draws), BLOCK)
            )
            tallier = replace(cell, units=np.arange(items)).tallier(items)
            means[model].add(scores_under(tallier, (own.astype(np.float64) for own in blocks)))
    for metric, ranking in scored.rankings.items():
        scores = np.stack([means[m].value[METRICS.index(metric)] for m in ranking.board.models])
        low, high = ranking.estimates.interval(lowest(metric))
        rows.add(
            "published_interval",
            **ranking.key,
            model=ranking.board.models,
            method=method,
            mean=scores.mean(axis=1),
            margin=margin_of_the_mean(scores),
            value=ranking.estimates.value,
            low=low,
            high=high,
        )


def _published_draws(view: View, name: str, seed: int) -> list[Ints]:
    """Each draw as positions among the part's items that count in this view."""
    part = view.parts[name]
    if view.target.draws is None:
        return half_of_each_group(part.units, PUBLISHED_DRAWS, seed)
    position = np.full(len(view.target.parts[name]), -1)
    position[part.rows] = np.arange(len(part.rows))
    found = (position[np.asarray(rows, dtype=np.intp)] for rows in view.target.draws)
    return [own[own >= 0] for own in found]
