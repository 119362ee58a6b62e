"""The step from a model's probabilities to its decisions.

A study, `predict`, the MLflow model and the ONNX file all take this one. Its arithmetic runs on
NumPy's arrays and on PyTorch's tensors alike.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from rankshift.columns.marks import listed
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError, comma_list
from rankshift.files import check_format, read_json
from rankshift.readers.spelling import name_key
from rankshift.stats.thresholds import ROUNDING, lowest_positive
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

RULE_FORMAT = 1
FINDINGS_FORMAT = 2
RULE_FILE = "decision.json"  # beside the checkpoint that it is for

Array = Any  # of NumPy, or a tensor of PyTorch


@dataclass(frozen=True)
class ScoreRule:
    """The score is the probability of the model's classes `positive`. In a label space it is
    divided by that of the classes `counted`, or is `without_mass` where these have none."""

    positive: tuple[str, ...]
    counted: tuple[str, ...] | None = None
    without_mass: float = 0.0

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        positive: Collection[str],
        space: LabelSpace | None,
        vocabulary: str | None,
    ) -> Self:
        """For a model that has learnt `classes`. `positive` are classes of the `space`."""
        wanted = set(map(name_key, positive))
        if space is None:
            return cls(tuple(name for name in classes if name_key(name) in wanted))
        mapped = {name: label for name in classes if (label := space.translate(name, vocabulary))}
        columns = tuple(name for name, label in mapped.items() if name_key(label) in wanted)
        return cls(columns, tuple(mapped), len(wanted) / len(space.classes))

    def scores(self, probabilities: Array, classes: Sequence[str]) -> Array:
        """From shape (items, classes), in double precision, to shape (items,)."""
        zeros = probabilities[:, 0] * 0

        def summed(names: Sequence[str]) -> Array:
            return sum((probabilities[:, classes.index(name)] for name in names), zeros)

        if self.counted is None:
            return summed(self.positive)
        is_empty = (mass := summed(self.counted)) <= 0
        return (summed(self.positive) + (zeros + self.without_mass) * is_empty) / (mass + is_empty)


@dataclass(frozen=True)
class DecisionRule:
    """An item is positive if its score is at least `threshold`."""

    score: ScoreRule
    threshold: float
    set_on: str
    per_group: str | None = None  # how a patient's scores are pooled, for `group_threshold`
    group_threshold: float | None = None
    rounding: float = 0.0  # the share by which a score may miss the threshold, and tie with it
    format: int = RULE_FORMAT

    def decide(
        self, probabilities: Array, classes: Sequence[str], constant: Callable[[float], Any] = float
    ) -> tuple[Array, Array]:
        """Each item's score, and whether it is positive. `constant` keeps a number's precision."""
        scores = self.score.scores(probabilities, classes)
        return scores, scores >= constant(lowest_positive(self.threshold, self.rounding))

    def with_decisions(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """The table, which has a column per class, with the score, threshold and decision."""
        scores, called = self.decide(probabilities.to_numpy(np.float64), list(probabilities))
        decisions = np.where(called, POSITIVE, NEGATIVE)
        added = {"positive_score": scores, "threshold": self.threshold, "decision": decisions}
        return _with_columns(probabilities, added)

    def describe(self) -> str:
        text = f"The score is the summed probability of {', '.join(self.score.positive)}"
        if self.score.counted is not None:
            text += f", divided by that of {', '.join(self.score.counted)}"
        text += f". An item is positive if it scores at least {self.threshold!r}."
        if self.group_threshold is not None:
            text += (
                f" A patient or video is positive if the {self.per_group} of its items' scores is "
                f"at least {self.group_threshold!r}."
            )
        return text

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(DecisionRule).dump_python(self, mode="json")

    @staticmethod
    def from_json(content: Any, origin: Path | str, classes: Collection[str]) -> "DecisionRule":
        """Raises InputError unless it is a rule for a model with these classes."""
        rule = rule_from_json(content, origin, classes)
        if not isinstance(rule, DecisionRule):
            raise InputError(f"{origin} is for several findings\n  Use a model of classes here.")
        return rule

    def fits(self, classes: Collection[str]) -> bool:
        return {*self.score.positive, *(self.score.counted or ())} <= {*classes}


@dataclass(frozen=True)
class FindingsRule:
    """An item has each finding whose score is at least that finding's threshold.

    In a label space, each of the model's outputs takes the threshold of what it maps to.
    """

    findings: tuple[str, ...]
    thresholds: tuple[float, ...]
    set_on: str
    unset: tuple[str, ...] = ()  # findings whose threshold is the default, as none could be set
    rounding: float = ROUNDING
    format: int = FINDINGS_FORMAT

    @classmethod
    def by_default(cls, findings: Sequence[str]) -> Self:
        return cls(tuple(findings), (0.5,) * len(findings), "(given)")

    def decide(
        self, probabilities: Array, classes: Sequence[str], constant: Callable[..., Any] = np.array
    ) -> tuple[Array, Array]:
        """The scores, and whether each is positive. Both have shape (items, its findings)."""
        scores = probabilities[:, [list(classes).index(name) for name in self.findings]]
        lowest = [lowest_positive(threshold, self.rounding) for threshold in self.thresholds]
        return scores, scores >= constant(lowest)

    def with_decisions(self, probabilities: pd.DataFrame) -> pd.DataFrame:
        """The table, which has a column per finding, with one that lists those that are called."""
        _, called = self.decide(probabilities.to_numpy(np.float64), list(probabilities))
        marks = pd.DataFrame(called, probabilities.index, self.findings)
        return _with_columns(probabilities, {"decision": listed(marks)})

    def describe(self) -> str:
        if len(set(self.thresholds)) == 1:
            text = f"An item has each finding that it scores at least {self.thresholds[0]!r} for."
        else:
            pairs = zip(self.findings, self.thresholds, strict=True)
            least = ", ".join(f"{name} {threshold:.4g}" for name, threshold in pairs)
            text = f"An item has each finding whose score reaches its threshold: {least}."
        return text + f" None could be set for {comma_list(self.unset)}." * bool(self.unset)

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(FindingsRule).dump_python(self, mode="json")

    def fits(self, classes: Collection[str]) -> bool:
        is_whole = len(self.findings) == len(self.thresholds) and np.isfinite(self.thresholds).all()
        return bool(is_whole) and {*self.findings} <= {*classes}


Rule = DecisionRule | FindingsRule


def _with_columns(table: pd.DataFrame, added: Mapping[str, Any]) -> pd.DataFrame:
    return table.assign(**{f"({name})" if name in table else name: v for name, v in added.items()})


def rule_from_json(content: Any, origin: Path | str, classes: Collection[str]) -> Rule:
    """Raises InputError unless it is a rule for a model with these classes."""
    rule: Rule | None
    try:
        check_format(content["format"], FINDINGS_FORMAT, origin)
        kind: Any = FindingsRule if "findings" in content else DecisionRule
        rule = TypeAdapter(kind).validate_python(content)
    except (ValidationError, KeyError, TypeError):
        rule = None
    if rule is None or not rule.fits(classes):
        raise InputError(
            f"{origin} holds no threshold for this model\n  Run its study or `finalize` again."
        )
    return rule


def read_rule(path: Path | None, classes: Collection[str]) -> Rule | None:
    """None if there is no such file, or if its rule was withdrawn."""
    if path is None or not path.is_file():
        return None
    try:
        content = read_json(path)
    except ValueError:
        raise InputError(f"{path} is damaged\n  Run its study, or `finalize`, again.") from None
    return None if content is None else rule_from_json(content, path, classes)
