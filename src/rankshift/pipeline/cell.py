"""A cell: what it depends on, and how it is fitted and scored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rankshift.config.recipes import Recipe
from rankshift.pipeline.items import FoldData, Items, TargetPart, short_hash
from rankshift.pipeline.local_labels import LocalLabels
from rankshift.pipeline.store import CellStore
from rankshift.predictions.stored import StoredPredictions
from rankshift.stats.tallies import Mask
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.fit.job import OnEpoch, Outcome


@dataclass(frozen=True)
class Cost:
    """What a model's remaining work takes."""

    seconds: float = 0.0
    checkpoint_bytes: int = 0
    frames: Mapping[int, set[str]] = field(default_factory=dict)  # hashes to cache, by size


@dataclass(frozen=True)
class Remaining:
    """What a cell still needs."""

    cell: Cell
    fit: bool
    parts: Sequence[TargetPart]


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell(ABC):
    """One checkpoint and its predictions: for a model that the study trains, a fold and a seed.

    A cell is pickled, so that `fit` and `predict` can run in another process or on another machine.
    """

    verbs: ClassVar[tuple[str, str]] = ("train", "training")

    model: str
    name: str
    fingerprint_inputs: Mapping[str, Any]  # all that the checkpoint depends on; has "network"
    params: Mapping[str, object]  # of its MLflow run
    classes: tuple[str, ...]  # of the model, though a fold may lack some
    vocabulary: str | None = None  # the dataset whose names the classes are, if any
    parts: tuple[TargetPart, ...] = ()
    validation: TargetPart | None = None  # predicted too, if the study sets a threshold on it
    needs: tuple[Cell, ...] = ()  # to be computed first
    # All that is known to have influenced its weights, each with its name in the leak audit.
    seen: tuple[tuple[str, Items], ...] = ()
    has_unknown_data: bool = False
    adapted_to: LocalLabels | None = None
    leaves_out_patients: bool = True  # those who adapted it; a final model is scored as it is

    source: str | None = None
    fold: str = ""
    seed: int | None = None
    repeat: bool = False
    data: FoldData | None = None
    recipe: Recipe | None = None

    @abstractmethod
    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        """Writes `checkpoint`."""

    def predict(self, store: CellStore, part: TargetPart) -> StoredPredictions:
        """Scores of shape (the part's items, the checkpoint's classes)."""
        from rankshift.training.inference.prediction import predict

        checkpoint, cache = store.checkpoint(self.fingerprint), store.workspace.cache
        card, media = read_card(checkpoint), part.items.media
        scores = predict(
            checkpoint, media, cache, backbones=store.backbones_dir, trust_code=self.has_code
        )
        names = tuple(part.items.frame["item"])
        return StoredPredictions(
            names, card.classes, card.support, scores, of_findings=card.of_findings
        )

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Cost:
        return Cost()

    def prediction_key(self, part: TargetPart) -> str:
        """A hash of all that its predictions for a part depend on, besides the checkpoint."""
        return part.items.named_key

    def left_out_rows(self, part: TargetPart) -> Mask:
        """The items that are scored not by the checkpoint, but by a fit without their patient."""
        if self.adapted_to is None or not self.leaves_out_patients:
            return np.zeros(len(part.items), np.bool_)
        return self.adapted_to.left_out(part.items) >= 0

    def findings_on(self, part: TargetPart) -> tuple[str, ...]:
        """Those that it scores there, in a study of findings."""
        return self.classes or part.items.findings

    def vocabulary_on(self, part: TargetPart) -> str | None:
        return self.vocabulary

    def definition(self, definitions: Callable[[str], str]) -> Mapping[str, Any]:
        """Its network apart from folds and seeds. `definitions` gives other models' hashes."""
        return self.fingerprint_inputs["network"]

    def is_outdated(self, store: CellStore) -> bool:
        """Whether its stored checkpoint must be made again, though its fingerprint holds."""
        return False

    def remark_on(self, target: str) -> str:
        """A sentence, if its scores on a target are not those of the checkpoint as it is served."""
        return ""

    @property
    def title(self) -> str:
        return f"{self.model}/{self.name}"

    @property
    def takes_clips(self) -> bool:
        return any(need.takes_clips for need in self.needs)

    @property
    def has_code(self) -> bool:
        """Whether the settings name a network's code, which is the consent to run it."""
        return any("code" in cell.fingerprint_inputs["network"] for cell in self.with_needs)

    @cached_property
    def fingerprint(self) -> str:
        return short_hash(self.fingerprint_inputs)

    @property
    def predicted_parts(self) -> tuple[TargetPart, ...]:
        unlabelled = [part for part in self.parts if part.unlabelled]
        return (*self.labelled_parts, *filter(None, [self.validation]), *unlabelled)

    @property
    def labelled_parts(self) -> list[TargetPart]:
        return [part for part in self.parts if not part.unlabelled]

    @property
    def prediction_files(self) -> dict[str, str]:
        return {f"{part.title}.parquet": self.prediction_key(part) for part in self.predicted_parts}

    @property
    def with_needs(self) -> list[Cell]:
        """All the cells that it rests on, and then itself."""
        return [*dict.fromkeys(cell for need in self.needs for cell in need.with_needs), self]
