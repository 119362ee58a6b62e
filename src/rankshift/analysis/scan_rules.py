"""How a scan decided, which `compare` follows unless a flag says otherwise."""

from collections.abc import Iterable
from dataclasses import dataclass

from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, Rule
from rankshift.analysis.event_rule import EventRule
from rankshift.datasets.spaces import LabelSpace
from rankshift.readers.spelling import name_key


@dataclass(frozen=True)
class ScanRules:
    classes: tuple[str, ...]
    frames: Rule | None  # None: by the top class
    events: EventRule | None  # None if no file says
    dataset: str | None = None  # whose names `classes` are
    model_ids: tuple[str, ...] = ()

    def keys(self, names: Iterable[str], space: LabelSpace | None) -> set[str]:
        """Of what these classes of the model's count as."""
        mapped = (space.translate(name, self.dataset) if space else name for name in names)
        return {name_key(name) for name in mapped if name}

    def positive(self, space: LabelSpace | None) -> set[str]:
        """The keys of the classes that a threshold for yes or no looks for."""
        rule = self.frames
        return self.keys(rule.score.positive, space) if isinstance(rule, DecisionRule) else set()

    def threshold(self, finding: str, space: LabelSpace | None) -> float | None:
        """Of one finding, or with "" of yes or no. Of outputs that a space merges, the lowest."""
        if isinstance(self.frames, DecisionRule):
            return None if finding else self.frames.threshold
        if not isinstance(self.frames, FindingsRule):
            return None
        pairs = zip(self.frames.findings, self.frames.thresholds, strict=True)
        key = name_key(finding)
        return min((level for n, level in pairs if key in self.keys([n], space)), default=None)
