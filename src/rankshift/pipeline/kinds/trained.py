"""`trained`: a checkpoint from elsewhere, with its own head. It is never trained."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rankshift.errors import InputError
from rankshift.pipeline.cell import Cell, Cost, Remaining
from rankshift.pipeline.planning import image_networks
from rankshift.pipeline.planning.planner import Kind, Planner
from rankshift.pipeline.store import CellStore
from rankshift.readers.spelling import name_key
from rankshift.training.backbones import hub
from rankshift.training.checkpoints.checkpoint import Card, peek_card
from rankshift.training.fit.job import (
    Backbone,
    CodeNetwork,
    ImageNetwork,
    OnEpoch,
    Outcome,
    TrainedModel,
)

OPTIONS = ("mean", "std", "resize", "crop_from", "state_key")
MOST_CLASSES_NAMED = 30
HAS_SIGMOIDS = {"single_label_classification": False, "multi_label_classification": True}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedCell(Kind):
    verbs = ("import", "importing")

    trained: TrainedModel

    @classmethod
    def plan(cls, name: str, planner: Planner) -> Sequence[Kind]:
        model, trained = planner.settings.models[name], _trained_model(name, planner)
        if (seen := planner.trained_on(name)) is None:
            return []
        given = {key: getattr(trained, key) for key in ("classes", *OPTIONS)}
        options = json.loads(json.dumps({key: value for key, value in given.items() if value}))
        options |= {"findings": True} if trained.of_findings else {}
        network = _network_inputs(trained, planner.store)
        cell = cls(
            model=name,
            name="trained",
            fingerprint_inputs={
                "network": network | options | {"weights": planner.store.hash_of(trained.weights)}
            },
            params=image_networks.network_params(model) | options,
            classes=trained.classes,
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
        from rankshift.training.checkpoints.importing import check_trained

        trained = _trained_model(name, planner)
        with planner.at("models", name, "trained"):
            check_trained(trained)

    def fit(self, store: CellStore, checkpoint: Path, on_epoch: OnEpoch) -> Outcome:
        from rankshift.training.checkpoints.importing import import_trained

        with image_networks.planned_weights(self, self.trained.weights, store):
            return import_trained(self.trained, checkpoint)

    def final(self, planner: Planner) -> tuple[Cell, list[str]]:
        rule = f"It is {self.trained.weights.name} as it was given, with no further training."
        return replace(self, parts=()), [rule]

    @classmethod
    def estimate(cls, work: Sequence[Remaining], store: CellStore) -> Cost:
        (remaining,) = work
        assert isinstance(remaining.cell, cls)
        network, sets = remaining.cell.trained.network, [part.items for part in remaining.parts]
        seconds, size = image_networks.forward_seconds(network, remaining.cell.classes)
        frames = image_networks.frames_to_cache(network, sets)
        return Cost(seconds * sum(map(len, sets)), size if remaining.fit else 0, frames)


def _trained_model(name: str, planner: Planner) -> TrainedModel:
    """The settings, completed by what the model's own files say."""
    model = planner.settings.models[name]
    assert model.trained is not None
    with planner.at("models", name, "trained"):
        weights = image_networks.study_file(model.trained, planner.workspace)
    network, card = planner.network_of(name), peek_card(weights)
    of_findings = planner.settings.has_findings
    with planner.at("models", name, "classes"):
        classes = _classes(model.classes, weights, card, network, planner.store)
        if len(set(map(name_key, classes))) < max(len(classes), 1 if of_findings else 2):
            needed = "different findings" if of_findings else "two or more different classes"
            raise InputError(f"it needs {needed}\n  List them in the order of the head's outputs.")
    with planner.at("models", name, "trained"):
        planner.check.warnings += [f"{name}: {d}" for d in _doubts(weights, card, of_findings)]
        network = _as_saved_with(weights, network, planner.store)
    options = model.model_dump(include=set(OPTIONS), exclude_none=True)
    if card:
        resizing = set() if model.resize or model.crop_from else {"resize", "crop_from"}
        network = replace(network, size=network.size or card.size)
        own = card.preprocessing.at_size(network.size or card.size)
        options = own.model_dump(include={"mean", "std", *resizing}) | options
    return TrainedModel(network, weights, classes, **options, of_findings=of_findings)


