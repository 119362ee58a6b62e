"""Scores every cell of a view, as observed and resampled, and averages the cells per model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rankshift.analysis.diagnostics import Diagnostics
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import text_key
from rankshift.analysis.views import TargetView
from rankshift.stats.intervals import Estimates, jackknife_terms
from rankshift.stats.metrics import METRICS, all_metrics, lower_bound, safe_divide
from rankshift.stats.ranks import gap_to_best, ranks, winner_shares
from rankshift.stats.resampling import BootstrapWeights, GroupSubsets, weighted_metrics
from rankshift.stats.tallies import Floats


@dataclass(frozen=True)
class ResampledScores:
    """Models' scores (1 + draws, models) by one metric: row 0 as observed, then the draws."""

    models: tuple[str, ...]
    scores: Floats
    groups: int

    @cached_property
    def ranks(self) -> Floats:
        return ranks(self.scores).astype(np.float32)

    @cached_property
    def winner_shares(self) -> Floats:
        return winner_shares(self.scores)

    @cached_property
    def gap_to_best(self) -> Floats:
        return gap_to_best(self.scores)

    def among(self, models: Sequence[str]) -> "ResampledScores":
        if tuple(models) == self.models:
            return self
        columns = [self.models.index(model) for model in models]
        return ResampledScores(tuple(models), self.scores[:, columns], self.groups)


def shared_models(first: ResampledScores, *others: ResampledScores) -> list[str]:
    return [model for model in first.models if all(model in other.models for other in others)]


@dataclass(frozen=True)
class Ranking:
    """The models' scores on one target, in one label space, by one metric."""

    view: TargetView
    metric: str
    resampled: ResampledScores
    estimates: Estimates

    @property
    def target(self) -> str:
        return self.view.target.name

    @property
    def models(self) -> tuple[str, ...]:
        return self.resampled.models

    @property
    def score_columns(self) -> dict[str, Any]:
        """The columns model, value, low and high, with a row per model."""
        low, high = self.estimates.interval(lower_bound(self.metric))
        return {"model": self.models, "value": self.estimates.value, "low": low, "high": high}

    @property
    def key(self) -> dict[str, str]:
        return self.view.key | {"metric": self.metric}


@dataclass(frozen=True)
class ViewScores:
    """A view's rankings, with the large arrays that are dropped once its tables are filled."""

    rankings: Mapping[str, Ranking]  # by metric
    subsets: Mapping[str, Floats]  # by metric: `GroupSubsets.shape`, then models
    # By ("fold" or "seed", metric), then by the fold's or seed's name.
    slices: Mapping[tuple[str, str], Mapping[str, ResampledScores]]


@dataclass
class RunningMean:
    """A running mean of arrays, over those in which an entry is defined."""

    total: Floats | float = 0.0
    count: Floats | float = 0.0

    def add(self, values: Floats) -> None:
        defined = ~np.isnan(values)
        self.total = self.total + np.where(defined, values, 0)
        self.count = self.count + defined

    @property
    def value(self) -> Floats:
        return safe_divide(np.asarray(self.total), np.asarray(self.count), np.nan)


@dataclass
class _ModelScores:
    """One model's means over its cells. Arrays have the metrics on their first axis."""

    scores: Floats
    terms: Floats
    subsets: Floats
    seed_variance: Floats
    seeds: int
    slices: dict[tuple[str, str], Floats]  # `scores` by ("fold" or "seed", its name)


def score_view(
    view: TargetView,
    draws: BootstrapWeights | None = None,
    subsets: GroupSubsets | None = None,
    tables: TableBuilder | None = None,
    advance: Callable[[int], None] = lambda steps: None,
) -> ViewScores:
    """Ranks the view's models by every metric, also under `draws` and `subsets` if given.

    Each model's cells and diagnostics are added to `tables`. `advance` reports cells done.
    """
    models = {}
    for name, cells in view.predictions.items():
        if scored := _score_model(view, cells, draws, subsets, tables):
            models[name] = scored
        advance(len(cells))
    # Weights cancel within a part that is one group, so nothing there shows any variation.
    varied = any(part.units.min() < part.units.max() for part in view.parts.values())
    groups = len(view.present) if varied else 1
    rankings, on_subsets = {}, {}
    slices: dict[tuple[str, str], dict[str, ResampledScores]] = defaultdict(dict)
    for row, metric in enumerate(METRICS):
        ranked = {name: m for name, m in models.items() if np.isfinite(m.scores[row, 0])}
        if not ranked:
            continue
        resampled = _stack_models({name: m.scores[row] for name, m in ranked.items()}, groups)
        estimates = Estimates.from_terms(
            resampled.scores[0],
            np.stack([model.terms[row, :groups] for model in ranked.values()]),
            [model.seed_variance[row] for model in ranked.values()],
            [model.seeds for model in ranked.values()],
        )
        rankings[metric] = Ranking(view, metric, resampled, estimates)
        if subsets:
            stacked = np.stack([model.subsets[row] for model in ranked.values()], axis=-1)
            on_subsets[metric] = stacked.reshape(*subsets.shape, len(ranked))
        for key in dict.fromkeys(key for model in ranked.values() for key in model.slices):
            sliced = {name: m.slices[key][row] for name, m in ranked.items() if key in m.slices}
            if sliced := {name: s for name, s in sliced.items() if np.isfinite(s[0])}:
                slices[key[0], metric][key[1]] = _stack_models(sliced, groups)
    return ViewScores(rankings, on_subsets, slices)


