"""From a pool and any answers to the tables, for a study and for `choose` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import LEAKED
from rankshift.analysis.facts import Caveat, FallsShort, Graded, Note, Reason
from rankshift.analysis.tasks import TASKS
from rankshift.analysis.tasks.yes_no.promises import barred_models, falling_short
from rankshift.analysis.tasks.yes_no.thresholds import promise_of
from rankshift.analysis.verdict import Contest, Verdict
from rankshift.config.analysis import Options
from rankshift.errors import InputError, option, suggest
from rankshift.report.wording import note_text
from rankshift.report.words import Nouns, listing, metric_name
from rankshift.stats.metrics import KAPPA
from rankshift.stats.tallies import Floats
from rankshift.tools.choose import caveats
from rankshift.tools.choose.answers import CANT_TELL, OTHER, Labelled, labelled_items
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import COLUMNS, Choice
from rankshift.tools.choose.sample_estimates import SampleEstimates, estimate, impute
from rankshift.tools.choose.scoring import CHOICE_FORMULAS, has_metric, is_yes_no
from rankshift.tools.choose.vote import Vote, rank_by_agreement, ranks_of, signs_of_shift, take_vote

MIN_LABELS = 5  # below which no score is given
USUAL_METRICS = ("macro_f1", "mcc", "balanced_accuracy")
USUAL_YES_NO_METRICS = ("auroc", "sensitivity", "specificity")


@dataclass(frozen=True)
class Background:
    """What is known besides the target's predictions and answers."""

    home: Pool | None = None
    home_choice: str | None = None
    track_record: pd.DataFrame | None = None
    caveats: Sequence[Caveat] = ()
    synthetic: bool = False
    group: str = "group"  # what sentences call one


def check_metric(pool: Pool, metric: str) -> None:
    if metric not in CHOICE_FORMULAS:
        raise InputError(
            f"{metric_name(metric)} can't be estimated from a sample of labels\n"
            f"  {suggest('', CHOICE_FORMULAS)}"
        )
    if bare := [model for model in pool.models if not has_metric(pool, model, metric)]:
        lack = "outside the grades" if metric == KAPPA else "without scores"
        raise InputError(
            f"the predictions of {listing(bare)} are labels {lack}, which have no "
            f"{metric_name(metric)}\n  Give their scores, or another {option('--metric')}."
        )


class _Scores(NamedTuple):
    models: Sequence[str]
    estimates: SampleEstimates


