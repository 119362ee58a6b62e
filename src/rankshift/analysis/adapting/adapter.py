"""What adapting to a site leaves: how the models' probabilities become one set, and a decision.

Like a `DecisionRule`, it runs on NumPy's arrays and on PyTorch's tensors alike.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from rankshift.analysis.decision_rule import Array
from rankshift.errors import InputError
from rankshift.files import check_format
from rankshift.stats.pooling import FLOOR

ADAPTER_FORMAT = 1

# A model as it is; one with its classes corrected; a pool of the best few; a pool of all.
Method = Literal["plain", "one", "few", "all"]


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
        return TypeAdapter(Adapter).dump_python(self, mode="json")

    @staticmethod
    def from_json(content: Any, origin: Path | str) -> "Adapter":
        """Raises InputError unless it is a whole adapter."""
        try:
            check_format(content["format"], ADAPTER_FORMAT, origin)
            adapter = TypeAdapter(Adapter).validate_python(content)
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


def _constant(value: float | tuple[float, ...], arrays: Any) -> Array:
    """ONNX's exporter would store a plain number in single precision."""
    return arrays.asarray(value, dtype=arrays.float64)
