"""A choice for an unlabelled target in a few sentences, each derived from its tables."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rankshift.report.words import count, gap, listing, metric_name
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.shift import CONFIDENCE, DISAGREEMENT, SHARE
from rankshift.tools.choose.verdict import MORE_GROUPS

# The kinds of caveat that weaken the answer. The others only inform.
WEAKNESSES = (
    "synthetic",
    "leak",
    "changed",
    "unused",
    "unanswered",
    "unseen_classes",
    "ensembles",
    "no_groups",
)


def findings(choice: Choice, site: str, group: str) -> list[str]:
    """`site` names the target, and `group` one of its groups, such as "patient"."""
    if choice.labels:
        return [*_with_labels(choice, site, group)]
    return [*_without_labels(choice, site, group), *_track_record(choice), *_next_step(choice)]


def weaknesses(choice: Choice) -> list[str]:
    return list(choice.caveats.loc[choice.caveats["kind"].isin(WEAKNESSES), "text"])


def _without_labels(choice: Choice, site: str, group: str) -> Iterator[str]:
    if choice.model is None:
        reasons = choice.caveats.loc[choice.caveats["kind"] == "few_models", "text"]
        yield from list(reasons) or [f"The predictions give no {metric_name(choice.metric)}."]
        return
    rows = choice.stability.set_index("model")
    best = rows.loc[choice.model]
    tied = [model for model in rows.index[rows["rank"] == best["rank"]] if model != choice.model]
    yield (
        f"Without labels, the best guess for {site} is {choice.model}"
        f"{f' (level with {listing(tied)})' if tied else ''}. That is unproven."
    )
    others = f"other {group}s" if choice.groups else "other frames"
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


def _track_record(choice: Choice) -> Iterator[str]:
    regret = choice.track_record.pivot(index="target", columns="choice", values="regret").dropna()
    if len(regret) and {"no_labels", "home"} <= set(regret.columns):
        yield (
            f"At {count(len(regret), 'labelled external site')} with the labels hidden, this way "
            f"of choosing ended {gap(regret['no_labels'].mean())} behind the best model"
            f"{' on average' if len(regret) > 1 else ''}, and the winner at home "
            f"{gap(regret['home'].mean())}."
        )


def _next_step(choice: Choice) -> Iterator[str]:
    if len(choice.asked):
        yield f"Labels for the {count(len(choice.asked), 'frame')} asked for would give scores."
    else:
        yield "Ask for about 100 labels to get scores."


def _with_labels(choice: Choice, site: str, group: str) -> Iterator[str]:
    metric, verdicts = metric_name(choice.metric), choice.verdict.set_index("choice")
    best, score = verdicts.loc["recommended"], choice.choice.iloc[0]
    if best["status"] == "holds":
        yield (
            f"Take {choice.model} for {site}. It is at most {choice.margin:g} {metric} behind the "
            "best model (95% confidence)."
        )
    else:
        yield f"{choice.model} leads at {site}, but that is unproven: {_doubt(best, metric, group)}"
    yield (
        f"From {count(choice.labels, 'label')}, its {metric} is {score['value']:.3f} (95% CI "
        f"{score['low']:.3f} to {score['high']:.3f})."
    )
    for name, title in (("no_labels", "The choice without labels"), ("home", "The winner at home")):
        if name in verdicts.index and (row := verdicts.loc[name])["model"] != choice.model:
            outcome = {
                "holds": f"is within {choice.margin:g} of the best too",
                "fails": f"fails: it is {gap(row['behind'])} behind, which is beyond noise",
                "unknown": f"is {gap(row['behind'])} behind, which may be noise",
            }
            yield f"{title}, {row['model']}, {outcome[row['status']]}."


def _doubt(verdict: Any, metric: str, group: str) -> str:
    doubt = f"it may be up to {gap(verdict['behind_high'])} {metric} behind {verdict['rival']}."
    if verdict["note"] == MORE_GROUPS:
        return f"{doubt} It would take more {group}s to settle it, not only more labels."
    if verdict["note"]:
        return f"{verdict['note']}."
    return f"{doubt} About {_rounded(verdict['more_labels']):,} more labels would settle it."


def _rounded(number: float) -> int:
    return int(float(f"{number:.2g}"))


def shift_findings(shift: pd.DataFrame) -> Iterator[str]:
    if shift["home"].isna().all():
        return
    rows = shift.dropna(subset=["value", "home"]).set_index("sign")
    if DISAGREEMENT in rows.index:
        here, home = rows.loc[DISAGREEMENT, ["value", "home"]]
        yield f"Two models disagree on {here:.0%} of the frames here, and on {home:.0%} at home."
    if CONFIDENCE in rows.index:
        here, home = rows.loc[CONFIDENCE, ["value", "home"]]
        yield f"Their confidence is {here:.0%} here, and {home:.0%} at home."
    shares = shift[shift["sign"] == SHARE]
    most = shares.loc[(shares["value"] - shares["home"]).abs().idxmax()]
    yield (
        f"The class that moves most is {most['label']}: {most['value']:.0%} of the predictions "
        f"here, and {most['home']:.0%} at home."
    )
