"""A choice in words: the page of `choose`, and an unlabelled target's section in a study."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.facts import Reason
from rankshift.report.blocks import (
    Block,
    Bullets,
    Facts,
    Figure,
    Finding,
    Folded,
    Heading,
    ReportTable,
    Section,
    SortableCell,
)
from rankshift.report.figures.rows import intervals
from rankshift.report.page import write_page
from rankshift.report.sections.appearance import appearance
from rankshift.report.tables import EMPTY
from rankshift.report.wording import note_text
from rankshift.report.words import capital, count, estimates, gap, listing, metric_name, rounded
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.vote import CONFIDENCE, DISAGREEMENT, SHARE

WAYS = {
    "no_labels": "Agreement, without labels",
    "home": "The winner at home",
    "random": "At random",
}
# The kinds of caveat that weaken the answer. The others only inform.
WEAKNESSES = (
    "synthetic",
    "leak",
    "falls_short",
    "changed",
    "unused",
    "unanswered",
    "unseen_classes",
    "ensembles",
    "no_groups",
)


def write_report(
    choice: Choice,
    out: Path,
    group: str,
    images: Mapping[str, Mapping[str, Path]],
    methods: Mapping[str, Mapping[str, str]],
    figures: bool,
) -> Path:
    """`images` has the files of the target and of home, by item."""
    details = [
        block for title, facts in methods.items() for block in (Heading(title), Facts(facts))
    ]
    sections = [
        Section("The answer", list(_opening(choice, choice.target, group)), lead=True),
        Section("Scores", list(_scores(choice, group, figures, "choice"))),
        Section("Ranking without labels", list(_agreement(choice, group, "choice"))),
        Section("Signs of shift", [*_shift(choice, "choice"), *appearance(images, figures)]),
        Section("Methods", details, folded=True),
    ]
    sizes = [count(len(choice.choice), "model"), count(choice.items, "frame")]
    sizes += [count(choice.groups, group)] * bool(choice.groups) + [count(choice.labels, "label")]
    title = "Which model should I choose here?"
    return write_page(out, title, sections, ", ".join(sizes), figures=figures)


def choice_section(
    choice: Choice, site: str, group: str, figures: bool, titles: Mapping[str, str]
) -> Section:
    """`titles` has those of the study's targets, by name."""
    name = f"choice-{choice.target}"
    agreement = list(_agreement(choice, group, name))
    blocks = [
        *_opening(choice, site, group),
        *_scores(choice, group, figures, name),
        *([Folded("The ranking without labels", agreement)] if choice.labels else agreement),
        *_track_record(choice, titles, name),
        Heading("Signs of shift"),
        *_shift(choice, name),
    ]
    return Section(f"Unlabelled: {site}", blocks)


def _opening(choice: Choice, site: str, group: str) -> Iterator[Block]:
    first, *others = sentences = findings(choice, site, group)
    end = first.index(choice.model) + len(choice.model) if choice.model else 0
    yield Finding(first[:end], first[end:])
    yield from others
    if weak := weaknesses(choice):
        yield Bullets(weak, warning=True, title="What weakens this")
    if notes := [text for text in choice.warnings if text not in (*weak, *sentences)]:
        yield Folded(f"{count(len(notes), 'note')} on the input", [Bullets(notes)])


def _scores(choice: Choice, group: str, figures: bool, name: str) -> Iterator[Block]:
    if not choice.labels:
        return
    rows, metric = choice.choice, metric_name(choice.metric)
    others = _others(choice, group)
    caption = (
        f"Estimated from {count(choice.labels, 'label')} for all {choice.items:,} frames. The 95% "
        f"CIs allow for which frames were labelled, and for {others} like these, but not for "
        "another training run."
    )
    if figures:
        panel = rows.set_index("model").rename(
            columns={"low_items": "second_low", "high_items": "second_high"}
        )
        title = f"{capital(metric)} at {choice.target}, from {count(choice.labels, 'label')}"
        second = "95% CI for these very frames"
        draw = partial(intervals, list(rows["model"]), {"": panel}, capital(metric), second=second)
        lines = f"The line through each score is its 95% CI for {others} like these."
        yield Figure.drawn(f"{name}-{choice.metric}", lambda: draw().titled(title), lines)
    columns = {"Model": list(rows["model"])}
    for other, table in choice.estimates.groupby("metric", sort=False):
        ordered = table.set_index("model").loc[rows["model"]]
        columns[f"{capital(metric_name(other))} (95% CI)"] = estimates(
            ordered, "value", form="z.2f"
        )
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-scores")


