"""GastroHUN's interval, from draws of half of each group's items."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from rankshift.analysis.facts import NoPublishedInterval
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.seeds import RunningMean
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks.classes.views import ClassView
from rankshift.stats.intervals import margin_of_the_mean
from rankshift.stats.resampling import BLOCK, half_of_each_group, weighted_metrics
from rankshift.stats.tallies import Ints

PUBLISHED_DRAWS = 100


def add_published_interval(
    tables: TableBuilder, view: ClassView, rankings: Mapping[str, Ranking], method: str, seed: int
) -> None:
    """The mean over draws of half of each group's items, and the margin of that mean."""
    drawn = {name: _published_draws(view, name, seed) for name in view.parts}
    if not all(len(draw) for draws in drawn.values() for draw in draws):
        tables.caveat(NoPublishedInterval(method, target=view.target.name))
        return
    means: dict[str, RunningMean] = defaultdict(RunningMean)
    for predictions in (cell for cell in view.cells if not cell.repeat):
        cell = view.scored_cell(predictions)
        items, draws = len(cell.truth), drawn[predictions.part]
        counts = (np.bincount(draw, None, items) for draw in draws)
        blocks = (np.stack(list(islice(counts, BLOCK)), 1, dtype=float) for _ in draws[::BLOCK])
        tallier = replace(cell, units=np.arange(items)).tallier(items)
        means[predictions.model].add(weighted_metrics(tallier, blocks, view.formulas))
    for metric, ranking in rankings.items():
        scores = np.stack(
            [means[m].value[list(view.formulas).index(metric)] for m in ranking.models]
        )
        row = {"method": method, "mean": scores.mean(axis=1), "margin": margin_of_the_mean(scores)}
        tables.add("published_interval", **ranking.key, **ranking.score_columns, **row)


def _published_draws(view: ClassView, name: str, seed: int) -> list[Ints]:
    """Each draw as positions among the part's items that count in this view."""
    part = view.parts[name]
    if view.target.draws is None:
        return half_of_each_group(part.units, PUBLISHED_DRAWS, seed)
    position = np.full(len(view.target.parts[name]), -1)
    position[part.rows] = np.arange(len(part.rows))
    draws = (position[np.asarray(given, dtype=np.intp)] for given in view.target.draws)
    return [draw[draw >= 0] for draw in draws]
