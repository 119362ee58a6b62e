"""Scores with their intervals and ranks, and differences between models."""

from collections.abc import Sequence

import numpy as np

from rankshift.analysis import blind_spots
from rankshift.analysis.description import listing
from rankshift.analysis.ranked_scores import Ranking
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
            f"No error at all is made on {ranking.view.target.shown} by "
            f"{listing(tables.titled(perfect))}. Such a score's interval has no width; check that "
            f"these {tables.nouns.items} were not trained on.",
            ranking.target,
        )
    order = np.argsort(resampled.ranks[0], kind="stable")
    a, b = (order[indices] for indices in np.triu_indices(count, 1))
    difference, unreliable = estimates.differences.value[a, b], estimates.unreliable_pairs[a, b]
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
        p_value=np.where(unreliable, np.nan, estimates.differences[a, b].p_value()),
        unreliable=unreliable,
        note=[pair_note(ranking, *pair) for pair in zip(a, b, strict=True)],
    )


def pair_note(ranking: Ranking, a: int, b: int) -> str:
    """Why the interval of the difference between two models is unreliable, or ""."""
    if not ranking.estimates.unreliable_pairs[a, b]:
        return ""
    for model in (a, b):
        if note := ranking.notes[model]:
            return note.replace("the model", ranking.models[model])
    return blind_spots.NO_VARIATION


def note_unreliable(tables: TableBuilder, rankings: Sequence[Ranking]) -> None:
    """Warns of the unreliable intervals of `rankings`, which share a space and a metric."""
    for ranking in rankings:
        for note in dict.fromkeys(filter(None, ranking.notes)):
            models = [m for m, n in zip(ranking.models, ranking.notes, strict=True) if n == note]
            whose = (
                "every model"
                if len(models) == len(ranking.models) > 1
                else listing(tables.titled(models))
            )
            if note != blind_spots.ONE_GROUP:
                tables.caveat(
                    "unreliable",
                    f"At {ranking.view.target.shown} the {ranking.name_of(ranking.metric)} "
                    f"interval of {whose} is unreliable, as {tables.nouns.say(note)}. No verdict "
                    "or rank rests on it.",
                    ranking.target,
                )
