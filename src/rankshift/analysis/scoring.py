"""Scores every cell of a view, as observed and resampled, and averages the cells per model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rankshift.analysis import blind_spots
from rankshift.analysis.cell_means import RunningMean, seed_effects, seed_variance
from rankshift.analysis.evidence import Predictions
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import Ranking, ResampledScores
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.units import text_key
from rankshift.analysis.views import ClassMix, TargetView, Variation
from rankshift.parallel import parallel_map
from rankshift.stats.estimates import Estimates, Trials
from rankshift.stats.intervals import jackknife_terms, terms_among
from rankshift.stats.metrics import ClassMetrics, Formula, all_metrics
from rankshift.stats.resampling import BootstrapWeights, GroupSubsets, weighted_metrics
from rankshift.stats.tallies import Floats, Tally, concat_tallies

ITEMS_WORTH_A_FORK = 20_000  # items times cells
WITHOUT_DRAWS = 50  # times as many, as a cell then costs little more than sending its results


class CellRecorder(Protocol):
    """Sees one model's cells with their counts, and then adds a task's own tables."""

    def add(self, predictions: Predictions, cell: Any, tally: Tally, left_out: Tally) -> None: ...
    def write(self, tables: TableBuilder) -> None: ...


@dataclass(frozen=True)
class ViewScores:
    """A view's rankings, with the large arrays that are dropped once its tables are filled."""

    rankings: Mapping[str, Ranking]  # by metric
    subsets: Mapping[str, Floats]  # by metric: `GroupSubsets.shape`, then models
    # By ("fold", "seed" or "finding", metric), then by that one's name.
    slices: Mapping[tuple[str, str], Mapping[str, ResampledScores]]


@dataclass(frozen=True)
class Resampling:
    """What to compute besides the observed scores and the jackknife."""

    draws: BootstrapWeights | None = None
    subsets: GroupSubsets | None = None
    mixes: Sequence[ClassMix] = ()


@dataclass
class _ModelScores:
    """One model's means over its cells. Arrays have the metrics on their first axis."""

    blind_spots: blind_spots.BlindSpots
    cells: list[tuple[Predictions, Floats]] = field(default_factory=list)
    scores: RunningMean = field(default_factory=RunningMean)  # observed, then under each draw
    left_out: RunningMean = field(default_factory=RunningMean)
    subsets: RunningMean = field(default_factory=RunningMean)
    at_mixes: RunningMean = field(default_factory=RunningMean)
    by_class: RunningMean = field(default_factory=RunningMean)
    # By part: per class, the items that are predicted as it and their groups, (2, classes).
    predicted: dict[str, RunningMean] = field(default_factory=lambda: defaultdict(RunningMean))
    # `scores` by ("fold" or "seed", its name)
    slices: dict[tuple[str, str], RunningMean] = field(
        default_factory=lambda: defaultdict(RunningMean)
    )


@dataclass(frozen=True)
class _ScoredModel:
    """What is kept of a model until all are scored."""

    means: _ModelScores
    scores: Floats  # (metrics, 1 + draws), with the seeds drawn too
    terms: Floats  # (metrics, groups)
    effects: Floats  # (metrics, seeds)


def score_view(
    view: TargetView,
    resampling: Resampling | None = None,
    tables: TableBuilder | None = None,
    advance: Callable[[int], None] = lambda steps: None,
    recorder: Callable[[Any, str], CellRecorder | None] = lambda view, model: None,
) -> ViewScores:
    """Ranks the view's models by every metric.

    Each model's cells are added to `tables`, and shown to its `recorder`. `advance` counts them.
    """
    resampling = resampling or Resampling()
    iter(resampling.draws or ())  # draws them once, before any process is forked

    def score(cells: Sequence[Predictions]) -> tuple[_ScoredModel | None, TableBuilder]:
        rows, of_model = TableBuilder(), recorder(view, cells[0].model)
        return _score_model(view, cells, resampling, tables and rows, of_model), rows

    least = ITEMS_WORTH_A_FORK * (1 if resampling.draws else WITHOUT_DRAWS)
    is_large = len(view.all_items.rows) * len(view.cells) >= least
    spread = parallel_map if is_large else map
    models = {}
    by_model = list(view.predictions.values())
    for cells, (scored, rows) in zip(by_model, spread(score, by_model), strict=True):
        if scored:
            models[cells[0].model] = scored
        if tables is not None:
            tables.extend(rows)
        advance(len(cells))
    rankings, on_subsets = {}, {}
    slices: dict[tuple[str, str], dict[str, ResampledScores]] = defaultdict(dict)
    for row, metric in enumerate(view.formulas):
        ranked = {name: m for name, m in models.items() if np.isfinite(m.scores[row, 0])}
        if not ranked:
            continue
        rankings[metric] = ranking = _ranking(view, metric, ranked, resampling.mixes)
        if resampling.subsets:
            stacked = np.stack([m.means.subsets.row(row) for m in ranked.values()], axis=-1)
            on_subsets[metric] = stacked.reshape(*resampling.subsets.shape, len(ranked))
        for key in dict.fromkeys(key for m in ranked.values() for key in m.means.slices):
            sliced = {
                name: scores
                for name, m in ranked.items()
                if key in m.means.slices
                and np.isfinite((scores := m.means.slices[key].row(row))[0])
            }
            if sliced:
                slices[key[0], metric][key[1]] = _stack_models(sliced, ranking.estimates)
    return ViewScores(rankings, on_subsets, slices)