def _doubts(weights: Path, card: Card | None, of_findings: bool) -> list[str]:
    """Weights alone don't say whether a softmax or sigmoids follow them, but their files may."""
    folder = _model_folder(weights)
    problem = hub.read_config(folder / hub.CONFIG).get("problem_type") if folder else None
    has_sigmoids = card.of_findings if card else HAS_SIGMOIDS.get(str(problem))
    if of_findings and has_sigmoids is False:
        raise InputError(
            f"{weights.name} gives one class per image, and the study has `findings`\n"
            "  Score the targets with it, and give those files as `predictions`."
        )
    if of_findings and has_sigmoids is None:
        return [
            "each output is read as a finding, through a sigmoid. If the model was trained with a "
            "softmax, give its `predictions` instead"
        ]
    if has_sigmoids and not of_findings:
        cause = f"{weights.name} scores several findings, and the study has one class per item"
        if card:
            raise InputError(f"{cause}\n  Give the datasets `findings`.")
        return [f"{cause}, so its outputs go through a softmax"]
    return []


def _model_folder(weights: Path) -> Path | None:
    """The folder, if transformers or timm saved these weights there with a configuration."""
    folder = weights.parent
    names = [whole for whole, _ in hub.WEIGHT_PATTERNS]
    return folder if weights.name in names and (folder / hub.CONFIG).is_file() else None


def _as_saved_with(weights: Path, network: ImageNetwork, store: CellStore) -> ImageNetwork:
    """The preprocessing that was saved beside the weights outranks that of their base model."""
    folder = _model_folder(weights)
    if folder is None or isinstance(network, CodeNetwork):
        return network
    if network.name.startswith(hub.TRANSFORMERS):
        name = f"{hub.TRANSFORMERS}{folder}" if hub.has_processor(folder) else None
    else:
        is_timms = "pretrained_cfg" in hub.read_config(folder / hub.CONFIG)
        name = f"{hub.TIMM_HUB}{folder}" if is_timms and network.pin else None
    if name is None:
        return network
    return replace(network, pin=hub.pin_backbone(name, folder, store.workspace.pins, store.hash_of))


def _classes(
    given: tuple[str, ...],
    weights: Path,
    card: Card | None,
    network: ImageNetwork,
    store: CellStore,
) -> tuple[str, ...]:
    own, file = (card.classes, weights.name) if card else ((), hub.CONFIG)
    if not own and (folder := _model_folder(weights)):
        own = hub.class_names(folder)
    elif not own and isinstance(network, Backbone) and network.pin:
        own = _classes_of_backbone(given, weights, network, store)
    is_numbered = own == tuple(map(str, range(len(own))))
    if given and not is_numbered and [*map(name_key, given)] != [*map(name_key, own)]:
        shown = ", ".join(own[:MOST_CLASSES_NAMED]) + (", …" if own[MOST_CLASSES_NAMED:] else "")
        raise InputError(
            f"the model's {file} names other outputs, or in another order: {shown}\n"
            "  Remove `classes`. To give them other names, map them in `label_spaces`."
        )
    return given or own


def _classes_of_backbone(
    given: tuple[str, ...], weights: Path, backbone: Backbone, store: CellStore
) -> tuple[str, ...]:
    """Its names, unless they are those of another head, as of the model that training began at."""
    folder = hub.local_folder(backbone) or (None if given else hub.model_folder(backbone))
    if folder is None:
        return ()
    names = hub.class_names(folder)
    is_same_task = not given or {*map(name_key, given)} == {*map(name_key, names)}
    if is_same_task or store.hash_of(weights) in map(store.hash_of, hub.weight_files(folder)):
        return names
    return ()


def _network_inputs(trained: TrainedModel, store: CellStore) -> dict[str, Any]:
    """Those of releases up to 0.2.0, unless these may have given it another preprocessing."""
    network = trained.network
    if isinstance(network, CodeNetwork):
        return image_networks.network_inputs(network, store)
    inputs = image_networks.network_inputs(replace(network, legacy=True), store)
    if (pin := network.pin) is None:
        if not (trained.resize or trained.crop_from):
            inputs["transform"] = "its library's"
    elif network.name.startswith(hub.TRANSFORMERS) and (pin.processor or pin.revision):
        inputs["transform"] = pin.processor or "its library's"
    return inputs
