"""The two choices, and whether each holds on every target."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from rankshift.analysis import blind_spots
from rankshift.analysis.evidence import Options, Target
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.rankings import pair_note
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.views import TargetView
from rankshift.stats.intervals import TAIL
from rankshift.stats.metrics import FORMULAS
from rankshift.stats.ranks import RULES, mean_score, winners
from rankshift.stats.verdict import judge

NOT_SCORED = "the model has no score here"
NO_RIVAL = "there is no other model to compare it with"
GUESSING = "no model is shown to beat guessing"
TOO_FEW_GROUPS = "too few groups"
TOO_FEW_SEEDS = "more groups alone wouldn't settle it"
# The metric that tells a model from a guess at any class balance, and a guess's score by it.
CHANCE = {"mcc": 0.0, "mauroc": 0.5}


@dataclass(frozen=True)
class _Choice:
    name: str
    tied: Sequence[str]  # the first is chosen
    made_on: Sequence[Ranking]


def home_ranking(rankings: Sequence[Ranking]) -> Ranking | None:
    """Where the choice is made: held-out source data, or else the first target that isn't final."""
    selecting = [ranking for ranking in rankings if not ranking.view.target.final]
    return min(selecting, key=lambda r: r.view.target.held_out_of is None, default=None)


def add_verdicts(
    tables: TableBuilder, in_space: Sequence[Ranking], targets: Sequence[Target], options: Options
) -> None:
    """`in_space` are all the targets and metrics of one space."""
    for metric in dict.fromkeys(ranking.metric for ranking in in_space):
        by_target = {r.target: r for r in in_space if r.metric == metric}
        for choice in _choices(list(by_target.values()), options.rule):
            key = {"space": in_space[0].view.name, "metric": metric, "margin": options.margin}
            key |= {"model": choice.tied[0], "tied_with": TIE.join(choice.tied[1:])}
            for target in targets:
                ranking = by_target.get(target.name)
                row = _judge(choice.tied[0], ranking, in_space, options.margin)
                optimistic = ranking is not None and _shares_groups(ranking, choice.made_on)
                row |= {"choice": choice.name, "target": target.name, "optimistic": optimistic}
                tables.add("verdict_by_metric", **key, **row)


def note_guessing(tables: TableBuilder, in_space: Sequence[Ranking], metric: str) -> None:
    """Warns of the targets on which no model is shown to beat guessing."""
    for ranking in in_space:
        if ranking.metric == metric and not _beats_guessing(ranking, in_space):
            judged_by = _chance_metric(metric)
            tables.caveat(
                "guessing",
                f"On {ranking.target} no model is shown to beat guessing: allowing for their "
                f"number, none has {judged_by} surely above {CHANCE[judged_by]:g} in the "
                f"{ranking.view.name} space.",
                ranking.target,
            )


def _choices(rankings: Sequence[Ranking], rule: str) -> list[_Choice]:
    """Of tied models the first is chosen, which for the recommendation has the best mean."""
    if (home := home_ranking(rankings)) is None:
        return []
    choices = [_Choice("home", list(compress(home.models, winners(home.estimates.value))), [home])]
    selecting = [ranking for ranking in rankings if not ranking.view.target.final]
    if models := shared_models(*(ranking.resampled for ranking in selecting)):
        scores = np.stack([r.estimates.value[r.indices(models)] for r in selecting])
        tied = winners(RULES[rule](scores))
        order = np.argsort(~winners(np.where(tied, mean_score(scores), np.nan)), kind="stable")
        choices.append(_Choice("recommended", [models[i] for i in order if tied[i]], selecting))
    return choices


def _judge(
    model: str, ranking: Ranking | None, in_space: Sequence[Ranking], margin: float
) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(["behind", "behind_high", "more_groups"], np.nan)
    row |= {"status": "unknown", "rival": "", "unreliable": False}
    if ranking is None or model not in ranking.models:
        return row | {"note": NOT_SCORED}
    index = ranking.models.index(model)
    rivals = np.ones(len(ranking.models), dtype=bool)
    for other in np.flatnonzero(ranking.estimates.differences.value[index] == 0):
        rivals[other] = not _is_copy(ranking.view, model, ranking.models[other])
    # A model that always predicts one class only guesses, whatever its interval.
    constant = np.array(ranking.notes) == blind_spots.CONSTANT
    excused = constant & ~ranking.estimates.unreliable[index]
    if not (rivals & ~excused).any():
        best = ranking.estimates.differences.value[:, index].max()
        return row | {"behind": best, "note": NO_RIVAL}
    family = [r for r in in_space if r.metric == ranking.metric]
    selecting = [r for r in family if not r.view.target.final]
    picked_on = len(selecting) if _shares_groups(ranking, selecting) else 0
    found = judge(ranking.estimates, index, rivals, excused, margin, len(family), picked_on)
    row |= {"behind": found.behind, "behind_high": found.behind_high}
    row |= {"rival": ranking.models[found.rival], "unreliable": found.unreliable}
    if found.unreliable and found.status == "unknown":
        return row | {"note": pair_note(ranking, index, found.rival)}
    if not _beats_guessing(ranking, in_space):
        return row | {"note": GUESSING}
    if found.status != "unknown":
        return row | {"status": found.status, "note": ""}
    note = TOO_FEW_SEEDS if np.isnan(found.more_groups) else TOO_FEW_GROUPS
    return row | {"more_groups": found.more_groups, "note": note}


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


def _chance_metric(metric: str) -> str:
    return "mauroc" if FORMULAS[metric].of_scores else "mcc"


def _beats_guessing(ranking: Ranking, in_space: Sequence[Ranking]) -> bool:
    """Whether some model surely does, allowing for their number. One class can't show it."""
    metric = _chance_metric(ranking.metric)
    for other in in_space:
        if (other.target, other.metric) == (ranking.target, metric):
            low, _ = other.estimates.interval(tail=TAIL / len(other.models))
            return bool((low > CHANCE[metric]).any()) or other.estimates.groups < 2
    return False
