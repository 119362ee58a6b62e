"""The two choices, and whether each holds on every target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from rankshift.analysis.eligibility import Eligibility
from rankshift.analysis.evidence import Target
from rankshift.analysis.facts import Guessing, Reason
from rankshift.analysis.ranked_scores import Ranking, shared_models
from rankshift.analysis.results import TIE
from rankshift.analysis.standings import Standings, on_target
from rankshift.analysis.table_builder import TableBuilder
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.verdict import Verdict
from rankshift.analysis.views import home_view
from rankshift.config.analysis import Options
from rankshift.stats.metrics import constant_wins
from rankshift.stats.ranks import RULES, mean_score, winners

UNSCORED = vars(Verdict(note=Reason.NOT_SCORED)) | {"without": "", "more_groups": np.nan}


@dataclass(frozen=True)
class _Choice:
    name: str  # "home" or "recommended"
    tied: Sequence[str]  # the first is chosen
    made_on: Sequence[Ranking]


def home_ranking(rankings: Sequence[Ranking]) -> Ranking | None:
    """The one of `rankings`, which share a space and a metric, that the choice is made on."""
    home = home_view([ranking.view for ranking in rankings])
    return next((ranking for ranking in rankings if ranking.view is home), None)


def eligibility_by(metric: str, in_space: Sequence[Ranking], shared: Eligibility) -> Eligibility:
    """`shared` has what is the same for every space and metric."""
    task = TASKS[in_space[0].view.task]
    return replace(shared, short=task.barred(in_space, metric), short_for=task.barred_for)


def add_verdicts(
    tables: TableBuilder,
    in_space: Sequence[Ranking],
    targets: Sequence[Target],
    options: Options,
    shared: Eligibility | None = None,
) -> None:
    """`in_space` are all the targets and metrics of one space."""
    for metric in dict.fromkeys(ranking.metric for ranking in in_space):
        family = [ranking for ranking in in_space if ranking.metric == metric]
        key = {"space": in_space[0].view.name, "metric": metric}
        if why := _cannot_choose(family, options):
            default = TASKS[in_space[0].view.task].default_metric
            tables.add("stand_ins", **key, chosen_by=default, note=why)
            continue
        eligibility = eligibility_by(metric, in_space, shared or Eligibility())
        selecting = [ranking for ranking in family if not ranking.view.target.final]
        picks = _picks(selecting, eligibility)
        tables.add("rule_picks", **key, rule=list(picks), model=list(map(TIE.join, picks.values())))
        choices = _home_choice(family, eligibility)
        choices += [_Choice("recommended", picks[options.rule], selecting)] if picks else []
        rows = {}
        for ranking in family:
            aside = eligibility.set_aside(ranking.target, [r.target for r in selecting])
            picked_on = len(selecting) if _shares_groups(ranking, selecting) else 0
            scores = on_target(ranking, in_space)
            standings = Standings(ranking, scores, aside, picked_on, options.margin)
            rows[ranking.target] = standings.add(tables, {choice.tied[0] for choice in choices})
        for choice in choices:
            model, *tied = choice.tied
            for target in targets:
                optimistic = any(
                    _shares_groups(r, choice.made_on) or r.view.is_optimistic(model, metric)
                    for r in family
                    if r.target == target.name
                )
                row = {"choice": choice.name, "model": model, "tied_with": TIE.join(tied)}
                row |= rows.get(target.name, {}).get(model, UNSCORED)
                shown = {"target": target.name, "optimistic": optimistic, "margin": options.margin}
                tables.add("verdict_by_metric", **key, **row, **shown)


def _cannot_choose(family: Sequence[Ranking], options: Options) -> Reason | None:
    """Why no model is chosen by the metric of these rankings, if that is so."""
    if why := TASKS[family[0].view.task].cannot_choose(family[0].metric, options):
        return why
    for ranking in (ranking for ranking in family if not ranking.view.target.final):
        if constant_wins(ranking.formula, ranking.view.class_shares, ranking.estimates.value):
            return Reason.CONSTANT_WINS
    return None


def _home_choice(family: Sequence[Ranking], eligibility: Eligibility) -> list[_Choice]:
    """What a benchmark at home would take: the highest score, however suspect."""
    if (home := home_ranking(family)) is None:
        return []
    short = eligibility.short.get(home.target, ())
    if not (models := [model for model in home.models if model not in short]):
        return []
    best = winners(home.estimates.value[home.indices(models)])
    return [_Choice("home", list(compress(models, best)), [home])]


def _picks(selecting: Sequence[Ranking], eligibility: Eligibility) -> dict[str, list[str]]:
    """Each rule's tied winners, the one with the best mean first. Empty if none can be chosen."""
    scored = shared_models(*(ranking.resampled for ranking in selecting)) if selecting else []
    if not (models := eligibility.candidates(selecting, scored)):
        return {}
    scores, picks = eligibility.steering_scores(selecting, models)[:, 0], {}
    for name, rule in RULES.items():
        tied = winners(rule(scores))
        order = np.argsort(~winners(np.where(tied, mean_score(scores), np.nan)), kind="stable")
        picks[name] = [models[index] for index in order if tied[index]]
    return picks


def note_guessing(tables: TableBuilder, ranking: Ranking, in_space: Sequence[Ranking]) -> None:
    """Warns if no model on the ranking's target is shown to beat guessing."""
    task = TASKS[ranking.view.task]
    if not task.beats_guessing(ranking.metric, on_target(ranking, in_space), ()):
        by = (metric := task.chance_metric(ranking.metric)) and ranking.name_of(metric)
        tables.caveat(Guessing(ranking.view.name, by, target=ranking.target))


def _shares_groups(ranking: Ranking, others: Sequence[Ranking]) -> bool:
    return any(ranking is other or ranking.view.units.overlap(other.view.units) for other in others)
