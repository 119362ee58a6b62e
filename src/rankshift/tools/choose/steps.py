"""What a choice calls for next, and how to do that after `choose`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.analysis.acceptance import by_model
from rankshift.analysis.facts import Reason
from rankshift.analysis.results import TIE
from rankshift.inputs.gathering import Gathered
from rankshift.report.advice import Need, how_to_monitor, monitor_need
from rankshift.report.wording import note_text
from rankshift.report.words import class_name, count, listing, plural, rounded
from rankshift.tools.adapt.command import adapt_command, can_adapt
from rankshift.tools.choose.answers import TO_LABEL
from rankshift.tools.choose.labelling_page import PAGE
from rankshift.tools.choose.options import ChooseOptions
from rankshift.tools.choose.results import Choice
from rankshift.tools.command_line import beside, command_line
from rankshift.tools.naming_patients import how_to_name_patients

FIRST_ROUND = 100


def needs(choice: Choice, site: str) -> Iterator[Need]:
    """`site` is what sentences call the target."""
    target, model = choice.target, choice.model or ""
    labels, adapting = list(_labels(choice, site)), []
    classes = 2 if choice.of_findings else choice.classes["label"].nunique()  # yes and no
    if can_adapt(choice.labels, choice.groups or choice.items, classes):
        text = f"Adapt to {site}: the same labels may raise the score."
        adapting = [Need("adapt", text, target, model)]
    # Adapting costs no further label, so it comes first unless some are due anyway.
    is_due = (choice.asked["label"] == "").any() or _lacks_answers(choice)
    yield from [*labels, *adapting] if is_due else [*adapting, *labels]
    if not choice.groups:
        text = f"Name each frame's patient or video at {site}, or the CIs may be too narrow."
        yield Need("patients", text, target)
    groups = plural(choice.group_name)
    for row in choice.verdict.head(1).itertuples():
        if choice.of_findings and len(choice.asked) < choice.items and _is_thin(row):
            break  # more labels may show them
        if row.without:
            named = listing(map(class_name, row.without.split(TIE)))
            yield Need("collect", f"Collect more {groups} with {named} at {site}.", target)
        elif row.note in map(note_text, (Reason.TOO_FEW_PATIENTS, Reason.THIN_ANSWERS)):
            yield Need("collect", f"Collect more {groups} at {site}, to get a verdict.", target)
        status = by_model(choice.acceptance).get(model)
        if choice.labels and (status == "met" or (status is None and row.status == "holds")):
            yield monitor_need(model, target)


def _labels(choice: Choice, site: str) -> Iterator[Need]:
    if waiting := int((choice.asked["label"] == "").sum()):
        text = f"Label the {count(waiting, 'frame')} asked for at {site}."
        yield Need("answer", text, choice.target, number=waiting)
    elif (more := _more_labels(choice)) and len(choice.asked) < choice.items:
        number = min(more[0], choice.items - len(choice.asked))
        labels = count(number, "more label" if len(choice.asked) else "label")
        yield Need("ask", f"Ask for {labels} at {site}, {more[1]}.", choice.target, number=number)


def _is_thin(verdict: Any) -> bool:
    return bool(verdict.without) or verdict.note == note_text(Reason.THIN_ANSWERS)


def _lacks_answers(choice: Choice) -> bool:
    """Whether there are too few for any verdict."""
    return note_text(Reason.TOO_FEW_ANSWERS) in set(choice.verdict["note"].head(1))


def _more_labels(choice: Choice) -> tuple[int, str] | None:
    """How many, and what for."""
    if not choice.labels:
        return FIRST_ROUND, "to get scores"
    verdict = choice.verdict.iloc[0]
    if pd.notna(verdict["more_labels"]):
        is_exact = _lacks_answers(choice)
        purpose = "the fewest that can give a verdict" if is_exact else "to settle the verdict"
        return rounded(verdict["more_labels"]), purpose
    if choice.of_findings and _is_thin(verdict):
        return choice.labels, "to score the rare findings"
    if by_model(choice.acceptance).get(choice.model or "") == "unknown":
        return choice.labels, f"to tell whether {choice.model} is good enough"
    return None


@dataclass(frozen=True)
class HowToWithFiles:
    options: ChooseOptions
    gathered: Gathered

    def __call__(self, need: Need) -> tuple[str, str] | None:
        out = self.options.out or Path("choice")
        match need.kind:
            case "answer":
                page = f", or open {PAGE} and save its answers in that file's place"
                how = f"Fill in {TO_LABEL}{page * bool(self.options.images)}. Then:"
                return how, self._again(answers=[out / TO_LABEL])
            case "ask":
                return "", self._again(ask=need.number)
            case "adapt":
                command = adapt_command(
                    self.options,
                    self.options.metric,
                    request=out,
                    answers=(),
                    home=None,
                    out=beside(out, "adapted"),
                )
                return "", command
            case "patients":
                how, changed = how_to_name_patients(self.gathered, self.options, "the items")
                if not changed and self.options.items is None:
                    how = "List them in a table, and append --items TABLE --group COLUMN to:"
                return how, self._again(**changed)
            case "collect":
                return "Start a new request for them, with another --out in:", self._again()
            case "monitor":
                return how_to_monitor(self.options.predictions)
        return None

    def _again(self, **changed: object) -> str:
        """The folder remembers the answers."""
        same = {"ask": None, "answers": (), "exit_code": False}
        out = self.options.out or Path("choice")
        return command_line("choose", self.options, out=out, **same | changed)
