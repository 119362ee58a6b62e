"""The plain models behind an adapted one, with their predictions in its classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.datasets.spaces import LabelSpace
from rankshift.errors import StageError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import TargetPart
from rankshift.pipeline.kinds.ensemble import by_fingerprint, member_weights
from rankshift.pipeline.planning.adapting_sites import class_of
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import StoredPredictions, read_predictions
from rankshift.stats.tallies import Floats
from rankshift.training.checkpoints.checkpoint import AdaptedMember, Card, read_checkpoint
from rankshift.training.checkpoints.tensor_files import Arrays
from rankshift.training.inference.pooling import Share, mean_in_classes, mean_in_findings


@dataclass(frozen=True)
class Members:
    """A model stands for the mean of its cells."""

    cells: Mapping[str, tuple[Cell, ...]]  # by model
    classes: tuple[str, ...]
    space: LabelSpace | None  # whose classes those are, if any
    of_findings: bool = False  # in place of classes

    @property
    def networks(self) -> tuple[Cell, ...]:
        """The cells, with ensembles taken apart."""
        return tuple(
            dict.fromkeys(c for cells in self.cells.values() for c in member_weights(cells))
        )

    def have_scored(self, part: TargetPart) -> bool:
        return all(member_weights(cells, part) for cells in self.cells.values())

    def all_score(self, part: TargetPart) -> bool:
        return all(part in cell.parts for cell in self.networks)

    def without_network(self, adapter: Adapter) -> list[str]:
        """Those of the adapter's models that are predictions only."""
        return [model for model in adapter.models if not self.cells[model][0].classes]

    def key(self, part: TargetPart | None = None) -> list[Any]:
        """All that their probabilities for a part, or for any new image, depend on."""
        key: list[Any] = []
        for model, cells in self.cells.items():
            weights = member_weights(cells, part)
            mapped = {c.fingerprint: self.counts_as(c.classes, None, c.vocabulary) for c in weights}
            files = [c.prediction_key(part) for c in weights if part and not c.classes]
            key.append([model, by_fingerprint(weights), mapped, files])
        return key

    def counts_as(
        self, outputs: Sequence[str], support: Sequence[int] | None, vocabulary: str | None
    ) -> tuple[str | None, ...]:
        """As in the analysis, a class that was never trained counts for none in a label space."""
        support = support if support and self.space and not self.of_findings else [1] * len(outputs)
        return tuple(
            class_of(name, vocabulary, self.classes, self.space) if items else None
            for name, items in zip(outputs, support, strict=True)
        )

    def probabilities(self, store: CellStore, model: str, part: TargetPart) -> Floats:
        """Shape (the part's items, classes), from the cells that are scored on it."""
        shares = []
        for cell, weight in member_weights(self.cells[model], part).items():
            stored = _stored(store, cell, part)
            counts_as = self.counts_as(stored.classes, stored.support, cell.vocabulary_on(part))
            shares.append(Share(stored.scores, counts_as, weight))
        mean = mean_in_findings if self.of_findings else mean_in_classes
        return np.asarray(mean(shares, self.classes))

    def packed(self, store: CellStore, model: str) -> list[tuple[AdaptedMember, Arrays]]:
        """The model's networks as members of a checkpoint."""
        weights, packed = member_weights(self.cells[model]), []
        vocabularies = {cell.fingerprint: cell.vocabulary for cell in weights}
        for fingerprint, weight in by_fingerprint(weights).items():
            card, tensors = read_checkpoint(store.checkpoint(fingerprint))
            assert isinstance(card, Card)
            counts_as = self.counts_as(card.classes, card.support, vocabularies[fingerprint])
            member = AdaptedMember(card=card, weight=weight, model=model, counts_as=counts_as)
            packed.append((member, tensors))
        return packed

    def fingerprints(self, models: Sequence[str]) -> list[str]:
        return list(
            dict.fromkeys(c.fingerprint for m in models for c in member_weights(self.cells[m]))
        )


def _stored(store: CellStore, cell: Cell, part: TargetPart) -> StoredPredictions:
    checkpoint = store.finished(cell.fingerprint)["checkpoint"]
    file = store.predictions(checkpoint, cell.prediction_key(part))
    if file is None:
        raise StageError(f"{cell.title} has no predictions for {part.title}\n  Run again.")
    return read_predictions(file)
