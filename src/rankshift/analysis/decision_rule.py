"""A threshold as it travels with a model: from its class probabilities to a yes or a no."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import InputError
from rankshift.files import check_format
from rankshift.readers.spelling import name_key
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats
from rankshift.stats.thresholds import lowest_positive
from rankshift.stats.yes_no import NEGATIVE, POSITIVE

RULE_FORMAT = 1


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

    def scores(self, probabilities: pd.DataFrame) -> Floats:
        """From a column per class to shape (items,)."""
        summed = probabilities[list(self.positive)].to_numpy(np.float64).sum(axis=1)
        if self.counted is None:
            return summed
        mass = probabilities[list(self.counted)].to_numpy(np.float64).sum(axis=1)
        return safe_divide(summed, mass, self.without_mass)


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

    @property
    def lowest_positive(self) -> float:
        return lowest_positive(self.threshold, self.rounding)

    def decide(self, probabilities: pd.DataFrame) -> dict[str, Any]:
        """The columns that go beside the probabilities."""
        scores = self.score.scores(probabilities)
        decisions = np.where(scores >= self.lowest_positive, POSITIVE, NEGATIVE)
        return {"positive_score": scores, "threshold": self.threshold, "decision": decisions}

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
        try:
            check_format(content["format"], RULE_FORMAT, origin)
            rule = TypeAdapter(DecisionRule).validate_python(content)
        except (ValidationError, KeyError, TypeError):
            rule = None
        if rule is None or not {*rule.score.positive, *(rule.score.counted or ())} <= {*classes}:
            raise InputError(
                f"{origin} holds no threshold for this model\n  Run its study or `finalize` again."
            )
        return rule
