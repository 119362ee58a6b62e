"""What `choose` finds, in words: the model to take, how sure that is, and what it is bad at."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import by_model
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import TIE
from rankshift.report import good_enough
from rankshift.report.blocks import Block, Finding
from rankshift.report.guessing import is_near
from rankshift.report.shortcomings import MAX_CLASSES, MOSTLY_MISSED
from rankshift.report.verdicts import without
from rankshift.report.wording import note_text
from rankshift.report.words import class_name, count, gap, listing, metric_name, plural, rounded
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.reviews import reviewed_table

# The kinds of caveat that weaken the answer. The others only inform.
WEAKNESSES = (
    "synthetic",
    "leak",
    "not_random",
    "falls_short",
    "changed",
    "unused",
    "unanswered",
    "unseen_classes",
    "thin_findings",
    "ensembles",
    "no_groups",
)
MIN_ANSWERS = 3  # of a class, to say that it is missed
OTHER_CHOICES = {"no_labels": "The choice without labels", "home": "The winner at home"}


def conclusions(choice: Choice, site: str, group: str) -> list[Block]:
    """`site` names the target, and `group` one of its groups, such as "patient"."""
    stand_in = choice.caveats["text"][choice.caveats["kind"] == "stand_in"]
    if not choice.labels:
        first, *others = _without_labels(choice, site, group)
        unknown = ["Without labels, no model is shown to be good enough."]
        others += [*_elsewhere(choice), *unknown * bool(len(choice.acceptance))]
    else:
        first, *others = _with_labels(choice, site, group)
    return [first, *beside_the_study(choice, site), *stand_in, *others, *_reviewed(choice)]


def _reviewed(choice: Choice) -> Iterator[Block]:
    if len(rows := choice.reviewed):
        note = (
            "A model's own scan favours it on the confirmed ones, and the others on the rejected."
        )
        how = "Models decide as for this choice, which may not be by the scan's thresholds. "
        yield reviewed_table(rows, how + note * (rows["model"].nunique() > 1))


def weaknesses(choice: Choice) -> list[str]:
    return list(choice.caveats.loc[choice.caveats["kind"].isin(WEAKNESSES), "text"])


def other_units(choice: Choice, group: str) -> str:
    return f"other {group}s" if choice.groups else "other frames"


def beside_the_study(choice: Choice, site: str) -> Iterator[str]:
    """How this choice stands to the one that a study's labelled targets recommend."""
    for row in choice.verdict[choice.verdict["choice"] == "labelled"].itertuples():
        if choice.model is None:
            yield f"Until labels tell, the best guess is {row.model}, as at the labelled sites."
        elif row.model == choice.model:
            yield "That is also the choice for the labelled sites."
        else:
            outcome = _outcome(choice, row) if choice.labels else "may be as good"
            yield (
                f"This is about {site} alone. The choice for the labelled sites stays {row.model}, "
                f"which at {site} {outcome}."
            )


def _without_labels(choice: Choice, site: str, group: str) -> Iterator[Block]:
    if choice.model is None:
        reasons = choice.caveats.loc[choice.caveats["kind"] == "few_models", "text"]
        yield from list(reasons) or [f"The predictions give no {metric_name(choice.metric)}."]
        return
    rows = choice.stability.set_index("model")
    best = rows.loc[choice.model]
    tied = [model for model in rows.index[rows["rank"] == best["rank"]] if model != choice.model]
    yield Finding(
        f"Without labels, the best guess for {site} is {choice.model}",
        f"{f' (level with {listing(tied)})' if tied else ''}. That is unproven.",
    )
    others = other_units(choice, group)
    pools = (
        "whichever model is taken out of the vote"
        if best["first_pools"] == 1
        else f"in {best['first_pools']:.0%} of the votes with one model taken out"
    )
    yield (
        f"By {metric_name(choice.metric)}, it agrees most with the models' vote. It stays first in "
        f"{best['first_groups']:.0%} of draws of {others}, and {pools}. Agreement is no score: the "
        "models may be wrong together."
    )


def _elsewhere(choice: Choice) -> Iterator[str]:
    regret = choice.track_record.pivot(index="target", columns="choice", values="regret").dropna()
    if len(regret) and {"no_labels", "home"} <= set(regret.columns):
        yield (
            f"At {count(len(regret), 'labelled external site')} with the labels hidden, this way "
            f"of choosing ended {gap(regret['no_labels'].mean())} behind the best model"
            f"{' on average' if len(regret) > 1 else ''}, and the winner at home "
            f"{gap(regret['home'].mean())}."
        )


