"""Why the answer takes its model: the rule, what was set aside, and what that rule may cost."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import shortlist
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import TIE
from rankshift.analysis.suspects import PERFECT
from rankshift.report.verdicts import statuses, tie, without
from rankshift.report.view import ReportView
from rankshift.report.words import MAX_SITES, gap, listing, metric_name, ordinal, plural
from rankshift.stats.ranks import RULES, winners

REASONS = {
    "worst_regret": "at its worst site, it is the least far behind the best model",
    "mean_score": "it has the best mean score over the sites",
    "mean_rank": "it has the best mean rank over the sites",
}


def background(view: ReportView) -> Iterator[str]:
    """A paragraph each."""
    if len(view.models) == 1:
        return
    if (home := view.verdicts("home")).empty:
        yield from _winners(view)
        return
    winner, model = home["model"].iloc[0], view.recommended
    if model:
        yield " ".join([_why(view, model, winner), *_set_aside(view), *_unseen_site(view, model)])
    if winner != model:
        opening = f"The winner at {view.choosing[0]} is {winner}{tie(home)}."
        yield " ".join([opening, f"That choice {statuses(home)}.", *_worst_site(view, home)])
    if model and (barred := _barred(view)):
        yield barred
    if len(view.scores) == 1:
        yield f"No other site is scored{view.within}, so the data say nothing of other hospitals."


def why_none(view: ReportView) -> str:
    if barred := _barred(view):
        return barred
    if not view.choosing:
        return "Only final test sets are scored here, and these never choose a model."
    if view.verdicts("home").empty:
        return "This class mix is a final test set's, so no model is chosen by it."
    return "No model is scored at all the sites that take part in the choice."


def _why(view: ReportView, model: str, winner: str) -> str:
    among, acceptance = "", view.results.acceptance
    acceptance = acceptance[acceptance["target"].isin(view.choosing)]
    if len(shortlist(view.models, acceptance)) < len(view.models):
        is_met = (acceptance["status"][acceptance["model"] == model] == "met").all()
        among = f"of the models that {'are' if is_met else 'may be'} good enough, "
    over = f", over all {plural(view.class_noun)}" * any(view.verdicts("recommended")["without"])
    if len(view.choosing) == 1:
        counted = " that counts" * bool(_perfect(view) or (view.is_of_videos and view.barred()))
        return f"Why {model}: {among}it has the best score{counted} at {view.choosing[0]}{over}."
    also = f" It also wins at {view.choosing[0]}{over}." if model == winner else ""
    return f"Why {model}: {among}{REASONS[view.results.options.rule]}.{also}"


def _perfect(view: ReportView) -> dict[str, list[str]]:
    """By target, the models whose suspect score steers nothing."""
    rows = view.rows("suspects", kind=PERFECT)
    found = {target: list(rows["model"][rows["target"] == target]) for target in view.scores}
    return {target: models for target, models in found.items() if models}


def _set_aside(view: ReportView) -> Iterator[str]:
    for target, models in _perfect(view).items():
        yield f"The perfect score of {listing(models)} at {target} is suspect, and doesn't count."


def _unseen_site(view: ReportView, model: str) -> Iterator[str]:
    """What the rule loses at a site that it hasn't seen, for the site where that is most."""
    if len(view.choosing) < 2:
        return
    outside = view.choosing[1:]
    opening = f"The data of {listing(outside, MAX_SITES)} helped to choose it"
    yield f"{opening}, so they are no independent test."
    picks = view.rows("rules", rule=view.results.options.rule).set_index("evaluated_on")["model"]
    tested = [target for target in outside if target in picks.index and len(view.eligible(target))]
    if not (others := {t: picks[t].split(TIE) for t in tested if picks[t] != model}):
        if tested:
            unseen = tested[0] if len(tested) == 1 else "any one of them"
            yield f"Without seeing {unseen}, the same rule takes it too."
        return
    site = max(others, key=lambda target: _behind(view, target, others[target]))
    loss = f"and loses {gap(_behind(view, site, others[site]))} against the best there"
    if set(others[site]) & set(view.barred(site)):
        loss = "which falls clearly short of its threshold's promise there"
        loss = "whose alarms cover most of a video there" if view.is_of_videos else loss
    else:
        loss += f", where {model} loses {gap(_behind(view, site, [model]))}"
    yield f"Without seeing {site}, the same rule takes {listing(others[site])}, {loss}."
    if (naive := _at_face_value(view, site)) not in ([], others[site]) and not view.barred(site):
        loss = f"take {listing(naive)}, and lose {gap(_behind(view, site, naive))}"
        yield f"Going by the suspect score, it would {loss}."


def _at_face_value(view: ReportView, site: str) -> list[str]:
    """The suspect models that the rule would take without the site, if every score counted."""
    suspect = {model for models in _perfect(view).values() for model in models}
    scores = pd.DataFrame({name: view.scores[name]["value"] for name in view.choosing}).dropna()
    criterion = RULES[view.results.options.rule](scores.drop(columns=site).to_numpy(float).T)
    return [model for model in scores.index[winners(criterion)] if model in suspect]


def _behind(view: ReportView, target: str, models: list[str]) -> float:
    best = view.eligible(target)["value"].max()
    values = view.scores[target]["value"]
    return float(np.maximum([best - values[model] for model in models], 0).mean())


def _barred(view: ReportView) -> str:
    """Which models can't be chosen because they miss the threshold's promise, or ""."""
    if not (models := view.barred()):
        return ""
    fault = "whose alarms cover most of a video"
    if not view.is_of_videos:
        fault = (
            f"that falls clearly short of the promised {view.results.promises['metric'].iloc[0]}"
        )
    return (
        f"A model {fault} can't be chosen for its "
        f"{metric_name(view.metric)}, and counts as no rival. That rules out "
        f"{'every model' if len(models) == len(view.models) else listing(models)}."
    )


def _winners(view: ReportView) -> Iterator[str]:
    for target in list(view.scores)[:MAX_SITES]:
        if best := view.winners(target):
            yield (
                f"At {target} the best {view.measure} is that of {listing(best)}: "
                f"{_score(view, target, best[0])}."
            )


def _worst_site(view: ReportView, rows: pd.DataFrame) -> Iterator[str]:
    if len(unscored := rows["target"][rows["reason"] == Reason.NOT_SCORED]):
        yield f"It has no score at {listing(unscored)}."
    failed = rows[rows["status"] == "fails"]
    for row in failed.sort_values("behind", ascending=False, kind="stable").head(1).itertuples():
        ranks = view.scores[row.target]["rank"]
        place = ordinal(1 + (ranks < ranks[row.model]).sum())
        if (ranks == ranks[row.model]).sum() > 1:
            place = f"joint {place}"
        yield (
            f"At {row.target} it scores {_score(view, row.target, row.model)} and is {place} of "
            f"{len(ranks)}, {gap(row.rival_lead)} below {row.rival}{without(row.without)}."
        )


def _score(view: ReportView, target: str, model: str) -> str:
    value, low, high = (view.scores[target][name][model] for name in ("value", "low", "high"))
    if pd.isna(low + high) or view.scores[target].at[model, "unreliable"]:
        return f"{value:z.3f} (no reliable CI)"
    return f"{value:z.3f} (95% CI {low:z.3f} to {high:z.3f})"