class SampleScores:
    """What the answers show of the models, by the chosen metric and the usual ones."""

    def __init__(self, pool: Pool, vote: Vote, labelled: Labelled, options: Options) -> None:
        self.pool, self.metric, self.margin = pool, options.metric, options.margin
        self.imputation = impute(vote, labelled)
        has_sides = pool.question is not None and pool.question.has_sides
        names = [self.metric, *USUAL_METRICS, *(USUAL_YES_NO_METRICS if has_sides else ())]
        self.by_metric = {
            name: _Scores(pool.models, estimate(pool, self.imputation, name))
            for name in dict.fromkeys(names)
            if all(has_metric(pool, model, name) for model in pool.models)
        }
        self.leading = self.by_metric[self.metric].estimates
        promise = promise_of(options)
        self.promise = promise if promise and promise.metric in self.by_metric else None

    def table(self, metric: str) -> pd.DataFrame:
        models, found = self.by_metric[metric]
        columns = {"model": models, "metric": metric, "value": found.value}
        columns |= dict(zip(("low", "high"), found.interval(), strict=True))
        columns |= dict(zip(("low_items", "high_items"), found.interval(groups=False), strict=True))
        return pd.DataFrame(columns)

    def verdict(self, model: str, is_picked: bool) -> Verdict:
        """`is_picked`: these answers chose it."""
        index, constant = self.pool.models.index(model), self._contest.constant
        if np.isnan(self.leading.value[index]):
            return Verdict(note=Reason.NOT_SCORED)
        leads = self.leading.leads_over(index, is_picked, constant)
        found = self._contest.judge(model, leads, self.margin)
        if found.status != "unknown" or found.note or np.isfinite(found.more):
            return found
        if missing := self.leading.missing_answers:
            return replace(found, more=missing, note=Reason.TOO_FEW_ANSWERS)
        if found.unreliable:
            note = Reason.THIN_ANSWERS if leads.too_few else Note(Reason.CONSTANT, model)
            return replace(found, note=note)
        return replace(found, note=Reason.TOO_FEW_PATIENTS)

    @cached_property
    def _contest(self) -> Contest:
        pool, metric, yes_no = self.pool, self.metric, is_yes_no(self.metric)
        barred = set()
        if self.promise:
            barred = barred_models(self.by_metric[self.promise.metric], self.promise, metric)
        constant = [
            not CHOICE_FORMULAS[metric].of_scores
            and not any(np.ptp(cell.decisions(yes_no)) for cell in pool.cells(model))
            for model in pool.models
        ]
        task, predictions = TASKS["yes_no" if yes_no else "classes"], pool.view.predictions
        return Contest(task, metric, self.by_metric, predictions, barred, np.array(constant))

    def caveats(self, asked: int, answers: Sequence[str]) -> Iterator[Caveat]:
        pool, metric, promise = self.pool, self.metric, self.promise
        blank, unsure = asked - len(answers), answers.count(CANT_TELL)
        if blank or unsure:
            yield caveats.Unanswered(asked, blank, unsure)
        if other := answers.count(OTHER):
            yield caveats.OtherFindings(other)
        unseen = list(compress(pool.classes, self.imputation.likely & ~self.imputation.seen))
        if np.isnan(self.leading.value).all():
            yield caveats.UnseenClasses(metric, None)
        elif unseen and CHOICE_FORMULAS[metric].macro and not is_yes_no(metric):
            yield caveats.UnseenClasses(metric, unseen)
        if not pool.has_groups:
            yield caveats.Ungrouped()
        if promise and (short := falling_short(self.by_metric[promise.metric], promise)):
            yield FallsShort(*promise, short, per_group=False, target=pool.name)


def make_choice(
    pool: Pool,
    vote: Vote,
    request: Request,
    labelling: Labelling,
    options: Options,
    background: Background,
) -> Choice:
    """`request` is the one that the answers are for: `labelling` may have asked for more since."""
    metric, models, answers = options.metric, pool.models, labelling.answers
    facts = [*background.caveats, *_vote_caveats(pool, vote)]
    if pool.view.grades:
        facts.append(Graded(pool.view.name, pool.view.grades, bool(options.order)))
    tables = {"voters": _voters(pool, vote), "shift": signs_of_shift(pool, vote, background.home)}
    choice = pd.DataFrame({"model": models, "metric": metric, "labels": 0})
    picks: dict[str, str | None] = {"recommended": None, "home": background.home_choice}
    if vote.can_rank:
        tables["stability"] = stability = rank_by_agreement(pool, vote, metric, options.seed)
        choice[["agreement", "rank"]] = stability[["agreement", "rank"]]
        picks["recommended"] = _best(models, choice["agreement"].to_numpy())
    verdicts = dict.fromkeys(models, Verdict(note=Reason.NO_LABELS))

    labelled = labelled_items(answers, request, pool) if answers else None
    if labelled is not None and len(labelled.rows) < min(MIN_LABELS, pool.size):
        labelled = None
        facts.append(caveats.FewAnswers(MIN_LABELS))
    if labelled is not None:
        scores = SampleScores(pool, vote, labelled, options)
        tables["estimates"] = pd.concat(map(scores.table, scores.by_metric))
        facts += scores.caveats(len(request.asked), list(answers.values()))
        if best := _best(models, scores.leading.value):
            choice = scores.table(metric).assign(
                agreement=choice.get("agreement", np.nan),
                rank=ranks_of(scores.leading.value),
                labels=len(labelled.rows),
                varies=f"labelled items and {'groups' if pool.has_groups else 'items'}",
            )
            picks = {"recommended": best, "no_labels": picks["recommended"], "home": picks["home"]}
            verdicts = {m: scores.verdict(m, m == best) for m in models if m in picks.values()}

    if pool.leaked.any():
        leader, unleaked = _without_leaks(pool, labelled, options)
        facts.append(caveats.LeaksScored(pool.leaked.sum(), pool.size, leader))
        picked = picks["recommended"]
        for model in [model for model, found in verdicts.items() if found.status == "holds"]:
            if not unleaked or unleaked.verdict(model, model == picked).status != "holds":
                verdicts[model] = replace(
                    verdicts[model], status="unknown", note=Reason.RESTS_ON_LEAKS
                )
    if excluded := pool.view.target.excluded.get(LEAKED):
        facts.append(caveats.LeaksLeftOut(excluded))

    rows = [
        vars(found)
        | {"choice": name, "model": model, "more_labels": found.more, "note": note_text(found.note)}
        for name, model in picks.items()
        if (found := verdicts.get(model or ""))
    ]
    shared = {"metric": metric, "target": pool.name, "margin": options.margin, "optimistic": False}
    tables |= {
        "choice": choice.sort_values("rank", kind="stable") if "rank" in choice else choice,
        "verdict": pd.DataFrame([row | shared for row in rows]),
        "asked": (asked := _asked(labelling.request, {**labelling.request.answers, **answers})),
        "to_label": asked,
        "caveats": caveats.ChoiceSentences(Nouns(background.group), {}, {}).table(facts),
    }
    if background.track_record is not None:
        tables["track_record"] = background.track_record
    return Choice(
        target=pool.name,
        metric=metric,
        model=picks["recommended"],
        items=pool.size,
        groups=int(pool.groups.max()) + 1 if pool.has_groups else 0,
        labels=int(choice["labels"].iloc[0]),
        margin=options.margin,
        synthetic=background.synthetic,
        group_name=background.group,
        **{
            name: t.reindex(columns=COLUMNS[name]).reset_index(drop=True)
            for name, t in tables.items()
        },
    )