def _with_labels(choice: Choice, site: str, group: str) -> Iterator[Block]:
    model, metric = choice.model or "", metric_name(choice.chosen_by)
    verdicts, acceptance = choice.verdict.set_index("choice"), choice.acceptance.assign(target=site)
    rows = choice.estimates[choice.estimates["metric"] == choice.chosen_by].set_index("model")
    requirement, score = by_model(acceptance).get(model), rows.loc[model]
    objection = good_enough.none_is_good_enough(acceptance)
    if not objection and requirement != "met" and is_near(rows["value"].max(), choice.chance):
        objection = Finding(
            f"Take none of these models for {site} yet",
            f". Even the best is near guessing, whose {metric} is {choice.chance:.3f}.",
        )
    advice = _advice(choice, verdicts.loc["recommended"], site, group, may_take=not objection)
    yield objection or advice
    if objection:
        yield advice.bold + advice.rest
    yield (
        f"From {count(choice.labels, 'label')}, its {metric} is {score['value']:.3f} (95% CI "
        f"{score['low']:.3f} to {score['high']:.3f})."
    )
    if requirement:
        yield good_enough.sentence(acceptance, model)
        yield good_enough.model_table(acceptance, model)
    yield from _missed(choice)
    if thin := verdicts.at["recommended", "without"]:
        named = listing(map(class_name, thin.split(TIE)), MAX_CLASSES)
        whom = f"labelled {plural(group)}" if choice.of_findings else plural(group)
        yield f"The verdict leaves out {named}, for lack of {whom} who show that."
    for name, title in OTHER_CHOICES.items():
        if name in verdicts.index and (row := verdicts.loc[name])["model"] != model:
            yield f"{title}, {row['model']}, {_outcome(choice, row)}."


def _advice(choice: Choice, verdict: Any, site: str, group: str, may_take: bool) -> Finding:
    model, metric, scope = (
        choice.model or "",
        metric_name(choice.chosen_by),
        without(verdict.without),
    )
    requirement = by_model(choice.acceptance).get(model)
    standing = (
        f"is at most {choice.margin:g} {metric} behind the best model{scope} (95% confidence)"
    )
    if verdict.status == "fails":  # It was picked for its requirements.
        standing = f"is clearly behind {verdict.rival} in {metric}{scope}"
    elif verdict.status == "unknown":
        if requirement != "met":
            doubt = _doubt(verdict, metric, group)
            is_first = choice.choice["model"].iloc[0] == model or choice.metric != choice.chosen_by
            among = "" if is_first or not requirement else " among those that miss no requirement"
            return Finding(model, f" leads at {site}{among}, but that is unproven{scope}: {doubt}")
        standing = f"may be behind the best model in {metric}{scope}"
    if requirement == "met":
        return Finding(f"Take {model}", f" for {site}. It is good enough, and {standing}.")
    if not may_take:
        return Finding(model, f" comes first at {site}. It {standing}.")
    unfit = "That doesn't show that it is good enough for use."
    return Finding(
        f"Take {model}", f" for {site}{' for now' * bool(requirement)}. It {standing}. {unfit}"
    )


def _outcome(choice: Choice, row: Any) -> str:
    """The verdict on a model other than the recommended one."""
    if pd.isna(row.behind_high):  # it was not compared at all
        return f"is unproven: {row.note}"
    return {
        "holds": f"is within {choice.margin:g} of the best too",
        "fails": f"fails: it is {gap(row.behind)} behind, which is beyond noise",
        "unknown": f"is {gap(row.behind)} behind, which is unproven",
    }[row.status]


def _doubt(verdict: Any, metric: str, group: str) -> str:
    doubt = f"it may be up to {gap(verdict.behind_high)} {metric} behind {verdict.rival}."
    if verdict.note == note_text(Reason.TOO_FEW_PATIENTS):
        return f"{doubt} It would take more {group}s to settle it, not only more labels."
    if verdict.note == note_text(Reason.TOO_FEW_ANSWERS):
        return f"{verdict.note}. A verdict takes {count(verdict.more_labels, 'more label')}."
    if verdict.note:
        return f"{verdict.note}."
    return f"{doubt} About {count(rounded(verdict.more_labels), 'more label')} would settle it."


def missed_classes(choice: Choice) -> pd.DataFrame:
    """The rows of `classes` that the recommended model mostly misses, the worst first."""
    rows = choice.classes[choice.classes["model"] == choice.model]
    is_missed = (rows["sensitivity"] < MOSTLY_MISSED) & (rows["answers"] >= MIN_ANSWERS)
    return rows[is_missed].sort_values("sensitivity", kind="stable")


def _missed(choice: Choice) -> Iterator[str]:
    if len(rows := missed_classes(choice)):
        classes = (
            f"{class_name(row.label)} (finds about {row.sensitivity:.0%}, by {row.answers} answers)"
            for row in rows.itertuples()
        )
        how = "At its thresholds" if choice.of_findings else "By its top class"
        yield f"{how}, it seems to mostly miss {listing(classes, MAX_CLASSES)}."
