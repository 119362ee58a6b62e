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


def mean_in_findings(shares: Iterable[Share], findings: Sequence[str], arrays: Any = np) -> Array:
    """As `mean_in_classes`. Of several outputs for one finding, the highest counts."""
    shares, columns = list(shares), []
    for finding in findings:
        having = [share for share in shares if finding in share.counts_as]
        total: Array = 0
        for probabilities, counts_as, weight in having:
            own = [probabilities[:, n] for n, label in enumerate(counts_as) if label == finding]
            part = arrays.asarray(weight / sum(s.weight for s in having), dtype=arrays.float64)
            total = total + part * arrays.amax(arrays.stack(own, 1), 1)
        columns.append(total)
    return arrays.stack(columns, 1)


def adapted_probabilities(card: AdaptedCard, scores: Iterable[Array], arrays: Any = np) -> Array:
    """`scores` are the probabilities of the card's members. The top class is the decision, or
    each finding from 0.5 on."""
    by_model, adapter = defaultdict(list), card.adapter
    for member, probabilities in zip(card.members, scores, strict=True):
        by_model[member.model].append(Share(probabilities, member.counts_as, member.weight))
    mean = mean_in_findings if card.of_findings else mean_in_classes
    models = [mean(by_model[model], card.classes, arrays) for model in adapter.models]
    return adapter.tilted(adapter.probabilities(models, arrays), arrays)
