"""A study's adapted models in words: for the answer, the report and the model card."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from rankshift.analysis.results import Results
from rankshift.files import check_format, read_json, write_json
from rankshift.pipeline.items import short_hash
from rankshift.pipeline.kinds.adapted.words import by_what, how
from rankshift.pipeline.scoring import describe_scoring
from rankshift.pipeline.stages.gains import Gain
from rankshift.pipeline.study import PlannedStudy
from rankshift.report.blocks import Block, Bullets, Figure, Finding, Heading, ReportTable, Section
from rankshift.report.context import Context
from rankshift.report.figures.rows import intervals
from rankshift.report.terminal import to_lines
from rankshift.report.words import capital, count, estimates, metric_name
from rankshift.tools.adapt.answer import interval_of
from rankshift.tools.adapt.sections import gain_table

SUMMARIES, SUMMARIES_FORMAT = "adapted.json", 1


@dataclass(frozen=True)
class _Words:
    gain: Gain
    study: PlannedStudy
    home: str | None  # a target

    def title(self, name: str) -> str:
        return self.study.settings.ranked[name].title or name

    def place(self, target: str) -> str:
        return self.study.settings.targets[target].title or target

    @property
    def noun(self) -> str:
        return self.study.settings.group_noun

    def finding(self) -> Finding:
        gain, site = self.gain, self.place(self.gain.site.target)
        model, plain = self.title(gain.model), self.title(gain.plain)
        basis = by_what(gain.site, self.noun)
        if not gain.site.count or (rows := gain.at(gain.site.target)).empty:
            return Finding(
                f"Whether adapting helps at {site} is unknown",
                f". {model} is adapted {basis}, and has no score there.{self._at_home()}",
            )
        row = rows.iloc[0]
        change = f"{metric_name(row['metric'])} from {row['before']:z.3f} to {row['after']:z.3f}"
        difference = f"{row['gain']:+z.3f}{_interval(row, 'gain_')}"
        if not gain.helps:
            outcome = f"{model} is that model, unchanged" if gain.is_plain else f"Don't use {model}"
            return Finding(
                f"Adapting to {site} doesn't help, so keep {plain}",
                f". {outcome}. Tried {basis}, on {self._others}, it takes {change}: {difference}.",
            )
        is_sure = row["gain_low"] > 0 and not (row["unreliable"] or row["optimistic"])
        doubt = (
            "" if is_sure else ", which is " + ("optimistic" if row["optimistic"] else "unproven")
        )
        ahead = f" {self.title(gain.ahead)} still scores higher there." if gain.ahead else ""
        return Finding(
            f"Adapting to {site} {'raises' if is_sure else 'seems to raise'} {change}",
            f"{_interval(row)}. That is {model} against {plain}, {basis}, scored on {self._others}"
            f". The gain is {difference}{doubt}.{ahead}{self._at_home()}",
        )

    def weaknesses(self) -> Iterator[str]:
        site, model = self.gain.site, self.title(self.gain.model)
        if site.names_no_patients:
            yield (
                f"{self.place(site.target)} names no patients or videos, so the scores of {model} "
                "there are optimistic: only near duplicates could be kept together."
            )
        if any(cell.validation for cell in self.study.cells if cell.model == self.gain.model):
            yield (
                f"The threshold of {model} is set on the labels of {self.place(site.target)}, so "
                "its sensitivity and specificity there are optimistic."
            )

    def section(self, figures: bool) -> Section:
        gain, name = self.gain, f"gain-{self.gain.model}"
        blocks: list[Block] = [self.finding(), *self._methods()]
        if weak := list(self.weaknesses()):
            blocks.append(Bullets(weak, warning=True, title="What weakens this"))
        if figures and len(gain.table):
            blocks.append(self._figure(name))
        if len(rows := gain.at(gain.site.target)):
            blocks += [gain_table(rows, self._caption(), name), *self._findings(name)]
        if self.home != gain.site.target and len(rows := gain.at(self.home)):
            caption = f"{self.title(gain.plain)}, and then as adapted. gain.csv has every site."
            blocks += [Heading("At home"), gain_table(rows, caption, f"{name}-home")]
        return Section(f"Adapted: {self.title(gain.model)}", blocks)

    @property
    def _others(self) -> str:
        unit = "frames" if self.gain.site.names_no_patients else f"{self.noun}s"
        return f"{unit} that each fit left out"

    def _at_home(self) -> str:
        if self.home in (None, self.gain.site.target) or (rows := self.gain.at(self.home)).empty:
            return ""
        row = rows.iloc[0]
        change = (
            f"{metric_name(row['metric'])} goes from {row['before']:z.3f} to {row['after']:z.3f}"
        )
        only = f", so use it at {self.place(self.gain.site.target)} only"
        return f" At home, {change}{only if row['gain_high'] < 0 else ''}."

    def _methods(self) -> Iterator[str]:
        sentences = Counter(how(*fit) for fit in self.gain.fits)
        for sentence, cells in sentences.items():
            share = f"In {cells} of its {count(len(self.gain.fits), 'cell')}: "
            yield share * (len(sentences) > 1) + sentence

    def _caption(self) -> str:
        gain, unit = self.gain, "frame" if self.gain.site.names_no_patients else self.noun
        text = f"At {self.place(gain.site.target)}. Before is {self.title(gain.plain)}"
        if len(self.study.settings.models[gain.model].adapt or ()) > 1:
            text += ", the best of the pooled models by these very labels"
        text += (
            f". After, each {unit} is decided by a fit, and a choice between it and the plain "
            "model, that never saw its labels."
        )
        return text + " Both are estimated from the answers." * gain.site.parts[0].unlabelled

    def _figure(self, name: str) -> Figure:
        rows, site = self.gain.table, self.gain.site.target
        rows = rows[
            (rows["metric"] == rows["metric"].iloc[0]) & rows["target"].isin([site, self.home])
        ]
        panels = {
            self.place(row.target): pd.DataFrame(
                [(row.before, row.before_low, row.before_high), (row.after, row.low, row.high)],
                ["Before", "After"],
                ["value", "low", "high"],
            )
            for row in rows.sort_values("target", key=lambda t: t != site).itertuples()
        }
        axis = capital(metric_name(rows["metric"].iloc[0]))
        draw = partial(intervals, ["Before", "After"], panels, axis, shared_axis=True)
        title = f"{self.title(self.gain.plain)}, before and after adapting to {self.place(site)}"
        note = "Lines are 95% CIs. They may overlap where the gain is sure, as both share labels."
        return Figure.drawn(name, lambda: draw().titled(title), note)

    def _findings(self, name: str) -> Iterator[Block]:
        if (rows := self.gain.findings).empty:
            return
        columns = {"Finding": list(rows["label"]), "Labels": list(rows["items"])}
        for when in ("before", "after"):
            columns[f"Found {when}"] = estimates(rows, when, f"{when}_", ".0%")
        spread = "with 95% CIs" if rows["after_low"].notna().any() else "estimated from the answers"
        by = "at its threshold" if self.gain.site.of_findings else "by the top class"
        caption = f"Each finding's sensitivity {by}, {spread}. Few labels say little."
        yield ReportTable(pd.DataFrame(columns), caption, f"{name}-findings")


def _interval(row: pd.Series, prefix: str = "") -> str:
    if row["unreliable"] or pd.isna(row[f"{prefix}low"] + row[f"{prefix}high"]):
        return " (no reliable CI)"
    return f" ({interval_of(row, prefix)})"


def with_gains(
    context: Context, study: PlannedStudy, results: Results, gains: Sequence[Gain]
) -> Context:
    """Each adapted model gets a section, and a paragraph in the answer."""
    words = [_Words(gain, study, results.selected_on) for gain in gains]
    return replace(
        context,
        adapted=[each.section(context.figures) for each in words],
        adapted_answers=[each.finding() for each in words],
        caveats=[*context.caveats, *(text for each in words for text in each.weaknesses())],
    )


def write_summaries(
    study: PlannedStudy, results: Results, gains: Sequence[Gain], folder: Path
) -> None:
    """For the model card, as a final model has no score at the site whose labels it used."""
    models = {}
    for gain in gains:
        words = _Words(gain, study, results.selected_on)
        sentences = [*to_lines([words.finding()]), *words.weaknesses()]
        models[gain.model] = {"basis": _basis(study, gain.model), "sentences": sentences}
    if models:
        write_json(folder / SUMMARIES, {"format": SUMMARIES_FORMAT, "models": models})


def read_summary(study: PlannedStudy, model: str, reports: Path) -> list[str]:
    """No sentence, unless the report is of the model as it is now."""
    if not (path := reports / SUMMARIES).is_file():
        return []
    content = read_json(path)
    check_format(content["format"], SUMMARIES_FORMAT, path)
    entry = content["models"].get(model)
    return entry["sentences"] if entry and entry["basis"] == _basis(study, model) else []


def _basis(study: PlannedStudy, model: str) -> str:
    cells = [cell for cell in study.cells if cell.model == model and cell.leaves_out_patients]
    return short_hash([[cell.fingerprint, describe_scoring(study, cell)] for cell in cells])
