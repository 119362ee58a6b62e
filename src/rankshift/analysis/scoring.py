"""Scores every cell of a view, whole and resampled, and averages them into models' scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rankshift.analysis.diagnostics import Diagnostics
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.rows import Rows
from rankshift.analysis.units import text_key
from rankshift.analysis.views import View
from rankshift.stats.intervals import Estimates, jackknife_terms
from rankshift.stats.metrics import METRICS, all_metrics, ratio
from rankshift.stats.ranks import ranks
from rankshift.stats.resampling import Draws, Subsets, scores_under
from rankshift.stats.tallies import Floats


@dataclass(frozen=True)
class Board:
    """Models' scores by one metric: row 0 as observed, then one row per draw."""

    models: tuple[str, ...]
    scores: Floats
    groups: int

    @cached_property
    def ranks(self) -> Floats:
        return ranks(self.scores).astype(np.float32)

    def among(self, models: Sequence[str]) -> "Board":
        if tuple(models) == self.models:
            return self
        columns = [self.models.index(model) for model in models]
        return Board(tuple(models), self.scores[:, columns], self.groups)


def shared_models(*boards: Board) -> list[str]:
    return [model for model in boards[0].models if all(model in own.models for own in boards)]


@dataclass(frozen=True)
class Ranking:
    """One target, space and metric."""

    view: View
    metric: str
    board: Board
    estimates: Estimates

    @property
    def target(self) -> str:
        return self.view.target.name

    @property
    def key(self) -> dict[str, str]:
        return self.view.key | {"metric": self.metric}


@dataclass(frozen=True)
class Scored:
    """A view's rankings, with what is needed only while that view is at hand."""

    rankings: Mapping[str, Ranking]  # by metric
    subsets: Mapping[str, Floats]  # by metric: `Subsets.shape`, then models
    slices: Mapping[tuple[str, str], Mapping[str, Board]]  # by (kind, metric), then fold or seed


@dataclass
class Mean:
    """A running mean of arrays, over those in which an entry is defined."""

    total: Floats | float = 0.0
    count: Floats | float = 0.0

    def add(self, values: Floats) -> None:
        defined = ~np.isnan(values)
        self.total = self.total + np.where(defined, values, 0)
        self.count = self.count + defined

    @property
    def value(self) -> Floats:
        return ratio(np.asarray(self.total), np.asarray(self.count), np.nan)


@dataclass
class _Model:
    """Arrays have the metrics on their first axis."""

    scores: Floats
    terms: Floats
    subsets: Floats
    seed_variance: Floats
    seeds: int
    slices: dict[tuple[str, str], Floats] = field(default_factory=dict)


def score_view(
    view: View,
    draws: Draws | None = None,
    subsets: Subsets | None = None,
    rows: Rows | None = None,
    advance: Callable[[int], None] = lambda steps: None,
) -> Scored:
    """Given `rows`, each model's cells and diagnostics are added to it."""
    models = {}
    for name, cells in view.predictions.items():
        if scored := _score_model(view, cells, draws, subsets, rows):
            models[name] = scored
        advance(len(cells))
    # Weights cancel within a part that is one group, so nothing there shows any variation.
    varied = any(part.units.min() < part.units.max() for part in view.parts.values())
    groups = len(view.present) if varied else 1
    rankings, on_subsets = {}, {}
    slices: dict[tuple[str, str], dict[str, Board]] = defaultdict(dict)
    for row, metric in enumerate(METRICS):
        own = {name: model for name, model in models.items() if np.isfinite(model.scores[row, 0])}
        if not own:
            continue
        board = _board({name: model.scores[row] for name, model in own.items()}, groups)
        estimates = Estimates.from_terms(
            board.scores[0],
            np.stack([model.terms[row, :groups] for model in own.values()]),
            np.array([model.seed_variance[row] for model in own.values()]),
            np.array([model.seeds for model in own.values()]),
        )
        rankings[metric] = Ranking(view, metric, board, estimates)
        if subsets:
            stacked = np.stack([model.subsets[row] for model in own.values()], axis=-1)
            on_subsets[metric] = stacked.reshape(*subsets.shape, len(own))
        for key in dict.fromkeys(key for model in own.values() for key in model.slices):
            sliced = {name: m.slices[key][row] for name, m in own.items() if key in m.slices}
            if sliced := {name: s for name, s in sliced.items() if np.isfinite(s[0])}:
                slices[key[0], metric][key[1]] = _board(sliced, groups)
    return Scored(rankings, on_subsets, slices)


