"""From a pool and any answers to the tables, for a study and for `choose` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Options
from rankshift.analysis.tasks.yes_no.thresholds import promise_of
from rankshift.errors import InputError, option, suggest
from rankshift.report.words import listing, metric_name
from rankshift.tools.choose.agreement import rank_by_agreement, ranks_of
from rankshift.tools.choose.answers import Labelled, labelled_items
from rankshift.tools.choose.caveats import answer_caveats, vote_caveats
from rankshift.tools.choose.estimates import Estimates, estimate
from rankshift.tools.choose.imputation import impute
from rankshift.tools.choose.labelling import Labelling
from rankshift.tools.choose.leaks import leak_caveats, leaked_items, without_leaks
from rankshift.tools.choose.pool import Pool
from rankshift.tools.choose.request import Request
from rankshift.tools.choose.results import COLUMNS, Choice
from rankshift.tools.choose.scoring import CHOICE_FORMULAS, has_metric, is_yes_no
from rankshift.tools.choose.shift import signs_of_shift
from rankshift.tools.choose.verdict import judge
from rankshift.tools.choose.vote import Vote, take_vote

MIN_LABELS = 5  # below which no score is given
USUAL_METRICS = ("macro_f1", "mcc", "balanced_accuracy")
USUAL_YES_NO_METRICS = ("auroc", "sensitivity", "specificity")


@dataclass(frozen=True)
class Background:
    """What is known besides the target's predictions and answers."""

    home: Pool | None = None
    home_choice: str | None = None
    track_record: pd.DataFrame | None = None
    caveats: Sequence[tuple[str, str]] = field(default_factory=list)
    synthetic: bool = False
    group: str = "group"  # what sentences call one


