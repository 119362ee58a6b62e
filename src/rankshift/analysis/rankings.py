"""Scores with their intervals and ranks, and differences between models."""

import numpy as np

from rankshift.analysis.facts import Note, Reason, Unreliable
from rankshift.analysis.ranked_scores import Ranking
from rankshift.analysis.table_builder import TableBuilder
from rankshift.stats.ranks import rank_shares, winners


def add_ranking(tables: TableBuilder, ranking: Ranking, unit: str) -> None:
    """Adds scores, rank distributions and differences. `unit` is "groups" or "items"."""
    resampled, estimates = ranking.resampled, ranking.estimates
    models, count = np.array(resampled.models, dtype=object), len(resampled.models)
    rank_low, rank_high = estimates.rank_sets(ranking.view.sites)
    best, beats = winners(estimates.value), ranking.beats
    only_guesses = np.array(ranking.notes) == Reason.CONSTANT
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
        near_best=best | ~(beats.any(axis=0) | only_guesses),
        varies=[f"{unit} and seeds" if seeds > 1 else unit for seeds in estimates.seeds],
    )
    order = np.argsort(resampled.ranks[0], kind="stable")
    a, b = (order[indices] for indices in np.triu_indices(count, 1))
    difference, unreliable = estimates.differences.value[a, b], estimates.unreliable_pairs[a, b]
    pairwise, simultaneous = estimates.margin()[a, b], estimates.margin(ranking.view.sites)[a, b]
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
        p_value=np.where(unreliable, np.nan, estimates.differences[a, b].p_value()),
        unreliable=unreliable,
        note=[pair_note(ranking, *pair) for pair in zip(a, b, strict=True)],
    )


def pair_note(ranking: Ranking, a: int, b: int) -> Note | Reason | None:
    """Why the interval of the difference between two models is unreliable, if it is."""
    if not ranking.estimates.unreliable_pairs[a, b]:
        return None
    notes = (Note(why, ranking.models[n]) for n in (a, b) if (why := ranking.notes[n]))
    return next(notes, Reason.NO_VARIATION)


def note_unreliable(tables: TableBuilder, ranking: Ranking) -> None:
    for reason in dict.fromkeys(filter(None, ranking.notes)):
        models = [m for m, n in zip(ranking.models, ranking.notes, strict=True) if n == reason]
        if reason != Reason.ONE_GROUP:
            whose = None if len(models) == len(ranking.models) > 1 else models
            metric = ranking.name_of(ranking.metric)
            tables.caveat(Unreliable(metric, whose, reason, target=ranking.target))
