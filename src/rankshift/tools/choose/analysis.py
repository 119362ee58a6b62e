"""From a pool and any answers to the tables, for a study and for `choose` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import judge_requirements, no_bounds, shortlist
from rankshift.analysis.evidence import LEAKED
from rankshift.analysis.facts import Caveat, Graded, Reason
from rankshift.analysis.results import TIE
from rankshift.analysis.verdict import Verdict
from rankshift.config.analysis import Options
from rankshift.errors import InputError, option, suggest
from rankshift.report.wording import note_text
from rankshift.report.words import Nouns, listing, metric_name
from rankshift.stats.metrics import KAPPA
from rankshift.stats.tallies import Floats
from rankshift.tools.choose import caveats
from rankshift.tools.choose.answers import Labelled, labelled_items
from rankshift.tools.choose.finding_scores import FindingScores
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.pool import FindingsPool, Pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import COLUMNS, Choice
from rankshift.tools.choose.sample_scores import ClassScores, SampleScores, choosing_metric
from rankshift.tools.choose.scoring import has_metric, is_for_each_finding, metrics_of
from rankshift.tools.choose.vote import (
    Vote,
    rank_by_agreement,
    ranks_of,
    signs_of_shift,
    take_vote,
    vote_shares,
)

MIN_LABELS = 5  # below which no score is given


@dataclass(frozen=True)
class Background:
    """What is known besides the target's predictions and answers."""

    home: Pool | None = None
    home_choice: str | None = None
    study_choice: str | None = None  # what a study's labelled targets recommend
    track_record: pd.DataFrame | None = None
    caveats: Sequence[Caveat] = ()
    synthetic: bool = False
    group: str = "group"  # what sentences call one


def check_metric(pool: Pool, metric: str, leads: bool = True) -> None:
    if metric not in metrics_of(pool) and (leads or not is_for_each_finding(pool, metric)):
        of_what = " of several findings" * pool.of_findings
        raise InputError(
            f"{metric_name(metric)} can't be estimated from a sample of labels{of_what}\n"
            f"  {suggest('', metrics_of(pool))}"
        )
    if bare := [model for model in pool.models if not has_metric(pool, model, metric)]:
        lack = "outside the grades" if metric == KAPPA else "without scores"
        raise InputError(
            f"the predictions of {listing(bare)} are labels {lack}, which have no "
            f"{metric_name(metric)}\n  Give their scores, or another {option('--metric')}."
        )


def sample_scores(pool: Pool, vote: Vote, labelled: Labelled, options: Options) -> SampleScores:
    return (FindingScores if pool.of_findings else ClassScores)(pool, vote, labelled, options)


