"""A choice in words: the page of `choose`, and an unlabelled target's section in a study."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.signs import CONFIDENCE, DISAGREEMENT, SHARE
from rankshift.report.blocks import (
    Block,
    Bullets,
    Facts,
    Figure,
    Folded,
    Heading,
    ReportTable,
    Section,
    SortableCell,
)
from rankshift.report.figures.rows import intervals
from rankshift.report.good_enough import every_model_table
from rankshift.report.next_steps import first_steps
from rankshift.report.page import write_page
from rankshift.report.sections.appearance import appearance
from rankshift.report.tables import EMPTY
from rankshift.report.terminal import to_lines
from rankshift.report.words import capital, count, estimates, metric_name
from rankshift.tools.choose.conclusions import conclusions, other_units, weaknesses
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.scoring import name_for_one
from rankshift.tools.choose.vote import is_by_majority

WAYS = {
    "no_labels": "Agreement, without labels",
    "home": "The winner at home",
    "random": "At random",
}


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
    answer = [*_opening(choice, choice.target, group), *first_steps(choice.next_steps, True)]
    sections = [
        Section("The answer", [*answer, *_notes(choice)], lead=True),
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
        *_notes(choice),
        *_scores(choice, group, figures, name),
        *([Folded("The ranking without labels", agreement)] if choice.labels else agreement),
        *_track_record(choice, titles, name),
        Heading("Signs of shift"),
        *_shift(choice, name),
    ]
    return Section(f"Unlabelled: {site}", blocks)


def _opening(choice: Choice, site: str, group: str) -> Iterator[Block]:
    yield from conclusions(choice, site, group)
    if weak := weaknesses(choice):
        yield Bullets(weak, warning=True, title="What weakens this")


def _notes(choice: Choice) -> Iterator[Block]:
    said = (*weaknesses(choice), *to_lines(conclusions(choice, choice.target, choice.group_name)))
    if notes := [text for text in choice.warnings if text not in said]:
        yield Folded(f"{count(len(notes), 'note')} on the input", [Bullets(notes)])


def _scores(choice: Choice, group: str, figures: bool, name: str) -> Iterator[Block]:
    if not choice.labels:
        return
    rows, metric = choice.choice, metric_name(choice.metric)
    others = other_units(choice, group)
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
    yield from _by_finding(choice, name)
    if len(choice.acceptance):
        table = replace(every_model_table(choice.acceptance), name=f"{name}-acceptance")
        yield Folded("Every model against the requirements", [table])


def _by_finding(choice: Choice, name: str) -> Iterator[Block]:
    if choice.findings.empty:
        return
    metric, models = name_for_one(choice.chosen_by), list(choice.choice["model"])
    columns: dict[str, Any] = {"Model": models}
    for finding, rows in choice.findings.query("metric == @metric").groupby("finding", sort=False):
        rows = rows.set_index("model").loc[models]
        columns[f"{finding} ({rows['positives'].iloc[0]})"] = estimates(rows, "value", form=".2f")
    caption = (
        f"Each finding's {metric_name(metric)} with its 95% CI, and the number of answers that "
        "have it."
    )
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-findings")


def _share(value: float) -> SortableCell:
    if pd.isna(value):
        return SortableCell(EMPTY, value)
    return SortableCell("<1%" if 0 < value < 0.005 else f"{value:.0%}", value)


def _agreement(choice: Choice, group: str, name: str) -> Iterator[Block]:
    if choice.stability.empty:
        return
    rows = choice.stability.merge(choice.voters, on="model").sort_values("rank", kind="stable")
    others, metric = other_units(choice, group), metric_name(choice.chosen_by)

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
    vote = "their majority, in which copies count once"
    if not is_by_majority(choice.metric):
        vote = "their mean probability, in which similar models share their weight"
    caption = (
        f"Models in the order of their agreement with the vote, by {metric}. "
        f"The vote is {vote}. It "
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
    metric = metric_name(rows["metric"].iloc[0])
    caption = f"The labelled external sites, with their labels hidden. By {metric}."
    yield Heading("How this would have done elsewhere")
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-track-record")


def _shift(choice: Choice, name: str) -> Iterator[Block]:
    rows = choice.shift
    signs = [
        f"Predicted as {r.label}" if r.sign == SHARE else capital(r.sign) for r in rows.itertuples()
    ]
    columns = {"Sign": signs, "Here": list(map(_share, rows["value"]))}
    if sentences := list(shift_sentences(choice)):
        yield " ".join(sentences)
        columns["At home"] = list(map(_share, rows["home"]))
    unit = "one finding of a frame" if choice.of_findings else "a frame"
    caption = (
        f"Disagreement is the chance that two models differ on {unit}, and confidence their mean "
        "top probability. A difference shows that the data differ, not that a model is worse."
    )
    yield ReportTable(pd.DataFrame(columns), caption, f"{name}-shift")


def shift_sentences(choice: Choice) -> Iterator[str]:
    if (shift := choice.shift)["home"].isna().all():
        return
    calls, kind = ("calls", "finding") if choice.of_findings else ("frames", "class")
    rows = shift.dropna(subset=["value", "home"]).set_index("sign")
    if DISAGREEMENT in rows.index:
        here, home = rows.loc[DISAGREEMENT, ["value", "home"]]
        yield f"Two models disagree on {here:.0%} of the {calls} here, and on {home:.0%} at home."
    if CONFIDENCE in rows.index:
        here, home = rows.loc[CONFIDENCE, ["value", "home"]]
        yield f"Their confidence is {here:.0%} here, and {home:.0%} at home."
    shares = shift[shift["sign"] == SHARE]
    most = shares.loc[(shares["value"] - shares["home"]).abs().idxmax()]
    yield (
        f"The {kind} that moves most is {most['label']}: {most['value']:.0%} of the predictions "
        f"here, and {most['home']:.0%} at home."
    )