def _ranking(
    view: TargetView, metric: str, models: Mapping[str, _ScoredModel], mixes: Sequence[ClassMix]
) -> Ranking:
    row, formula = list(view.formulas).index(metric), view.formulas[metric]
    means = [m.means for m in models.values()]
    variation = view.variation(metric, list(models)) or _variation_of_items(view, formula, means)
    terms = np.stack([m.terms[row] for m in models.values()])
    if formula.true_class or len(variation.units) < len(view.present):
        terms = terms_among(terms, np.searchsorted(view.present, variation.units))
    groups = len(variation.units) if variation.varies else 1
    trials, reasons = variation.trials, variation.reasons
    estimates = Estimates(
        np.array([m.scores[row, 0] for m in models.values()]),
        terms[:, :groups],
        minimum=formula.minimum,
        seed_variance=np.array([seed_variance(m.effects)[row] for m in models.values()]),
        seeds=np.array([m.effects.shape[1] for m in models.values()]),
        trials=trials,
        group_effect=variation.group_effect,
        skewed=variation.skewed,
        either_way=variation.either_way,
        unreliable=np.array([reason is not None for reason in reasons]),
    )
    if groups < 2:
        reasons = [Reason.ONE_GROUP] * len(models)
    unexplained = Reason.FEW_CALLS if trials else Reason.NO_VARIATION
    notes = [
        (reason or unexplained) if unreliable else None
        for reason, unreliable in zip(reasons, estimates.unreliable, strict=True)
    ]
    at_mixes = [m.means.at_mixes.row(row) for m in models.values()] if mixes else []
    return Ranking(
        view,
        metric,
        _stack_models({name: m.scores[row] for name, m in models.items()}, estimates),
        estimates,
        tuple(notes),
        by_class=np.stack([m.means.by_class.row(row) for m in models.values()]),
        at_mix=dict(zip(mixes, np.transpose(at_mixes), strict=True)),
    )


def _variation_of_items(
    view: TargetView, formula: Formula, models: Sequence[_ModelScores]
) -> Variation:
    # Groups without a class say nothing of how its share varies.
    counted = view.of_class(formula.true_class) if formula.true_class else view
    varies = any(part.units.min() < part.units.max() for part in counted.parts.values())
    trials = _trials(counted, formula, len(counted.present) if varies else 1, models)
    return Variation(
        counted.present,
        varies,
        trials,
        blind_spots.group_effect(counted, formula),
        view.is_two_sided and len(view.all_items.rows) > len(view.present),
        [means.blind_spots.reason(view, formula, trials is not None) for means in models],
    )


def _trials(
    view: TargetView, formula: Formula, groups: int, models: Sequence[_ModelScores]
) -> Trials | None:
    """What the scores are a share of, if they are plain proportions."""
    if formula.of_recall and len(view.labels) == 1:
        return Trials(len(view.all_items.rows), groups, len(view.classes) == 2)
    if formula.predicted_class and not view.mix:
        summed = [sum(mean.value for mean in means.predicted.values()) for means in models]
        items, with_any = np.array(summed)[:, :, view.classes.index(formula.predicted_class)].T
        return Trials(items, with_any, unseen_failure=True)
    return None


def _stack_models(scores: Mapping[str, Floats], estimates: Estimates) -> ResampledScores:
    # Column by column in memory, since sums and maxima run over the few models.
    stacked = np.stack(list(scores.values())).T
    unreliable = bool(estimates.unreliable.mean() >= 0.5)
    return ResampledScores(tuple(scores), stacked, estimates.groups, unreliable)


