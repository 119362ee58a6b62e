"""The two choices, and whether each holds on every target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from rankshift.analysis.evidence import Target
from rankshift.analysis.facts import Guessing, Reason
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.rankings import pair_note
from rankshift.analysis.results import TIE
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.verdict import Contest, Verdict
from rankshift.analysis.views import home_view
from rankshift.config.analysis import Options
from rankshift.stats.ranks import RULES, mean_score, winners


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
                found = _verdict(model, ranking, in_space, options.margin, barred)
                optimistic = ranking is not None and (
                    _shares_groups(ranking, choice.made_on)
                    or ranking.view.is_optimistic(model, metric)
                )
                row = {"choice": choice.name, "target": target.name, "optimistic": optimistic}
                tables.add("verdict_by_metric", **key, **row, **vars(found), more_groups=found.more)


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


def _verdict(
    model: str,
    ranking: Ranking | None,
    in_space: Sequence[Ranking],
    margin: float,
    barred: set[str],
) -> Verdict:
    if ranking is None or model not in ranking.models:
        return Verdict(note=Reason.NOT_SCORED)
    index, estimates, view = ranking.models.index(model), ranking.estimates, ranking.view
    family = [r for r in in_space if r.metric == ranking.metric]
    selecting = [r for r in family if not r.view.target.final]
    picked_on = len(selecting) if _shares_groups(ranking, selecting) else 0
    scores, constant = _on_target(ranking, in_space), np.array(ranking.notes) == Reason.CONSTANT
    contest = Contest(TASKS[view.task], ranking.metric, scores, view.predictions, barred, constant)
    found = contest.judge(model, estimates.leads_over(index, len(family), picked_on), margin)
    if found.status != "unknown" or found.note:
        return found
    if found.unreliable:
        return replace(found, note=pair_note(ranking, index, ranking.models.index(found.rival)))
    # Sensitivity counts only the groups with a positive item, and new groups aren't all such.
    more = np.ceil(found.more * (len(view.present) / estimates.groups))
    note = Reason.TOO_FEW_SEEDS if np.isnan(more) else Reason.TOO_FEW_GROUPS
    return replace(found, more=more, note=note)


def note_guessing(tables: TableBuilder, ranking: Ranking, in_space: Sequence[Ranking]) -> None:
    """Warns if no model on the ranking's target is shown to beat guessing."""
    task = TASKS[ranking.view.task]
    if not task.beats_guessing(ranking.metric, _on_target(ranking, in_space), ()):
        by = (metric := task.chance_metric(ranking.metric)) and ranking.name_of(metric)
        tables.caveat(Guessing(ranking.view.name, by, target=ranking.target))


def _on_target(ranking: Ranking, in_space: Sequence[Ranking]) -> dict[str, Ranking]:
    return {other.metric: other for other in in_space if other.target == ranking.target}


def _shares_groups(ranking: Ranking, others: Sequence[Ranking]) -> bool:
    return any(ranking is other or ranking.view.units.overlap(other.view.units) for other in others)