def _without_leaks(
    pool: Pool, labelled: Labelled | None, options: Options
) -> tuple[str | None, SampleScores | None]:
    """The leading model on the other items, and what their answers show."""
    kept = np.flatnonzero(~pool.leaked)
    if labelled is not None:
        inside = np.isin(labelled.rows, kept)
        rows = np.searchsorted(kept, labelled.rows[inside])
        labelled = Labelled(rows, labelled.classes[inside], labelled.chances[kept])
    if len(kept if labelled is None else labelled.rows) < MIN_LABELS:
        return None, None
    vote = take_vote(pool := pool.at(kept))
    if labelled is not None:
        scores = SampleScores(pool, vote, labelled, options)
        return _best(pool.models, scores.leading.value), scores
    if not vote.can_rank:
        return None, None
    ranked = rank_by_agreement(pool, vote, options.metric, options.seed)
    return _best(pool.models, ranked["agreement"].to_numpy()), None


def _best(models: Sequence[str], values: Floats) -> str | None:
    """The first of those that tie."""
    return None if np.isnan(values).all() else models[int(np.nanargmin(ranks_of(values)))]


def _vote_caveats(pool: Pool, vote: Vote) -> Iterator[Caveat]:
    voters = vote.voters
    if not vote.can_rank:
        yield caveats.FewModels(len(voters.families))
    for family in voters.families:
        if len(copies := list(compress(pool.models, voters.family == family))) > 1:
            yield caveats.SharedVote(copies)
    if voters.is_average.any() and vote.can_rank:
        yield caveats.Ensembles(list(compress(pool.models, voters.is_average)))


def _voters(pool: Pool, vote: Vote) -> pd.DataFrame:
    voters, models = vote.voters, np.array(pool.models, object)
    first = np.argmax(voters.family[:, None] == voters.family, axis=1)
    copy_of = np.where(first == np.arange(len(models)), "", models[first])
    columns = {"weight": voters.weights, "copy_of": copy_of, "is_ensemble": voters.is_average}
    return pd.DataFrame({"model": pool.models, **columns})


def _asked(request: Request, answers: Mapping[str, str]) -> pd.DataFrame:
    items = request.asked_items
    return pd.DataFrame(
        {
            "item": items,
            "round": request.rounds + 1,
            "probability": request.chances[request.asked].sum(axis=1).round(12),
            "label": [answers.get(item, "") for item in items],
        }
    )
