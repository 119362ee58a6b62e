"""What `monitor` finds, in words. Without labels, nothing is said of right and wrong."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import overall
from rankshift.analysis.signs import CONFIDENCE, SCORE, SHARE
from rankshift.report import good_enough
from rankshift.report.blocks import UNRELIABLE, Block, Finding
from rankshift.report.tables import EMPTY
from rankshift.report.words import (
    capital,
    class_name,
    count,
    estimate,
    listing,
    metric_name,
    plural,
)
from rankshift.stats.monitoring.alarm import TOO_FEW
from rankshift.tools.monitor.caveats import WEAKNESSES
from rankshift.tools.monitor.results import REFERENCE_PERIOD, Monitoring
from rankshift.tools.monitor.signs import BRIGHTNESS, COLOUR, NOT_EXAMINED, SHARPNESS

SIGN_NAMES = {
    SHARE: "share flagged as {}",
    SCORE: "mean score of {}",
    CONFIDENCE: "confidence",
    COLOUR: "colour (share of {})",
    BRIGHTNESS: "brightness",
    SHARPNESS: "sharpness",
    NOT_EXAMINED: "share of frames not examined",
}
MAX_SIGNS, MAX_MODELS = 4, 3  # that the answer gives in full
CLEAR_Z = 3.7  # which one of 100 subgroups reaches by chance in 1% of the cases


def sign_name(sign: str, label: str) -> str:
    return SIGN_NAMES[sign].format(class_name(label))


def sign_values(sign: str, before: float, after: float) -> list[str]:
    """With a digit or two more if they would read alike."""
    digits = 3 if sign in (SCORE, CONFIDENCE) else 1
    kind = "%" if sign in (SHARE, COLOUR, NOT_EXAMINED) else "f"
    forms = [
        [EMPTY if pd.isna(v) else f"{v:.{digits + more}{kind}}" for v in (before, after)]
        for more in range(3)
    ]
    return next((pair for pair in forms if pair[0] != pair[1]), forms[0])


def conclusions(found: Monitoring) -> Iterator[Block]:
    yield from _alarms(found) if len(found.standing) else _no_alarm(found)
    for alarm in found.alarms[found.alarms["ended"] != ""].tail(MAX_MODELS).itertuples():
        yield (
            f"Earlier, {_subject(found, alarm.model)} changed from about {alarm.began}. That alarm "
            f"was raised in {alarm.raised}, and ended in {alarm.ended}."
        )
    yield from _gaps(found)
    yield from _scores(found)
    yield promise(found)
    yield from found.caveats["text"][found.caveats["kind"].isin(WEAKNESSES)]


def _subject(found: Monitoring, model: str) -> str:
    return "the predictions" + f" of {model}" * (len(found.references) > 1)


def _no_alarm(found: Monitoring) -> Iterator[Block]:
    judged = found.periods[found.periods["status"] != TOO_FEW]
    if judged.empty:
        groups = count(found.min_groups, found.group_name)
        yield Finding("Too few to tell", f". No {found.every} has {groups}.")
        return
    last = judged["period"].iloc[-1]
    is_last = last == found.periods["period"].iloc[-1]
    yield Finding(
        f"Steady in {last}",
        f"{'' if is_last else f', the last {found.every} that can be judged'}. No alarm stands.",
    )
    if last not in set(found.scores["period"]):
        yield "That doesn't prove that the model works: errors can grow with no sign of it."


def _alarms(found: Monitoring) -> Iterator[Block]:
    for alarm in found.standing.head(MAX_MODELS).itertuples():
        yield Finding(
            f"{capital(_subject(found, alarm.model))} have changed, since about {alarm.began}",
            f". The alarm was raised in {alarm.raised}, and still stands.",
        )
        changes = of_alarm(found.changes, alarm)
        yield _what(changes)
        for column, rows in of_alarm(found.subgroups, alarm).groupby("column", sort=False):
            # Another sign may have moved in the other subgroups.
            is_one_of_many = len(changes) > 1 and not rows["changed"].all()
            lead = f" That is about the {sign_name(*changes[['sign', 'label']].iloc[0])}."
            yield _where(str(column), rows, found.group_name) + lead * is_one_of_many
    if others := list(found.standing["model"][MAX_MODELS:]):
        yield f"An alarm also stands for {listing(others)}."
    labelled = set(found.scores["period"]) - {REFERENCE_PERIOD}
    if max(labelled, default="") < found.standing["began"].max():
        yield (
            "A change doesn't tell whether the model is still right: other patients can be the "
            "cause. Only labels tell."
        )


def of_alarm(table: pd.DataFrame, alarm: Any) -> pd.DataFrame:
    return table[(table["model"] == alarm.model) & (table["raised"] == alarm.raised)]


def clearest(changes: pd.DataFrame, most: int) -> pd.DataFrame:
    """One of each kind comes first, so that many scores don't hide the sharpness."""
    order = changes.groupby("sign").cumcount().sort_values(kind="stable").index
    return changes.loc[order[: max(most, changes["sign"].nunique())]]


