"""From networks' probabilities to an adapted model's, on NumPy's arrays or PyTorch's tensors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rankshift.analysis.decision_rule import Array
from rankshift.training.checkpoints.checkpoint import AdaptedCard


class Share(NamedTuple):
    """What one network adds to its model."""

    probabilities: Array  # (items, outputs), in double precision
    counts_as: Sequence[str | None]  # each output's class, or None to leave it out
    weight: float


def mean_in_classes(shares: Iterable[Share], classes: Sequence[str], arrays: Any = np) -> Array:
    """One model's probabilities (items, classes). Without any in these, all are equally likely."""
    total: Array = 0
    for probabilities, counts_as, weight in shares:
        matrix = [[weight * (label == name) for name in classes] for label in counts_as]
        total = total + probabilities @ arrays.asarray(matrix, dtype=arrays.float64)
    total = total + (total.sum(1)[:, None] <= 0)
    return total / total.sum(1)[:, None]


def adapted_probabilities(card: AdaptedCard, scores: Iterable[Array], arrays: Any = np) -> Array:
    """`scores` are the probabilities of the card's members. The top class is the decision."""
    by_model, adapter = defaultdict(list), card.adapter
    for member, probabilities in zip(card.members, scores, strict=True):
        by_model[member.model].append(Share(probabilities, member.counts_as, member.weight))
    models = [mean_in_classes(by_model[model], card.classes, arrays) for model in adapter.models]
    return adapter.tilted(adapter.probabilities(models, arrays), arrays)