def _stack_models(scores: Mapping[str, Floats], groups: int) -> ResampledScores:
    # Column by column in memory, since sums and maxima run over the few models.
    return ResampledScores(tuple(scores), np.stack(list(scores.values())).T, groups)


def _score_model(
    view: TargetView,
    cells: Sequence[Predictions],
    draws: BootstrapWeights | None,
    subsets: GroupSubsets | None,
    tables: TableBuilder | None,
) -> _ModelScores | None:
    scores, left_out, on_subsets = RunningMean(), RunningMean(), RunningMean()
    slices: dict[tuple[str, str], RunningMean] = defaultdict(RunningMean)
    diagnostics = Diagnostics(view, cells[0].model)
    ranked: list[tuple[Predictions, Floats]] = []
    for predictions in cells:
        cell = view.cell_scores(predictions)
        tallier = cell.tallier(view.units.size)
        tally = tallier.unweighted()
        point = all_metrics(tally)
        if tables is not None:
            add_cell(tables, view, predictions, point[:, 0])
        if predictions.repeat:
            continue
        ranked.append((predictions, point[:, 0]))
        values = np.concatenate([point, weighted_metrics(tallier, draws or ())], axis=1)
        for running in (scores, slices["fold", predictions.fold], slices["seed", predictions.seed]):
            running.add(values)
        jackknife = list(tallier.leave_one_out())
        left_out.add(np.concatenate([all_metrics(block) for block in jackknife], axis=1))
        on_subsets.add(weighted_metrics(tallier, subsets or ()))
        if tables is not None:
            diagnostics.add(predictions.part, cell, tallier.predicted, tally, jackknife)
    if not ranked:
        return None
    if tables is not None:
        diagnostics.write(tables)
    mean = scores.value
    if any(predictions.labels_only for predictions, _ in ranked):
        mean[METRICS.index("mauroc")] = np.nan
    effects = _seed_effects(ranked)
    seeds = effects.shape[1]
    if draws and seeds > 1:
        generator = np.random.default_rng([draws.seed, text_key(cells[0].model), 1])
        counts = generator.multinomial(seeds, np.full(seeds, 1 / seeds), draws.count)
        mean[:, 1:] += effects @ (counts.T - 1)
    return _ModelScores(
        scores=mean,
        terms=np.nan_to_num(jackknife_terms(left_out.value[:, view.present])).astype(np.float32),
        subsets=on_subsets.value,
        seed_variance=np.square(effects).sum(axis=1) * seeds / max(seeds - 1, 1),
        seeds=seeds,
        slices={key: running.value for key, running in slices.items()},
    )


def _seed_effects(cells: Sequence[tuple[Predictions, Floats]]) -> Floats:
    """What each seed adds to the model's mean, after removing fold effects: (metrics, seeds)."""
    fold_means: dict[tuple[str, str], RunningMean] = defaultdict(RunningMean)
    for cell, values in cells:
        fold_means[cell.fold, cell.part].add(values)
    if len(fold_means) == len(cells):
        return np.zeros((len(METRICS), 1))
    effects: dict[str, Floats] = defaultdict(lambda: np.zeros(len(METRICS)))
    for cell, values in cells:
        effects[cell.seed] += np.nan_to_num(values - fold_means[cell.fold, cell.part].value)
    return np.stack([effects[seed] for seed in sorted(effects)], axis=1) / len(cells)


def add_cell(tables: TableBuilder, view: TargetView, cell: Predictions, values: Floats) -> None:
    """Adds one cell's `values` (metrics,), except those that are undefined."""
    defined = np.isfinite(values)
    key = view.key | {name: getattr(cell, name) for name in ("model", "fold", "seed", "part")}
    metrics = np.array(METRICS)[defined]
    tables.add("cells", **key, repeat=cell.repeat, metric=metrics, value=values[defined])
