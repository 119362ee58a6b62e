"""What a choice costs elsewhere: by target and metric, by rule, and by labelling budget."""

from collections.abc import Mapping, Sequence
from itertools import compress, product
from typing import Any

import numpy as np

from rankshift.analysis.results import TIE
from rankshift.analysis.rows import Rows
from rankshift.analysis.scoring import Board, Ranking, shared_models
from rankshift.stats.intervals import percentile_interval
from rankshift.stats.ranks import RULES, choice, regret, shortfall
from rankshift.stats.tallies import Floats


def _outcome(chosen: Floats, board: Board, losses: Floats, groups: int) -> dict[str, Any]:
    """`chosen` and `losses` are `choice` and `shortfall`, for each row of the board."""
    regrets = np.einsum("dm,dm->d", chosen, losses)
    low, high = percentile_interval(regrets[1:], min(groups, board.groups))
    return {
        "model": TIE.join(compress(board.models, chosen[0])),
        "tied": np.count_nonzero(chosen[0]),
        "rank": board.ranks[0][chosen[0] > 0].mean(dtype=np.float64),
        "models": len(board.models),
        "value": chosen[0] @ board.scores[0],
        "regret": regrets[0],
        "low": float(low),
        "high": float(high),
    }


def add_selection(rows: Rows, rankings: Sequence[Ranking]) -> None:
    """`rankings` are all the targets and metrics of one space."""
    losses = [shortfall(ranking.board.scores) for ranking in rankings]
    for selecting in rankings:
        if selecting.view.target.final:
            continue
        usual = choice(selecting.board.scores)
        for evaluated, loss in zip(rankings, losses, strict=True):
            chosen, board = usual, evaluated.board
            if board.models != selecting.board.models:
                if not (models := shared_models(selecting.board, board)):
                    continue
                chosen, board = choice(selecting.board.among(models).scores), board.among(models)
                loss = shortfall(board.scores)
            rows.add(
                "selection",
                space=selecting.view.name,
                metric=selecting.metric,
                selected_on=selecting.target,
                evaluated_on=evaluated.target,
                evaluated_metric=evaluated.metric,
                optimistic=selecting.target == evaluated.target,
                **_outcome(chosen, board, loss, selecting.board.groups),
            )


def add_rules(rows: Rows, rankings: Sequence[Ranking], sources: Mapping[str, str | None]) -> None:
    """`rankings` are all the targets of one space and metric. Every rule that is judged on a
    target chooses among the same models: those scored on it and on all that may select."""
    selecting = [ranking for ranking in rankings if not ranking.view.target.final]
    for evaluated in rankings:
        models = shared_models(evaluated.board, *(ranking.board for ranking in selecting))
        if not models:
            continue
        board = evaluated.board.among(models)
        merits: dict[str, tuple[Floats, list[Ranking]]] = {}
        if held_out := _own_held_out(selecting, models, sources):
            merits["source_best"] = held_out
        if others := [ranking for ranking in selecting if ranking is not evaluated]:
            scores = np.stack([ranking.board.among(models).scores.T for ranking in others])
            merits |= {name: (rule(scores.swapaxes(1, 2)), others) for name, rule in RULES.items()}
        merits["oracle"] = board.scores, [evaluated]
        merits["random"] = np.zeros_like(board.scores), []
        for rule, (merit, seen) in merits.items():
            groups = min(ranking.board.groups for ranking in (evaluated, *seen))
            outcome = _outcome(choice(merit), board, shortfall(board.scores), groups)
            rows.add(
                "rules",
                space=evaluated.view.name,
                metric=evaluated.metric,
                evaluated_on=evaluated.target,
                rule=rule,
                selected_on=TIE.join(ranking.target for ranking in seen),
                optimistic=any(ranking is evaluated for ranking in seen),
                **outcome | ({"model": ""} if rule == "random" else {}),
            )


def _own_held_out(
    rankings: Sequence[Ranking], models: Sequence[str], sources: Mapping[str, str | None]
) -> tuple[Floats, list[Ranking]] | None:
    """Each model's scores on its own source's held-out data, if every model has such."""
    scores: dict[str, list[Floats]] = {model: [] for model in models}
    seen = {}
    for model, ranking in product(models, rankings):
        source = ranking.view.target.held_out_of
        if source is not None and sources.get(model) in (source, None):
            scores[model].append(ranking.board.scores[:, ranking.board.models.index(model)])
            seen[ranking.target] = ranking
    if not all(scores.values()):
        return None
    return np.stack([np.mean(own, axis=0) for own in scores.values()]).T, list(seen.values())


def add_budget(rows: Rows, ranking: Ranking, sizes: Sequence[int], subsets: Floats) -> None:
    """`subsets` has shape (subset or complement, sizes, repeats, models)."""
    if len(ranking.board.models) < 2:
        return
    for size, labelled, rest in zip(sizes, *subsets, strict=True):
        scored = ~np.isnan(rest).any(axis=1)
        if scored.any():
            regrets = regret(labelled[scored], rest[scored])
            p10, p90 = np.quantile(regrets, [0.1, 0.9])
            rows.add(
                "budget",
                **ranking.key,
                groups=size,
                regret=regrets.mean(),
                p10=p10,
                p90=p90,
                random=shortfall(rest[scored]).mean(),
            )