def make_choice(
    pool: Pool,
    vote: Vote,
    request: Request,
    labelling: Labelling,
    options: Options,
    background: Background,
) -> Choice:
    """`request` is the one that the answers are for: `labelling` may have asked for more since.

    The `vote` is that of the pool's plain models. Only answers rank the adapted ones.
    """
    models, plain, answers = pool.models, pool.plain, labelling.answers
    chosen_by, stands_in = choosing_metric(options)
    metric, chance, without = chosen_by, np.nan, ""
    facts = [*background.caveats, *_vote_caveats(plain, vote)]
    if isinstance(pool, FindingsPool) and pool.unshared:
        facts.append(caveats.UnsharedFindings(pool.unshared))
    if pool.view.grades:
        facts.append(Graded(pool.view.name, pool.view.grades, bool(options.order)))
    tables = {
        "voters": _voters(plain, vote, metric),
        "shift": signs_of_shift(plain, vote, background.home),
    }
    choice = pd.DataFrame({"model": plain.models, "metric": metric, "labels": 0})
    picks: dict[str, str | None] = {"recommended": None, "home": background.home_choice}
    picks["labelled"] = background.study_choice
    if vote.can_rank:
        tables["stability"] = stability = rank_by_agreement(plain, vote, metric, options.seed)
        choice[["agreement", "rank"]] = stability[["agreement", "rank"]]
        picks["recommended"] = _best(plain.models, choice["agreement"].to_numpy())
    verdicts = dict.fromkeys(models, Verdict(note=Reason.NO_LABELS))

    labelled = labelled_items(answers, request, pool) if answers else None
    if labelled is not None and len(labelled.rows) < min(MIN_LABELS, pool.size):
        labelled = None
        facts.append(caveats.FewAnswers(MIN_LABELS))
    scores = None if labelled is None else sample_scores(pool, vote, labelled, options)
    leader, unleaked = (
        _without_leaks(pool, labelled, options) if pool.leaked.any() else (None, None)
    )
    acceptance = _acceptance(pool, scores, unleaked, options)
    if scores is not None:
        tables["estimates"] = pd.concat(map(scores.table, scores.by_metric))
        facts += scores.caveats(len(request.asked), list(answers.values()))
        eligible = shortlist([m for m in models if m not in scores.barred] or models, acceptance)
        if best := _best(models, np.where(np.isin(models, eligible), scores.leading.value, np.nan)):
            metric, chosen_by, stands_in = options.metric, scores.metric, scores.stands_in
            chance, without = scores.chance, TIE.join(scores.without)
            agreement = dict(zip(plain.models, choice.get("agreement", ()), strict=False))
            choice = scores.table(metric).assign(
                agreement=[agreement.get(model, np.nan) for model in models],
                rank=ranks_of(scores.by_metric[metric].estimates.value),
                labels=len(scores.imputation.labelled.rows),
                varies=f"labelled items and {'groups' if pool.has_groups else 'items'}",
            )
            tables |= {**scores.details(), "gains": scores.gains()}
            picks = {"recommended": best, "no_labels": picks.pop("recommended"), **picks}
            verdicts = {m: scores.verdict(m, m == best) for m in models if m in picks.values()}
    if stands_in:
        facts.append(caveats.StandIn(options.metric, chosen_by, stands_in))

    if pool.leaked.any():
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
    shared = {"metric": chosen_by, "target": pool.name, "margin": options.margin}
    shared |= {"optimistic": False, "without": without}
    tables |= {
        "choice": choice.sort_values("rank", kind="stable") if "rank" in choice else choice,
        "verdict": pd.DataFrame([row | shared for row in rows]),
        "acceptance": acceptance,
        "asked": (asked := _asked(labelling.request, {**labelling.request.answers, **answers})),
        "to_label": asked,
        "caveats": caveats.ChoiceSentences(Nouns(background.group), {}, {}).table(facts),
    }
    if background.track_record is not None:
        tables["track_record"] = background.track_record
    return Choice(
        target=pool.name,
        metric=metric,
        chosen_by=chosen_by,
        chance=chance,
        model=picks["recommended"],
        items=pool.size,
        groups=int(pool.groups.max()) + 1 if pool.has_groups else 0,
        labels=int(choice["labels"].iloc[0]),
        margin=options.margin,
        synthetic=background.synthetic,
        group_name=background.group,
        of_findings=pool.of_findings,
        **{
            name: t.reindex(columns=COLUMNS[name]).reset_index(drop=True)
            for name, t in tables.items()
        },
    )


def _acceptance(
    pool: Pool, scores: SampleScores | None, unleaked: SampleScores | None, options: Options
) -> pd.DataFrame:
    """Where frames leak, a requirement must be met without them too."""

    def bounds(target: str, metric: str, tail: float) -> pd.DataFrame:
        if scores is None:
            return no_bounds(pool.models, Reason.NO_LABELS)
        found = scores.bounds(metric, tail)
        if pool.leaked.any():
            low = unleaked.bounds(metric, tail)["low"] if unleaked else np.nan
            is_met = found["low"] >= options.good_enough[metric]
            found.loc[is_met, "note"] = Reason.RESTS_ON_LEAKS
            found["low"] = np.minimum(found["low"], low)
        found.loc[pool.view.flattered, "low"] = np.nan
        found.loc[pool.view.flattered, "note"] = Reason.FLATTERED
        return found

    table = judge_requirements(options.good_enough, [pool.name], pool.models, bounds)
    notes = table["note"].map(note_text).where(table["status"] == "unknown", "")
    return table.assign(note=notes, finding=table.get("finding", ""))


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
    vote = take_vote((pool := pool.at(kept)).plain)
    if labelled is not None:
        scores = sample_scores(pool, vote, labelled, options)
        return _best(pool.models, scores.leading.value), scores
    if not vote.can_rank:
        return None, None
    ranked = rank_by_agreement(pool.plain, vote, choosing_metric(options)[0], options.seed)
    return _best(pool.plain.models, ranked["agreement"].to_numpy()), None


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


def _voters(pool: Pool, vote: Vote, metric: str) -> pd.DataFrame:
    voters, models = vote.voters, np.array(pool.models, object)
    first = np.argmax(voters.family[:, None] == voters.family, axis=1)
    copy_of = np.where(first == np.arange(len(models)), "", models[first])
    columns = {
        "weight": vote_shares(voters, metric),
        "copy_of": copy_of,
        "is_ensemble": voters.is_average,
    }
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
