"""The signs that are watched: those of each item, and their means per visit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankshift.analysis.decision_rule import (
    DecisionRule,
    FindingsRule,
    Rule,
    ScoreRule,
    rule_from_json,
)
from rankshift.analysis.signs import SCORE, SHARE, Calls, Sign
from rankshift.analysis.tasks.yes_no.thresholds import DEFAULT_THRESHOLD, GIVEN
from rankshift.columns.vocabulary import Vocabulary
from rankshift.datasets.splits import stable_random
from rankshift.errors import InputError
from rankshift.parallel import parallel_map
from rankshift.progress import progress
from rankshift.readers.spelling import name_key
from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.yes_no import POSITIVE

COLOUR, BRIGHTNESS, SHARPNESS, NOT_EXAMINED = "colour", "brightness", "sharpness", "not examined"
COLOURS = ("red", "green", "blue")
IMAGE_SIGNS = (*(Sign(COLOUR, name) for name in COLOURS), Sign(BRIGHTNESS), Sign(SHARPNESS))
IMAGES_PER_VISIT = 10
EITHER_CLASS = "(either class)"  # what a rule is set on, where one of two classes stands for both
# Ranks would take a file that is saved with fewer digits for a change.
SCORE_DIGITS, MEAN_DIGITS = 4, 6


@dataclass(frozen=True)
class Outputs:
    """What a model gives, and how an item is flagged by it."""

    classes: tuple[str, ...]
    of_findings: bool = False
    labels_only: bool = False
    rule: Rule | None = None  # without one, the top class is flagged

    def with_rule(self, rule: Mapping[str, Any] | None, origin: Path | str) -> "Outputs":
        """`rule` is the model's own, as in decision.json. Two classes are a yes-or-no question."""
        if self.of_findings:
            own = rule_from_json(rule, origin, rule.get("findings", ())) if rule else None
            if not isinstance(own, FindingsRule):
                own = FindingsRule.by_default(self.classes)
            known = dict(zip(own.findings, own.thresholds, strict=True))
            thresholds = tuple(known.get(name, DEFAULT_THRESHOLD) for name in self.classes)
            return replace(self, rule=FindingsRule(self.classes, thresholds, GIVEN))
        if rule:
            return replace(self, rule=rule_from_json(rule, origin, self.classes))
        if len(self.classes) != 2:
            return self
        named = [name for name in self.classes if f"not {name}" in self.classes]
        positive = Vocabulary(self.classes).default_positive() or next(iter(named), None)
        score = ScoreRule((positive or self.classes[1],))
        set_on = GIVEN if positive else EITHER_CLASS
        return replace(self, rule=DecisionRule(score, DEFAULT_THRESHOLD, set_on))

    @property
    def own_rule(self) -> Rule | None:
        """None unless it is known what counts as positive."""
        return self.rule if self.rule and self.rule.set_on != EITHER_CLASS else None

    def signs(self, scores: Floats) -> dict[Sign, Floats]:
        """From shape (items, classes). A row of NaN, which was not examined, has no signs."""
        signs: dict[Sign, Floats] = {}
        for calls in self._calls(scores):
            signs = calls.signs() | signs
        is_blank = np.isnan(scores).all(axis=1)
        order = sorted(signs, key=lambda s: (s.kind != SHARE, s.kind != SCORE, name_key(s.label)))
        return {s: np.where(is_blank, np.nan, signs[s].round(SCORE_DIGITS)) for s in order}

    def _calls(self, scores: Floats) -> list[Calls]:
        if isinstance(self.rule, FindingsRule):
            called = self.rule.decide(scores, self.classes)[1]
            return [Calls(self.classes, None if self.labels_only else scores, called, True)]
        by_class = Calls.by_top_class(self.classes, scores, self.labels_only)
        if self.rule is None:
            return [by_class]
        risks, called = self.rule.decide(scores, self.classes)
        positive = self.rule.score.positive
        is_pair = len(self.classes) == 2 and len(positive) == 1  # one class says all
        risk = None if self.labels_only else risks[:, None]
        flagged = Calls(positive if is_pair else [POSITIVE], risk, called[:, None], True)
        return [flagged] if is_pair else [by_class, flagged]


def image_signs(files: Sequence[Path | None], measured: dict[Path, Floats]) -> dict[Sign, Floats]:
    """NaN for no file, or an unreadable one. `measured` keeps the values for later calls."""
    due = list(dict.fromkeys(file for file in files if file and file not in measured))
    with progress("Measuring images", len(due)) as advance:
        for file, values in zip(due, parallel_map(_measure, due), strict=True):
            measured[file] = values
            advance(1)
    blank = np.full(len(IMAGE_SIGNS), np.nan)
    table = np.array([measured[file] if file else blank for file in files])
    return dict(zip(IMAGE_SIGNS, table.T, strict=True))


def _measure(file: Path) -> Floats:
    """A colour is its share of all three, so that it doesn't move with the brightness."""
    from rankshift.readers.appearance import measure_appearance  # which loads Pillow

    with suppress(InputError):  # It is counted in a caveat.
        found = measure_appearance(file)
        colours = np.array([found[name] for name in COLOURS]) + 1e-9
        return np.array([*colours / colours.sum(), found[BRIGHTNESS], found[SHARPNESS]])
    return np.full(len(IMAGE_SIGNS), np.nan)


def sampled_files(items: pd.Series, visits: Ints, files: Mapping[str, Path]) -> list[Path | None]:
    """Each item's file, if it is among the few of its visit to be measured."""
    chances = pd.Series(stable_random(items, 0)).where(items.isin(list(files)).to_numpy())
    is_drawn = chances.groupby(visits).rank(method="first") <= IMAGES_PER_VISIT
    return [files[item] if drawn else None for item, drawn in zip(items, is_drawn, strict=True)]


def visit_means(signs: Mapping[Sign, Floats], visits: Ints) -> Floats:
    """Shape (visits, signs). `visits` numbers each item's from 0."""
    values = pd.DataFrame(np.column_stack(list(signs.values())))
    return values.groupby(visits).mean().to_numpy().round(MEAN_DIGITS)