def _what(changes: pd.DataFrame) -> str:
    shown = clearest(changes, MAX_SIGNS)
    moves = [
        f"the {sign_name(row.sign, row.label)}, from "
        + " to ".join(sign_values(row.sign, row.before, row.after))
        for row in shown.itertuples()
    ]
    moves += [count(len(changes) - len(shown), "more sign")] * (len(changes) > len(shown))
    where = f" where {subgroup}" if (subgroup := changes["subgroup"].iloc[0]) else ""
    return f"What changed{where}: {'; '.join(moves)}."


def _where(column: str, rows: pd.DataFrame, group: str) -> str:
    def named(some: pd.DataFrame) -> str:
        return listing(f"{r.value} ({count(r.groups, group)})" for r in some.itertuples())

    present = rows[rows["groups"] > 0]
    shown, others = present[present["changed"]], present[~present["changed"]]
    if len(shown):
        is_opposite = others["z"] * np.sign(shown["z"].sum()) <= -CLEAR_Z
        opposite, others = others[is_opposite], others[~is_opposite]
        rest = f", goes the other way for {named(opposite)}" if len(opposite) else ""
        rest += f", and is not shown for {named(others)}" if len(others) else ""
        new = shown["value"][shown["is_new"] & (shown["share_before"] == 0)]
        unseen = f" There was no {listing(new)} before." if len(new) else ""
        return f"By {column}, it shows for {named(shown)}{rest}.{unseen}"
    text = f"By {column}, it shows for no single one."
    if (moved := (rows["share_after"] - rows["share_before"]).dropna()).max() >= 0.1:
        most = rows.loc[moved.idxmax()]
        shares = f"{most['share_before']:.0%} to {most['share_after']:.0%}"
        text += f" The mix has moved: {most['value']} went from {shares} of the {plural(group)}."
    return text


def _gaps(found: Monitoring) -> Iterator[str]:
    by_period = found.periods.groupby("period")["groups"].max()
    if len(thin := by_period.index[by_period.between(1, found.min_groups - 1)]):
        groups = count(found.min_groups, found.group_name)
        yield f"Not judged, with fewer than {groups}: {listing(thin)}. These count with later ones."
    if len(empty := by_period.index[by_period == 0]):
        yield f"There is a gap, with no predictions, in {listing(empty)}."


def _scores(found: Monitoring) -> Iterator[Block]:
    scores = found.scores
    for model, rows in list(scores.groupby("model", sort=False))[:MAX_MODELS]:
        periods = rows["period"].unique()
        for period in dict.fromkeys([periods[0], periods[-1]]):
            its = rows[rows["period"] == period]
            figures = (
                f"{metric_name(r.metric)} {estimate(r.value, r.low, r.high).text}"
                + UNRELIABLE * (r.unreliable is True)
                for r in its.itertuples()
            )
            name = model if len(found.references) > 1 else "the model"
            when = "the reference" if period == REFERENCE_PERIOD else period
            labels = count(its["items"].iloc[0], "label")
            mark = f" {UNRELIABLE} marks an unreliable one." * bool(its["unreliable"].any())
            yield f"By {labels} of {when}, {name} has {listing(figures, 9)}, with 95% CIs.{mark}"
        if len(every := found.acceptance[found.acceptance["model"] == model]):
            yield from _requirements(every, str(name), found.every)


def _requirements(rows: pd.DataFrame, name: str, every: str) -> Iterator[Block]:
    statuses = rows.groupby("target", sort=False)["status"].agg(overall)
    verdict = good_enough.CLAUSES[statuses.iloc[-1]].replace(" at {}", f" in {statuses.index[-1]}")
    missed = statuses.index[:-1][statuses.iloc[:-1] == "missed"]
    earlier = (
        f" It missed that in {count(len(missed), f'earlier {every}')}, first in {missed[0]}."
        if len(missed)
        else ""
    )
    yield Finding(
        f"For the required {good_enough.requirements(rows)}, {name} {verdict}", f".{earlier}"
    )


def promise(found: Monitoring) -> str:
    horizon, chance = count(found.horizon, found.every), f"{100 * found.false_alarms:g}%"
    text = f"If nothing changes, the chance of an alarm within any {horizon} is at most {chance}."
    if (periods := found.periods["period"].nunique()) > found.horizon:
        overall_chance = min(1, found.false_alarms * periods / found.horizon)
        text += f" Over all {periods:,} so far, it is at most {100 * overall_chance:.3g}%."
    return text
