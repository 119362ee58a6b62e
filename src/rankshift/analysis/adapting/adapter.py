"""What adapting to a site leaves: how the models' probabilities become one set, and a decision.

Like a `DecisionRule`, it runs on NumPy's arrays and on PyTorch's tensors alike.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from rankshift.analysis.decision_rule import Array
from rankshift.errors import InputError
from rankshift.files import check_format
from rankshift.stats.pooling import FLOOR
from rankshift.stats.yes_no import CLASSES

ADAPTER_FORMAT = 1
FINDINGS_FORMAT = 2  # which a release that knows no findings refuses

# A model as it is; one with its classes corrected; a pool of the best few; a pool of all; or one of
# those for each finding.
Method = Literal["plain", "one", "few", "all", "by finding"]


@dataclass(frozen=True)
class Adapter:
    """From several models' probabilities to one set, and to the class to call at one site.

    The probabilities are in proportion to exp(bias) × the product of (p + floor) ** weight. The
    decision is the class with the largest probability × factor. A plain adapter changes nothing.
    """

    models: tuple[str, ...]
    classes: tuple[str, ...]
    method: Method = "plain"
    weights: tuple[float, ...] = ()  # per model
    biases: tuple[float, ...] = ()  # per class
    factors: tuple[float, ...] = ()  # per class
    floor: float = FLOOR
    metric: str = ""  # that the factors are for
    labels: int = 0  # how many it was fitted to
    format: int = ADAPTER_FORMAT

    def probabilities(self, members: Iterable[Array], arrays: Any = np) -> Array:
        """`members` are the `models`' probabilities, each (items, classes) in double precision.
        `arrays` is their library, `numpy` or `torch`."""
        if self.method == "plain":
            return next(iter(members))
        floor, logits = (_constant(value, arrays) for value in (self.floor, self.biases))
        for weight, member in zip(self.weights, members, strict=True):
            logits = logits + _constant(weight, arrays) * arrays.log(member + floor)
        powers = arrays.exp(logits - arrays.amax(logits, 1)[:, None])
        return powers / powers.sum(1)[:, None]

    def tilted(self, probabilities: Array, arrays: Any = np) -> Array:
        """The `probabilities` times the factors, summing to 1. The top class is the decision."""
        if self.method == "plain":
            return probabilities
        scaled = probabilities * _constant(self.factors, arrays)
        return scaled / scaled.sum(1)[:, None]

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(type(self)).dump_python(self, mode="json")

    @staticmethod
    def from_json(content: Any, origin: Path | str) -> "Adapter":
        """Raises InputError unless it is a whole adapter."""
        try:
            check_format(content["format"], FINDINGS_FORMAT, origin)
            kind = FindingsAdapter if content["format"] == FINDINGS_FORMAT else Adapter
            adapter = TypeAdapter(kind).validate_python(content)
        except (ValidationError, KeyError, TypeError):
            adapter = None
        if adapter is None or not adapter._is_whole():
            raise InputError(f"{origin} holds no whole adapter\n  Restore it, or adapt again.")
        return adapter

    def _is_whole(self) -> bool:
        if self.method == "plain":
            return len(self.models) == 1 and not self.weights
        return (
            len(self.weights) == len(self.models) > 0
            and len(self.biases) == len(self.factors) == len(self.classes)
            and bool(np.isfinite([*self.weights, *self.biases, *self.factors, self.floor]).all())
            and min(self.floor, *self.factors) > 0
        )


@dataclass(frozen=True, kw_only=True)
class FindingsAdapter(Adapter):
    """An adapter of a yes-or-no question for each finding. `classes` are the findings, and each
    has a probability of its own. A finding is called where the tilted one is at least 0.5."""

    parts: tuple[Adapter, ...]  # by finding, of the classes absent and present
    format: int = FINDINGS_FORMAT

    @classmethod
    def of(
        cls, findings: Sequence[str], parts: Sequence[Adapter], metric: str, labels: int = 0
    ) -> Self:
        models = tuple(dict.fromkeys(model for part in parts for model in part.models))
        is_plain = len(models) == 1 and all(part.method == "plain" for part in parts)
        method: Method = "plain" if is_plain else "by finding"
        return cls(models, tuple(findings), method, metric=metric, labels=labels, parts=(*parts,))

    @classmethod
    def plain(cls, model: str, findings: Sequence[str], metric: str, labels: int = 0) -> Self:
        return cls.of(findings, [Adapter((model,), CLASSES)] * len(findings), metric, labels)

    @property
    def thresholds(self) -> tuple[float, ...]:
        """By finding: the probability, before tilting, from which it is called."""
        factors = (part.factors or (1.0, 1.0) for part in self.parts)
        return tuple(absent / (absent + present) for absent, present in factors)

    def probabilities(self, members: Iterable[Array], arrays: Any = np) -> Array:
        by_model, columns = dict(zip(self.models, members, strict=True)), []
        for finding, part in enumerate(self.parts):
            scores = [by_model[model][:, finding] for model in part.models]
            if part.method != "plain":  # an outside model's scores may exceed 1
                scores = [score.clip(0, 1) for score in scores]
            sides = [arrays.stack([1 - score, score], 1) for score in scores]
            columns.append(part.probabilities(sides, arrays)[:, 1])
        return arrays.stack(columns, 1)

    def tilted(self, probabilities: Array, arrays: Any = np) -> Array:
        columns = [
            part.tilted(arrays.stack([1 - probabilities[:, n], probabilities[:, n]], 1), arrays)
            for n, part in enumerate(self.parts)
        ]
        return arrays.stack([sides[:, 1] for sides in columns], 1)

    def _is_whole(self) -> bool:
        return (
            len(self.parts) == len(self.classes) > 0
            and all(part._is_whole() and part.classes == CLASSES for part in self.parts)
            and self == self.of(self.classes, self.parts, self.metric, self.labels)
        )


# For a field of a stored model: only an adapter of findings has parts.
AnyAdapter = Annotated[FindingsAdapter | Adapter, Field(union_mode="left_to_right")]


def _constant(value: float | tuple[float, ...], arrays: Any) -> Array:
    """ONNX's exporter would store a plain number in single precision."""
    return arrays.asarray(value, dtype=arrays.float64)