def _board(scores: Mapping[str, Floats], groups: int) -> Board:
    # Column by column in memory, since sums and maxima run over the few models.
    return Board(tuple(scores), np.stack(list(scores.values())).T, groups)


def _score_model(
    view: View,
    cells: Sequence[Predictions],
    draws: Draws | None,
    subsets: Subsets | None,
    rows: Rows | None,
) -> _Model | None:
    scores, left_out, on_subsets = Mean(), Mean(), Mean()
    slices: dict[tuple[str, str], Mean] = defaultdict(Mean)
    diagnostics = Diagnostics(view, cells[0].model)
    counted: list[tuple[Predictions, Floats]] = []
    for predictions in cells:
        cell = view.cell(predictions)
        tallier = cell.tallier(view.units.size)
        whole = tallier.whole()
        point = all_metrics(whole)
        if rows is not None:
            add_cell(rows, view, predictions, point[:, 0])
        if predictions.repeat:
            continue
        counted.append((predictions, point[:, 0]))
        own = np.concatenate([point, scores_under(tallier, draws or ())], axis=1)
        scores.add(own)
        slices["fold", predictions.fold].add(own)
        slices["seed", predictions.seed].add(own)
        without = list(tallier.leave_each_out())
        left_out.add(np.concatenate([all_metrics(tally) for tally in without], axis=1))
        on_subsets.add(scores_under(tallier, subsets or ()))
        if rows is not None:
            diagnostics.add(predictions.part, cell, tallier.predicted, whole, without)
    if not counted:
        return None
    if rows is not None:
        diagnostics.write(rows)
    mean = scores.value
    if any(predictions.labels_only for predictions, _ in counted):
        mean[METRICS.index("mauroc")] = np.nan
    effects = _seed_effects(counted)
    seeds = effects.shape[1]
    if draws and seeds > 1:
        generator = np.random.default_rng([draws.seed, text_key(cells[0].model), 1])
        times = generator.multinomial(seeds, np.full(seeds, 1 / seeds), draws.count)
        mean[:, 1:] += effects @ (times.T - 1)
    return _Model(
        scores=mean,
        terms=np.nan_to_num(jackknife_terms(left_out.value[:, view.present])).astype(np.float32),
        subsets=on_subsets.value,
        seed_variance=np.square(effects).sum(axis=1) * seeds / max(seeds - 1, 1),
        seeds=seeds,
        slices={key: own.value for key, own in slices.items()},
    )


def _seed_effects(cells: Iterable[tuple[Predictions, Floats]]) -> Floats:
    """What each seed adds to the model's mean, apart from its folds' levels: (metrics, seeds)."""
    cells = list(cells)
    levels: dict[tuple[str, str], Mean] = defaultdict(Mean)
    for cell, values in cells:
        levels[cell.fold, cell.part].add(values)
    if len(levels) == len(cells):
        return np.zeros((len(METRICS), 1))
    effects: dict[str, Floats] = defaultdict(lambda: np.zeros(len(METRICS)))
    for cell, values in cells:
        effects[cell.seed] += np.nan_to_num(values - levels[cell.fold, cell.part].value)
    return np.stack([effects[seed] for seed in sorted(effects)], axis=1) / len(cells)


def add_cell(rows: Rows, view: View, cell: Predictions, values: Floats) -> None:
    defined = np.isfinite(values)
    rows.add(
        "cells",
        **view.key,
        model=cell.model,
        fold=cell.fold,
        seed=cell.seed,
        part=cell.part,
        repeat=cell.repeat,
        metric=np.array(METRICS)[defined],
        value=values[defined],
    )
