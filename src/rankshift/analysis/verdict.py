"""The two choices, and whether each holds on every target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from rankshift.analysis.evidence import Options, Target
from rankshift.analysis.facts import Reason
from rankshift.analysis.guessing import beats_guessing
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.rankings import pair_note
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.views import TargetView, home_view
from rankshift.stats.ranks import RULES, mean_score, winners
from rankshift.stats.verdict import judge


@dataclass(frozen=True)
class _Choice:
    name: str
    tied: Sequence[str]  # the first is chosen
    made_on: Sequence[Ranking]


def home_ranking(rankings: Sequence[Ranking]) -> Ranking | None:
    """The one of `rankings`, which share a space and a metric, that the choice is made on."""
    home = home_view([ranking.view for ranking in rankings])
    return next((ranking for ranking in rankings if ranking.view is home), None)


def add_verdicts(
    tables: TableBuilder, in_space: Sequence[Ranking], targets: Sequence[Target], options: Options
) -> None:
    """`in_space` are all the targets and metrics of one space."""
    for metric in dict.fromkeys(ranking.metric for ranking in in_space):
        by_target = {r.target: r for r in in_space if r.metric == metric}
        short = TASKS[in_space[0].view.task].barred(in_space, metric)
        everywhere = {name for t in targets if not t.final for name in short.get(t.name, ())}
        for choice in _choices(list(by_target.values()), options.rule, short):
            key = {"space": in_space[0].view.name, "metric": metric, "margin": options.margin}
            key |= {"model": choice.tied[0], "tied_with": TIE.join(choice.tied[1:])}
            for target in targets:
                ranking = by_target.get(target.name)
                model, barred = choice.tied[0], everywhere | short.get(target.name, set())
                row = _judge(model, ranking, in_space, options.margin, barred)
                optimistic = ranking is not None and (
                    _shares_groups(ranking, choice.made_on)
                    or ranking.view.is_optimistic(model, metric)
                )
                row |= {"choice": choice.name, "target": target.name, "optimistic": optimistic}
                tables.add("verdict_by_metric", **key, **row)


def _choices(
    rankings: Sequence[Ranking], rule: str, short: Mapping[str, set[str]]
) -> list[_Choice]:
    """Of tied models the first is chosen, which for the recommendation has the best mean.

    A model that falls `short` on a target can't be chosen with that target's help.
    """
    if (home := home_ranking(rankings)) is None:
        return []
    choices = []
    if models := [model for model in home.models if model not in short.get(home.target, ())]:
        best = winners(home.estimates.value[home.indices(models)])
        choices.append(_Choice("home", list(compress(models, best)), [home]))
    selecting = [ranking for ranking in rankings if not ranking.view.target.final]
    models = shared_models(*(ranking.resampled for ranking in selecting))
    if models := [m for m in models if not any(m in short.get(r.target, ()) for r in selecting)]:
        scores = np.stack([r.estimates.value[r.indices(models)] for r in selecting])
        tied = winners(RULES[rule](scores))
        order = np.argsort(~winners(np.where(tied, mean_score(scores), np.nan)), kind="stable")
        choices.append(_Choice("recommended", [models[i] for i in order if tied[i]], selecting))
    return choices


def _judge(
    model: str,
    ranking: Ranking | None,
    in_space: Sequence[Ranking],
    margin: float,
    barred: set[str],
) -> dict[str, Any]:
    """The `barred` models neither hold nor count as rivals."""
    row: dict[str, Any] = dict.fromkeys(["behind", "behind_high", "more_groups"], np.nan)
    row |= {"status": "unknown", "rival": "", "unreliable": False}
    if ranking is None or model not in ranking.models:
        return row | {"note": Reason.NOT_SCORED}
    index = ranking.models.index(model)
    if model in barred:
        return row | {"note": Reason.FALLS_SHORT}
    rivals = np.array([name not in barred for name in ranking.models])
    best = ranking.estimates.differences.value[rivals, index].max()
    for other in np.flatnonzero(ranking.estimates.differences.value[index] == 0):
        rivals[other] &= not _is_copy(ranking.view, model, ranking.models[other])
    # A model that always predicts one class only guesses, whatever its interval.
    constant = np.array(ranking.notes) == Reason.CONSTANT
    excused = constant & ~ranking.estimates.unreliable[index]
    if not (rivals & ~excused).any():
        return row | {
            "behind": best,
            "note": Reason.CONSTANT_RIVALS if rivals.any() else Reason.NO_RIVAL,
        }
    family = [r for r in in_space if r.metric == ranking.metric]
    selecting = [r for r in family if not r.view.target.final]
    picked_on = len(selecting) if _shares_groups(ranking, selecting) else 0
    found = judge(ranking.estimates, index, rivals, excused, margin, len(family), picked_on)
    row |= {"behind": found.behind, "behind_high": found.behind_high}
    row |= {"rival": ranking.models[found.rival], "unreliable": found.unreliable}
    if found.unreliable and found.status == "unknown":
        return row | {"note": pair_note(ranking, index, found.rival)}
    if not beats_guessing(ranking, in_space, barred):
        return row | {"note": Reason.GUESSING}
    # A threshold can keep its promise, and stay near the best, by calling nearly all positive.
    others = set(ranking.models) - {model}
    if found.status == "holds" and not beats_guessing(ranking, in_space, others):
        return row | {"note": Reason.ITSELF_GUESSING}
    if found.status != "unknown":
        return row | {"status": found.status, "note": None}
    note = Reason.TOO_FEW_SEEDS if np.isnan(found.more_groups) else Reason.TOO_FEW_GROUPS
    # Sensitivity counts only the groups with a positive item, and new groups aren't all such.
    more = np.ceil(found.more_groups * (len(ranking.view.present) / ranking.estimates.groups))
    return row | {"more_groups": more, "note": note}


def _is_copy(view: TargetView, model: str, other: str) -> bool:
    """Equal probabilities for every item are one model under two names. Equal labels needn't be."""
    cells, others = view.predictions[model], view.predictions[other]
    return model == other or (
        len(cells) == len(others)
        and all(
            not a.labels_only and a.classes == b.classes and np.array_equal(a.scores, b.scores)
            for a, b in zip(cells, others, strict=True)
        )
    )


def _shares_groups(ranking: Ranking, others: Sequence[Ranking]) -> bool:
    return any(ranking is other or ranking.view.units.overlap(other.view.units) for other in others)
