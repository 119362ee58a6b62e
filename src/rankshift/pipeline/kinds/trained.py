"""`trained`: a checkpoint from elsewhere, with its own head. It is never trained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell, Estimate, OnEpoch, Remaining
from rankshift.pipeline.kinds import image_networks
from rankshift.pipeline.store import CellStore
from rankshift.readers.spelling import name_key
from rankshift.training.fit.job import Outcome, TrainedModel

if TYPE_CHECKING:
    from rankshift.pipeline.planning.planner import Planner

OPTIONS = {"mean", "std", "resize", "crop_from", "state_key"}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedCell(Cell):
    verbs = ("import", "importing")

    trained: TrainedModel

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Cell]:
        model, trained = planner.settings.models[name], _trained_model(name, planner)
        if (seen := planner.trained_on(name)) is None:
            return []
        options = model.model_dump(mode="json", include={"classes", *OPTIONS}, exclude_none=True)
        network = image_networks.network_inputs(trained.network, planner.store)
        cell = cls(
            model=name,
            name="trained",
            fingerprint_inputs={
                "network": network | options | {"weights": planner.store.hash_of(trained.weights)}
            },
            params=image_networks.network_params(model) | options,
            classes=model.classes,
            vocabulary=model.trained_on[0] if len(model.trained_on) == 1 else None,
            seen=seen,
            has_unknown_data=not seen,
            trained=trained,
        )
        planner.check.labels_are_mapped(planner.spaces, cell.classes, cell.vocabulary, name)
        return [planner.with_parts(cell)]

    @classmethod
    def check(cls, name: str, planner: Planner) -> None:
        if planner.is_fitted(name):
            return
        from rankshift.training.checkpoints.trained import check_trained

        trained = _trained_model(name, planner)
        with planner.at("models", name, "trained"):
            check_trained(trained)

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        from rankshift.training.checkpoints.trained import import_trained

        with image_networks.planned_weights(self, self.trained.weights, store):
            return import_trained(self.trained, checkpoint)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        rule = f"It is {self.trained.weights.name} as it was given, with no further training."
        return replace(self, parts=()), [rule]

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Estimate:
        (remaining,) = work
        assert isinstance(remaining.cell, cls)
        network, sets = remaining.cell.trained.network, [part.items for part in remaining.parts]
        seconds, size = image_networks.forward_seconds(network, remaining.cell.classes)
        frames = image_networks.frames_to_cache(network, sets)
        return Estimate(seconds * sum(map(len, sets)), size if remaining.fit else 0, frames)


def _trained_model(name: str, planner: Planner) -> TrainedModel:
    model = planner.settings.models[name]
    assert model.trained is not None
    with planner.at("models", name, "classes"):
        if len(set(map(name_key, model.classes))) < max(len(model.classes), 2):
            raise InputError(
                "it needs two or more different classes\n"
                "  List them in the order of the head's outputs."
            )
    with planner.at("models", name, "trained"):
        weights = image_networks.study_file(model.trained, planner.workspace)
    options = model.model_dump(include=OPTIONS)
    return TrainedModel(planner.network_of(name), weights, model.classes, **options)
