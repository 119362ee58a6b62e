"""Scores with their intervals and ranks, differences between models, and reversals."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rankshift.analysis.description import listing
from rankshift.analysis.scoring import Ranking, shared_models
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats.intervals import TIED
from rankshift.stats.ranks import rank_shares, winners


def add_ranking(tables: TableBuilder, ranking: Ranking, unit: str) -> None:
    """Adds scores, rank distributions and differences. `unit` is "groups" or "items"."""
    resampled, estimates = ranking.resampled, ranking.estimates
    models, count = np.array(resampled.models, dtype=object), len(resampled.models)
    rank_low, rank_high = estimates.rank_sets()
    best, beats = winners(estimates.value), estimates.beats()
    shares = np.full((count, 1), np.nan)
    if resampled.groups > 1:  # with one group all draws are the same, which would look certain
        shares = rank_shares(resampled.scores[1:])
        pairs = {"model": models.repeat(count), "rank": np.tile(np.arange(1, count + 1), count)}
        tables.add("rank_distribution", **ranking.key, **pairs, share=shares.ravel())
    tables.add(
        "scores",
        **ranking.key,
        **ranking.score_columns,
        rank=resampled.ranks[0],
        rank_low=rank_low,
        rank_high=rank_high,
        p_best=shares[:, 0],
        best=best,
        near_best=~beats[best].all(axis=0),
        varies=[f"{unit} and seeds" if seeds > 1 else unit for seeds in estimates.seeds],
    )
    if ranking.metric == "macro_f1" and len(perfect := models[estimates.value >= 1 - TIED]):
        tables.caveat(
            "perfect",
            f"No error at all is made on {ranking.target} by {listing(perfect)}. Such a score's "
            "interval has no width; check that these items were not trained on.",
            ranking.target,
        )
    order = np.argsort(resampled.ranks[0], kind="stable")
    a, b = (order[indices] for indices in np.triu_indices(count, 1))
    difference = estimates.difference[a, b]
    pairwise, simultaneous = estimates.margin()[a, b], estimates.margin(families=1)[a, b]
    tables.add(
        "differences",
        **ranking.key,
        model_a=models[a],
        model_b=models[b],
        difference=difference,
        low=difference - pairwise,
        high=difference + pairwise,
        low_all=difference - simultaneous,
        high_all=difference + simultaneous,
        distinct=beats[a, b],
    )


def note_guessing(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """Warns if no model beats chance by MCC, which is 0 for any guess at any class balance."""
    for ranking in rankings:
        if ranking.metric == "mcc" and (ranking.score_columns["low"] <= 0).all():
            tables.caveat(
                "guessing",
                f"On {ranking.target} no model's predicted classes are shown to beat guessing: no "
                f"95% interval for MCC in the {ranking.view.name} space lies above 0.",
                ranking.target,
            )


def add_reversals(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """`rankings` are all the targets of one space and metric."""
    beats = {r.target: r.estimates.beats(families=len(rankings)) for r in rankings}
    for first, second in combinations(rankings, 2):
        models = np.array(shared_models(first.resampled, second.resampled), dtype=object)
        indices = ([r.models.index(model) for model in models] for r in (first, second))
        in_first, in_second = (np.ix_(index, index) for index in indices)
        lead, trail = first.estimates.difference[in_first], second.estimates.difference[in_second]
        a, b = np.nonzero((lead > 0) & (trail < 0))
        tables.add(
            "reversals",
            **first.key,
            target_a=first.target,
            target_b=second.target,
            model_a=models[a],
            model_b=models[b],
            difference_a=lead[a, b],
            difference_b=trail[a, b],
            significant=(beats[first.target][in_first] & beats[second.target][in_second].T)[a, b],
        )
