"""What a choice costs elsewhere: by target and metric, by rule, and by labelling budget."""

from collections.abc import Mapping, Sequence
from itertools import compress, product
from typing import Any

import numpy as np

from rankshift.analysis.eligibility import Eligibility
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats.intervals import percentile_interval
from rankshift.stats.ranks import RULES, gap_to_best, regret, winner_shares
from rankshift.stats.tallies import Floats


def _regret_columns(
    chosen: Floats, ranking: Ranking, models: Sequence[str], groups: int, optimistic: bool
) -> dict[str, Any]:
    """`chosen` (1 + draws, models) holds the `winner_shares` of the selection criterion."""
    evaluated, estimates = ranking.resampled.among(models), ranking.estimates
    regrets = np.einsum("dm,dm->d", chosen, evaluated.gap_to_best)
    low, high = percentile_interval(regrets[1:], min(groups, evaluated.groups))
    if optimistic and not np.isnan(high):
        # Each draw would judge its own winner, which can't show that the choice was lucky.
        among = np.ix_(ranking.indices(models), ranking.indices(models))
        high = np.maximum(high, chosen[0] @ estimates.largest_leads[among].max(axis=0))
    return {
        "model": TIE.join(compress(evaluated.models, chosen[0])),
        "tied": np.count_nonzero(chosen[0]),
        "rank": evaluated.ranks[0][chosen[0] > 0].mean(dtype=np.float64),
        "models": len(evaluated.models),
        "value": chosen[0] @ evaluated.scores[0],
        "regret": regrets[0],
        "low": float(low),
        "high": float(high),
        "optimistic": optimistic,
        "unreliable": evaluated.unreliable,
    }


def add_selection(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """`rankings` are all the targets and metrics of one space."""
    for selecting, evaluated in product(rankings, repeat=2):
        models = shared_models(selecting.resampled, evaluated.resampled)
        if models and not selecting.view.target.final:
            chosen = selecting.resampled.among(models).winner_shares
            groups, optimistic = selecting.resampled.groups, selecting.target == evaluated.target
            tables.add(
                "selection",
                **selecting.key,
                selected_on=selecting.target,
                evaluated_on=evaluated.target,
                evaluated_metric=evaluated.metric,
                **_regret_columns(chosen, evaluated, models, groups, optimistic),
            )


def add_rules(
    tables: TableBuilder,
    rankings: Sequence[Ranking],
    sources: Mapping[str, str | None],
    eligibility: Eligibility,
) -> None:
    """`rankings` are all the targets of one space and metric. Every rule that is judged on a
    target starts from the same models: those scored on it and on all that may select."""
    selecting = [ranking for ranking in rankings if not ranking.view.target.final]
    for evaluated in rankings:
        models = shared_models(evaluated.resampled, *(ranking.resampled for ranking in selecting))
        if not models:
            continue
        resampled = evaluated.resampled.among(models)
        criteria: dict[str, tuple[Floats, list[Ranking]]] = {}
        if held_out := _held_out_scores(selecting, models, sources):
            criteria["source_best"] = held_out
        others = [ranking for ranking in selecting if ranking is not evaluated]
        if others and (candidates := eligibility.candidates(others, models)):
            scores = eligibility.steering_scores(others, candidates)
            for name, function in RULES.items():
                criterion = np.full_like(resampled.scores, -np.inf)
                criterion[:, list(map(models.index, candidates))] = function(scores)
                criteria[name] = criterion, others
        criteria["oracle"] = resampled.scores, [evaluated]
        criteria["random"] = np.zeros_like(resampled.scores), []
        for rule, (criterion, seen) in criteria.items():
            groups = min(ranking.resampled.groups for ranking in (evaluated, *seen))
            optimistic = any(ranking is evaluated for ranking in seen)
            chosen = winner_shares(criterion)
            outcome = _regret_columns(chosen, evaluated, models, groups, optimistic)
            tables.add(
                "rules",
                **evaluated.key,
                evaluated_on=evaluated.target,
                rule=rule,
                selected_on=TIE.join(ranking.target for ranking in seen),
                **outcome | ({"model": ""} if rule == "random" else {}),
            )


def _held_out_scores(
    rankings: Sequence[Ranking], models: Sequence[str], sources: Mapping[str, str | None]
) -> tuple[Floats, list[Ranking]] | None:
    """Each model's scores (1 + draws, models) on its source's held-out data, and those rankings.

    None unless every model has such scores.
    """
    scores: dict[str, list[Floats]] = {model: [] for model in models}
    seen = {}
    for model, ranking in product(models, rankings):
        source = ranking.view.target.held_out_of
        if source is not None and sources.get(model) in (source, None):
            scores[model].append(ranking.resampled.scores[:, ranking.models.index(model)])
            seen[ranking.target] = ranking
    if not all(scores.values()):
        return None
    means = [np.mean(by_target, axis=0) for by_target in scores.values()]
    return np.stack(means).T, list(seen.values())


def add_budget(tables: TableBuilder, ranking: Ranking, sizes: list[int], subsets: Floats) -> None:
    """`subsets` has shape (subset or complement, sizes, repeats, models)."""
    if len(ranking.models) < 2:
        return
    for size, labelled, rest in zip(sizes, *subsets, strict=True):
        scored = ~np.isnan(rest).any(axis=1)
        if scored.any():
            regrets = regret(labelled[scored], rest[scored])
            by_chance = gap_to_best(rest[scored]).mean(axis=1)
            gains = by_chance - regrets
            row = {"regret": regrets.mean(), "random": by_chance.mean(), "gain": gains.mean()}
            tenths = np.quantile([regrets, gains], [0.1, 0.9], axis=1)
            (row["p10"], row["gain_p10"]), (row["p90"], row["gain_p90"]) = tenths
            tables.add("budget", **ranking.key, groups=size, **row)