def _score_model(
    view: TargetView,
    cells: Sequence[Predictions],
    resampling: Resampling,
    tables: TableBuilder | None,
    recorder: CellRecorder | None,
) -> _ScoredModel | None:
    means = _ModelScores(blind_spots.BlindSpots())
    for predictions in cells:
        _score_cell(view, predictions, resampling, means, tables, recorder)
    if not means.cells:
        return None
    if tables is not None and recorder is not None:
        recorder.write(tables)
    scores = means.scores.value
    if any(predictions.labels_only for predictions, _ in means.cells):
        scores[[formula.of_scores for formula in view.formulas.values()]] = np.nan
    effects = seed_effects(means.cells)
    if (draws := resampling.draws) and (seeds := effects.shape[1]) > 1:
        generator = np.random.default_rng([draws.seed, text_key(cells[0].model), 1])
        counts = generator.multinomial(seeds, np.full(seeds, 1 / seeds), draws.count)
        scores[:, 1:] += effects @ (counts.T - 1)
    terms = np.nan_to_num(jackknife_terms(means.left_out.value[:, view.present]))
    means.cells, means.scores, means.left_out = [], RunningMean(), RunningMean()  # the largest
    return _ScoredModel(means, scores, terms.astype(np.float32), effects)


def _score_cell(
    view: TargetView,
    predictions: Predictions,
    resampling: Resampling,
    means: _ModelScores,
    tables: TableBuilder | None,
    recorder: CellRecorder | None,
) -> None:
    cell, formulas = view.scored_cell(predictions), view.formulas
    tallier = cell.tallier(view.units.size, view.mix)
    tally = tallier.unweighted()
    defined = np.array(
        [[1 if view.is_defined(f, predictions) else np.nan] for f in formulas.values()]
    )
    point = all_metrics(tally, formulas) * defined
    if tables is not None:
        add_cell(tables, view, predictions, point[:, 0])
    if predictions.repeat:
        return
    means.cells.append((predictions, point[:, 0]))
    if view.compared_classes and resampling.draws:
        values = _with_each_class(
            view, concat_tallies([tally, *map(tallier.weighted, resampling.draws)]), means
        )
        values[:, :1] = point
    else:
        drawn = weighted_metrics(tallier, resampling.draws or (), formulas)
        values = np.concatenate([point, drawn], axis=1)
    for key in (("fold", predictions.fold), ("seed", predictions.seed)):
        means.slices[key].add(values)
    means.scores.add(values)
    blocks = list(tallier.leave_one_out())
    means.left_out.add(np.concatenate([all_metrics(b, formulas) for b in blocks], axis=1) * defined)
    if resampling.subsets:
        means.subsets.add(resampling.subsets.metrics(tallier, formulas))
    means.by_class.add(_by_class(view, tally, cell.classes))
    if resampling.mixes:
        means.at_mixes.add(all_metrics(cell.at_mixes(tallier, list(resampling.mixes)), formulas))
    left_out = concat_tallies(blocks)
    means.blind_spots.add(view, predictions.part, cell.classes, tally, left_out)
    if any(formula.predicted_class for formula in formulas.values()):
        means.predicted[predictions.part].add(_predicted_sizes(tally, left_out))
    if recorder is not None:
        recorder.add(predictions, cell, tally, left_out)


def _with_each_class(view: TargetView, tally: Tally, means: _ModelScores) -> Floats:
    """Returns the metrics, and keeps the scores of the classes that are compared."""
    rates = ClassMetrics(tally)
    terms = np.stack([formula.terms(rates).terms for formula in view.formulas.values()])
    for label in view.compared_classes:
        if rates.present[row := view.classes.index(label), 0]:
            means.slices["finding", label].add(terms[:, row])
    return all_metrics(tally, view.formulas)


def _predicted_sizes(tally: Tally, left_out: Tally) -> Floats:
    """Per class, the items that are predicted as it, and the groups with any: (2, classes)."""
    items = ClassMetrics(tally).predicted
    in_group = items - ClassMetrics(left_out).predicted
    return np.stack([items[:, 0], (in_group > 0.5).sum(axis=1)])


def _by_class(view: TargetView, tally: Tally, classes: Sequence[str]) -> Floats:
    """What each of the view's labels adds to each metric: (metrics, labels)."""
    rates = ClassMetrics(tally)
    terms = np.stack([f.terms(rates).contributions[:, 0] for f in view.formulas.values()])
    return terms[:, [classes.index(label) for label in view.labels]]


def add_cell(tables: TableBuilder, view: TargetView, cell: Predictions, values: Floats) -> None:
    """Adds one cell's `values` (metrics,), except those that are undefined."""
    defined = np.isfinite(values)
    key = view.key | {name: getattr(cell, name) for name in ("model", "fold", "seed", "part")}
    metrics = np.array(list(view.formulas))[defined]
    tables.add("cells", **key, repeat=cell.repeat, metric=metrics, value=values[defined])