def check_metric(pool: Pool, metric: str) -> None:
    if metric not in CHOICE_FORMULAS:
        raise InputError(
            f"{metric_name(metric)} can't be estimated from a sample of labels\n"
            f"  {suggest('', CHOICE_FORMULAS)}"
        )
    if bare := [model for model in pool.models if not has_metric(pool, model, metric)]:
        raise InputError(
            f"the predictions of {listing(bare)} are labels without scores, which have no "
            f"{metric_name(metric)}\n  Give their scores, or another {option('--metric')}."
        )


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
    caveats = [*background.caveats, *vote_caveats(pool, vote)]
    tables = {"voters": _voters(pool, vote), "shift": signs_of_shift(pool, vote, background.home)}
    choice = pd.DataFrame({"model": models, "metric": metric, "labels": 0})
    picks: dict[str, str | None] = {"recommended": None, "home": background.home_choice}
    if vote.can_rank:
        tables["stability"] = stability = rank_by_agreement(pool, vote, metric, options.seed)
        choice[["agreement", "rank"]] = stability[["agreement", "rank"]]
        picks["recommended"] = _first(choice)
    verdicts: list[dict[str, object]] = [
        {"choice": c, "model": m, "status": "unknown", "note": "no labels"}
        for c, m in picks.items()
    ]

    labelled = labelled_items(answers, request, pool) if answers else None
    if labelled is not None and len(labelled.rows) >= min(MIN_LABELS, pool.size):
        imputation = impute(vote, labelled)
        estimates = {name: estimate(pool, imputation, name) for name in _metrics(pool, metric)}
        frames = {name: _estimate_rows(models, one) for name, one in estimates.items()}
        tables["estimates"] = pd.concat(frames.values(), ignore_index=True)
        if np.isfinite(estimates[metric].values).any():
            varies = f"labelled items and {'groups' if pool.has_groups else 'items'}"
            choice = frames[metric].assign(
                agreement=choice.get("agreement", np.nan),
                rank=ranks_of(estimates[metric].values),
                labels=len(labelled.rows),
                varies=varies,
            )
            picks = {
                "recommended": _first(choice),
                "no_labels": picks["recommended"],
                "home": picks["home"],
            }
            verdicts = list(_verdicts(pool, picks, estimates, options))
        caveats += answer_caveats(pool, request, answers, imputation, estimates[metric])
    elif answers:
        caveats.append(
            ("unanswered", f"It takes {MIN_LABELS} answers with a class to give a score.")
        )

    leader = None
    if leaked_items(pool).any():
        leader, holding = _unleaked(
            pool, labelled if "estimates" in tables else None, picks, options
        )
        for row in verdicts:
            if row["status"] == "holds" and row["model"] not in holding:
                row |= {"status": "unknown", "note": "it is not shown without the leaked frames"}
    caveats += leak_caveats(pool, leader)

    verdict = pd.DataFrame([row for row in verdicts if row["model"] in models])
    tables |= {
        "choice": choice.sort_values("rank", kind="stable") if "rank" in choice else choice,
        "verdict": verdict.assign(
            metric=metric, target=pool.name, margin=options.margin, optimistic=False
        ),
        "asked": (asked := _asked(labelling.request, {**labelling.request.answers, **answers})),
        "to_label": asked,
        "caveats": pd.DataFrame(caveats, columns=["kind", "text"]),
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


def _unleaked(
    pool: Pool, labelled: Labelled | None, picks: Mapping[str, str | None], options: Options
) -> tuple[str | None, set[object]]:
    """Without the leaked items: the leading model, and those of `picks` that hold."""
    pool, labelled = without_leaks(pool, labelled)
    if (pool.size if labelled is None else len(labelled.rows)) < MIN_LABELS:
        return None, set()
    vote, metric = take_vote(pool), options.metric
    if labelled is None:
        ranked = rank_by_agreement(pool, vote, metric, options.seed) if vote.can_rank else None
        return None if ranked is None else _first(ranked), set()
    imputation = impute(vote, labelled)
    estimates = {name: estimate(pool, imputation, name) for name in _metrics(pool, metric)}
    ranked = pd.DataFrame({"model": pool.models, "rank": ranks_of(estimates[metric].values)})
    verdicts = _verdicts(pool, picks, estimates, options)
    return _first(ranked), {row["model"] for row in verdicts if row["status"] == "holds"}


def _first(choice: pd.DataFrame) -> str | None:
    return (
        str(choice.at[choice["rank"].idxmin(), "model"]) if choice["rank"].notna().any() else None
    )


def _metrics(pool: Pool, metric: str) -> list[str]:
    has_sides = pool.question is not None and pool.question.has_sides
    names = dict.fromkeys([metric, *USUAL_METRICS, *(USUAL_YES_NO_METRICS if has_sides else ())])
    return [name for name in names if all(has_metric(pool, model, name) for model in pool.models)]


def _estimate_rows(models: Sequence[str], estimates: Estimates) -> pd.DataFrame:
    columns = {"model": models, "metric": estimates.metric, "value": estimates.values}
    columns |= dict(zip(("low", "high"), estimates.interval(groups=True), strict=True))
    columns |= dict(zip(("low_items", "high_items"), estimates.interval(groups=False), strict=True))
    return pd.DataFrame(columns)


def _verdicts(
    pool: Pool,
    picks: Mapping[str, str | None],
    estimates: Mapping[str, Estimates],
    options: Options,
) -> Iterator[dict[str, object]]:
    leading = estimates[options.metric]
    for choice, model in picks.items():
        if model in pool.models and np.isfinite(leading.values[index := pool.models.index(model)]):
            # One bound for a model, whichever way it was chosen.
            is_picked = model == picks["recommended"]
            found = judge(leading, index, options.margin, pool.size, is_picked)
            if found.status == "holds" and (note := _objection(estimates, index, options)):
                found = replace(found, status="unknown", note=note)
            yield asdict(found) | {
                "choice": choice,
                "model": model,
                "rival": pool.models[found.rival],
            }


def _objection(estimates: Mapping[str, Estimates], model: int, options: Options) -> str:
    """Why being near the best is not enough, if it isn't."""
    skill, chance = ("auroc", 0.5) if is_yes_no(options.metric) else ("mcc", 0)
    if not estimates[skill].interval(groups=True)[0][model] > chance:
        return "it is not shown to beat guessing"
    promise = promise_of(options) if is_yes_no(options.metric) else None
    reached = estimates.get(promise.metric) if promise else None
    if promise and reached and reached.interval(groups=True)[1][model] < promise.level:
        return f"its threshold misses the {promise.metric} that it was set for"
    return ""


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
