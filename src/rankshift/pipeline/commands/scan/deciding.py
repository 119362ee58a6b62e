"""How a scan's probabilities become events: the model's own rules, and what the flags change."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule
from rankshift.analysis.event_rule import Event, EventFinder, EventRule
from rankshift.errors import InputError, suggest
from rankshift.pipeline.commands.loaded_model import LoadedModel
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.pipeline.commands.scan.scoring import ScannedVideo
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Mask

# Fewer than for a yes-or-no question: taking `0` or `benign` for background would hide findings.
BACKGROUND = re.compile(r"normal( clean mucosa)?|healthy|negative|background|no finding")


@dataclass(frozen=True)
class Decider:
    model: LoadedModel
    rule: EventRule

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classifier.classes

    @property
    def findings(self) -> list[str]:
        return [name for name in self.classes if name not in self.rule.negative]

    @property
    def of_findings(self) -> bool:
        return self.model.classifier.card.of_findings

    @property
    def has_own_thresholds(self) -> bool:
        return self.model.rule not in (None, FindingsRule.by_default(self.classes))

    def calls(self, probabilities: Floats) -> Mask:
        """Both have shape (frames, classes)."""
        if self.model.rule is None:
            return self.rule.top_finding(probabilities, self.classes)
        called = self.model.rule.decide(probabilities, self.classes)[1]
        if self.of_findings:
            return called
        return self.rule.top_finding(probabilities, self.classes, called)

    def events(self, scanned: ScannedVideo) -> list[Event]:
        """In the order of their first frames."""
        finder = EventFinder(self.rule, self.classes, scanned.step, self.calls)
        events, is_examined = [], scanned.is_examined
        for rows, probabilities in scanned.store.probabilities():
            kept = is_examined[rows]
            events += finder.add(scanned.numbers[rows][kept], probabilities[kept])
        return sorted([*events, *finder.finish()], key=lambda event: (event.start, event.finding))


def decider_for(model: LoadedModel, options: ScanOptions) -> Decider:
    """Raises InputError for a class that the model lacks."""
    classes, rule = model.classifier.classes, model.event_rule or EventRule()
    negative = _named(options.negative, classes)
    if not negative:
        is_background = ~rule.is_finding(classes)
        negative = [str(name) for name in np.array(classes)[is_background]]
    if isinstance(model.rule, DecisionRule):
        negative += [name for name in classes if name not in model.rule.score.positive]
    negative = negative or [name for name in classes if BACKGROUND.fullmatch(name_key(name))]
    if set(classes) <= set(negative):
        raise InputError("--negative leaves no class to find\n  Name only the background.")
    lengths = {
        "gap": options.event_gap,
        "smoothing": options.smoothing,
        "min_duration": options.min_duration,
    }
    given: dict = {name: value for name, value in lengths.items() if value is not None}
    given["is_exact"] = "gap" in given
    return Decider(model, replace(rule, negative=tuple(dict.fromkeys(negative)), **given))


def _named(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    by_key = {name_key(name): name for name in classes}
    for name in names:
        if name_key(name) not in by_key:
            raise InputError(
                f"--negative: the model has no class '{name}'\n  {suggest(name, classes)}"
            )
    return [by_key[name_key(name)] for name in names]
