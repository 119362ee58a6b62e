"""A study's next steps, and how to take them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from rankshift.analysis.results import Results
from rankshift.pipeline.stages.gains import Gain
from rankshift.pipeline.stages.labelling_pages import PAGE, target_images
from rankshift.pipeline.study import PlannedStudy
from rankshift.report.advice import KINDS, Need, how_to_monitor, needs_of, steps_for
from rankshift.report.next_steps import steps_table
from rankshift.tools.adapt.checks import MIN_ANSWERS
from rankshift.tools.choose.results import Choice
from rankshift.tools.choose.steps import needs

RUN = "rankshift run"


def study_steps(
    study: PlannedStudy, results: Results, choices: Sequence[Choice], gains: Sequence[Gain]
) -> pd.DataFrame:
    """Urgent checks come first, and then labels for the sites that have none."""
    labelled, targets = needs_of(results), study.settings.targets
    checks = list(takewhile(lambda need: KINDS[need.kind] == "check", labelled))
    unlabelled = [n for c in choices for n in needs(c, targets[c.target].title or c.target)]
    labels = [need for need in unlabelled if need.kind in ("ask", "answer", "adapt")]
    ship = [
        Need("finalize", f"Ship {g.model} for {site}, if it is to be used there.", site, g.model)
        for g in gains
        for site in [g.site.target]
        if g.helps and not g.ahead and not _is_missed(g.model, site, results, choices)
    ]
    # What is to be shipped for one site is not offered again for all.
    shipped = {need.model for need in ship}
    labelled = [n for n in labelled if n.kind != "finalize" or n.model not in shipped]
    ordered = dict.fromkeys([*checks, *labels, *ship, *labelled, *unlabelled])
    return steps_table(steps_for(ordered, _HowTo(study, choices, gains)))


def _is_missed(model: str, target: str, results: Results, choices: Sequence[Choice]) -> bool:
    """Whether it is shown not to be good enough there."""
    tables = [results.acceptance, *(choice.acceptance for choice in choices)]
    wanted = [target, model, "missed"]
    return any((t[["target", "model", "status"]] == wanted).all(axis=1).any() for t in tables)


@dataclass(frozen=True)
class _HowTo:
    study: PlannedStudy
    choices: Sequence[Choice]
    gains: Sequence[Gain]

    def __call__(self, need: Need) -> tuple[str, str] | None:
        match need.kind:
            case "leak":
                return f"If it was not, add `trust: [{need.model}]` under `analysis`. Then:", RUN
            case "check":
                return "Correct its data or settings. Then:", RUN
            case "adapt" if self._can_adapt(need.model, need.target):
                line = f"{need.model}-{need.target}: {{adapt: {need.model}, to: {need.target}}}"
                return f"Add `{line}` under `models`. Then:", RUN
            case "patients":
                return "Give the dataset a `group` in params.yaml. Then:", RUN
            case "ask":
                (asked,) = (len(c.asked) for c in self.choices if c.target == need.target)
                return f"Give that target `ask: {asked + need.number}`. Then:", RUN
            case "answer":
                return (
                    f"Open {self._form(need.target)}, and name the saved file in `answers`. Then:",
                    RUN,
                )
            case "label" | "collect":
                return "Add them to the dataset. Then:", RUN
            case "seeds":
                return "Add to `seeds` in params.yaml. Then:", RUN
            case "site":
                return "Add it to `datasets`, and to `targets` with `final: true`. Then:", RUN
            case "finalize" if self._can_ship(need.model):
                command = ["rankshift", "finalize", need.model, "--out", f"final-{need.model}"]
                return "This writes it out, with its model card:", shlex.join(command)
            case "monitor" if self._can_ship(need.model):
                return how_to_monitor(f"final-{need.model}")
        return None

    def _form(self, target: str) -> str:
        has_page = self.study.settings.analysis.frames and target_images(self.study, target)
        return f"labelling/{target}/{PAGE}" if has_page else f"the form in labelling/{target}"

    def _can_adapt(self, model: str, target: str) -> bool:
        """Not where that was tried, nor by a final target's labels or by those from home."""
        settings = self.study.settings
        tried = any(model in (m.adapt or ()) and m.to == target for m in settings.models.values())
        if tried or model in settings.adapted or settings.targets[target].final:
            return False
        parts = [part for part in self.study.parts if part.target == target]
        labels = sum(int((part.items.frame["label"] != "").sum()) for part in parts)
        labels += sum(choice.labels for choice in self.choices if choice.target == target)
        cells = (cell for cell in self.study.cells if cell.model == model)
        is_outside = settings.targets[target].source is None
        return is_outside and labels >= MIN_ANSWERS and any(parts[0] in c.parts for c in cells)

    def _can_ship(self, model: str) -> bool:
        """A model that is only files of predictions has no weights, and nor has a pool of one."""
        if not all(gain.can_ship for gain in self.gains if gain.model == model):
            return False
        return all(cell.classes for cell in self.study.cells if cell.model == model)