def _others(choice: Choice, group: str) -> str:
    return f"other {group}s" if choice.groups else "other frames"


def _share(value: float) -> SortableCell:
    if pd.isna(value):
        return SortableCell(EMPTY, value)
    return SortableCell("<1%" if 0 < value < 0.005 else f"{value:.0%}", value)


def _agreement(choice: Choice, group: str, name: str) -> Iterator[Block]:
    if choice.stability.empty:
        return
    rows = choice.stability.merge(choice.voters, on="model").sort_values("rank", kind="stable")
    others = _others(choice, group)

    def ranks(kind: str) -> list[SortableCell]:
        ends = zip(rows[f"rank_low_{kind}"], rows[f"rank_high_{kind}"], strict=True)
        return [SortableCell(f"{a:g}" if a == b else f"{a:g} to {b:g}", a) for a, b in ends]

    columns = {
        "Rank": [SortableCell(f"{r:g}" if pd.notna(r) else EMPTY, r) for r in rows["rank"]],
        "Model": list(rows["model"]),
        f"Rank with {others} (95%)": ranks("groups"),
        "Rank with one model less in the vote": ranks("pools"),
        "Share of the vote": list(map(_share, rows["weight"])),
    }
    caption = (
        f"Models in the order of their agreement with the vote, by {metric_name(choice.metric)}. "
        "The vote is their mean probability, in which similar models share their weight. It "
        "favours the mainstream, and misses a model that alone is right."
    )
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-agreement")


def _track_record(choice: Choice, titles: Mapping[str, str], name: str) -> Iterator[Block]:
    if (rows := choice.track_record).empty:
        return
    columns = {
        "Site": [titles.get(target, target) for target in rows["target"]],
        "Way of choosing": rows["choice"].map(WAYS),
        "Model": rows["model"],
        "Behind the best": rows["regret"],
        "Rank correlation with the true order": rows["spearman"],
    }
    caption = (
        f"The labelled external sites, with their labels hidden. By {metric_name(choice.metric)}."
    )
    yield Heading("How this would have done elsewhere")
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-track-record")


def _shift(choice: Choice, name: str) -> Iterator[Block]:
    rows = choice.shift
    signs = [
        f"Predicted as {r.label}" if r.sign == SHARE else capital(r.sign) for r in rows.itertuples()
    ]
    columns = {"Sign": signs, "Here": list(map(_share, rows["value"]))}
    if sentences := list(shift_findings(rows)):
        yield " ".join(sentences)
        columns["At home"] = list(map(_share, rows["home"]))
    caption = (
        "Disagreement is the chance that two models differ on a frame, and confidence their mean "
        "top probability. A difference shows that the data differ, not that a model is worse."
    )
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-shift")


def findings(choice: Choice, site: str, group: str) -> list[str]:
    """`site` names the target, and `group` one of its groups, such as "patient"."""
    if choice.labels:
        return [*_with_labels(choice, site, group)]
    return [*_without_labels(choice, site, group), *_elsewhere(choice), *_next_step(choice)]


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
    others = _others(choice, group)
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
            if pd.isna(row["behind_high"]):  # it was not compared at all
                outcome["unknown"] = f"is unproven: {row['note']}"
            yield f"{title}, {row['model']}, {outcome[row['status']]}."


def _doubt(verdict: Any, metric: str, group: str) -> str:
    doubt = f"it may be up to {gap(verdict['behind_high'])} {metric} behind {verdict['rival']}."
    if verdict["note"] == note_text(Reason.TOO_FEW_PATIENTS):
        return f"{doubt} It would take more {group}s to settle it, not only more labels."
    if verdict["note"]:
        return f"{verdict['note']}."
    return f"{doubt} About {rounded(verdict['more_labels']):,} more labels would settle it."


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
