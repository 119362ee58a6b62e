"""Scores with their intervals and ranks, differences between models, and reversals."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rankshift.analysis.description import listing
from rankshift.analysis.rows import Rows
from rankshift.analysis.scoring import Ranking, shared_models
from rankshift.stats.intervals import TIED
from rankshift.stats.metrics import lowest
from rankshift.stats.ranks import rank_shares, winners


def add_ranking(rows: Rows, ranking: Ranking, unit: str) -> None:
    """`unit` is what the target's draws weigh: "groups" or "items"."""
    board, estimates = ranking.board, ranking.estimates
    models, count = np.array(board.models, dtype=object), len(board.models)
    low, high = estimates.interval(lowest(ranking.metric))
    rank_low, rank_high = estimates.rank_sets()
    best, beats = winners(estimates.value), estimates.beats()
    # With one group every draw is the same, which would pass for certainty.
    shares = rank_shares(board.scores[1:]) if board.groups > 1 else np.full((count, 1), np.nan)
    rows.add(
        "scores",
        **ranking.key,
        model=models,
        value=estimates.value,
        low=low,
        high=high,
        rank=board.ranks[0],
        rank_low=rank_low,
        rank_high=rank_high,
        p_best=shares[:, 0],
        best=best,
        near_best=~beats[best].all(axis=0),
        varies=[f"{unit} and seeds" if seeds > 1 else unit for seeds in estimates.seeds],
    )
    if ranking.metric == "macro_f1" and len(flawless := models[estimates.value >= 1 - TIED]):
        rows.caveat(
            "perfect",
            f"No error at all is made on {ranking.target} by {listing(flawless)}. Such a score's "
            "interval has no width; check that these items were not trained on.",
            ranking.target,
        )
    if board.groups > 1:
        rows.add(
            "rank_distribution",
            **ranking.key,
            model=models.repeat(count),
            rank=np.tile(np.arange(1, count + 1), count),
            share=shares.ravel(),
        )
    order = np.argsort(board.ranks[0], kind="stable")
    a, b = (order[side] for side in np.triu_indices(count, 1))
    difference = estimates.difference[a, b]
    alone, together = estimates.margin()[a, b], estimates.margin(families=1)[a, b]
    rows.add(
        "differences",
        **ranking.key,
        model_a=models[a],
        model_b=models[b],
        difference=difference,
        low=difference - alone,
        high=difference + alone,
        low_all=difference - together,
        high_all=difference + together,
        distinct=beats[a, b],
    )


def note_guessing(rows: Rows, rankings: Sequence[Ranking]) -> None:
    """By MCC, which is 0 for any guess, however unbalanced the classes are."""
    for ranking in (own for own in rankings if own.metric == "mcc"):
        low, _ = ranking.estimates.interval(lowest(ranking.metric))
        if (low <= 0).all():
            rows.caveat(
                "guessing",
                f"On {ranking.target} no model's predicted classes are shown to beat guessing: no "
                f"95% interval for MCC in the {ranking.view.name} space lies above 0.",
                ranking.target,
            )


def add_reversals(rows: Rows, rankings: Sequence[Ranking]) -> None:
    """`rankings` are all the targets of one space and metric."""
    beats = {own.target: own.estimates.beats(families=len(rankings)) for own in rankings}
    for first, second in combinations(rankings, 2):
        models = np.array(shared_models(first.board, second.board), dtype=object)
        here, there = (
            np.ix_(*[[own.board.models.index(model) for model in models]] * 2)
            for own in (first, second)
        )
        lead, trail = first.estimates.difference[here], second.estimates.difference[there]
        a, b = np.nonzero((lead > 0) & (trail < 0))
        rows.add(
            "reversals",
            space=first.view.name,
            metric=first.metric,
            target_a=first.target,
            target_b=second.target,
            model_a=models[a],
            model_b=models[b],
            difference_a=lead[a, b],
            difference_b=trail[a, b],
            significant=beats[first.target][here][a, b] & beats[second.target][there][b, a],
        )
