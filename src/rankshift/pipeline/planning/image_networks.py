"""The image network that a model's settings name, for every kind that has one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankshift.config.models import ModelSettings
from rankshift.config.recipes import Recipe
from rankshift.errors import InputError, StageError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.items import Items
from rankshift.pipeline.store import CellStore, remove
from rankshift.pipeline.workspace import Workspace
from rankshift.training.backbones.hub import is_hub_name, pin_backbone
from rankshift.training.fit.job import Backbone, CodeNetwork, Examples, ImageNetwork, Job, Media
from rankshift.training.study_code.sources import Code, read_code

INFERENCE_COST = 1 / 3  # relative to a training step, which also goes backward


def study_file(path: str, workspace: Workspace) -> Path:
    file = workspace.base_of(path) / path
    if not file.is_file():
        raise InputError(f"{path} is not a file\n  Give its path from the study's folder.")
    return file


def study_code(reference: str, workspace: Workspace) -> Code:
    return read_code(reference, workspace.base_of(reference.rpartition(":")[0]))


def network_key(model: ModelSettings) -> str:
    return "code" if model.code else "backbone"


def image_network(model: ModelSettings, store: CellStore) -> ImageNetwork:
    """The first call for a model on the hub downloads it, and pins its content."""
    workspace = store.workspace
    weights = study_file(model.weights, workspace) if model.weights else None
    if model.state_key and not (model.weights or model.trained):
        raise InputError(
            "`state_key` picks among the tensors of `weights`\n  Set both, or neither."
        )
    state_key = model.state_key if weights else None
    if model.code:
        return CodeNetwork(study_code(model.code, workspace), weights, model.size, state_key)
    assert model.backbone is not None
    backbone = Backbone(model.backbone, model.pretrained, weights, model.size, state_key=state_key)
    if not is_hub_name(backbone.name):
        return backbone
    base = workspace.base_of(backbone.name.partition(":")[2])
    pin = pin_backbone(backbone.name, base, workspace.pins, store.hash_of)
    return replace(backbone, pin=pin, pooled=model.probe is not None)


def legacy_network(network: ImageNetwork, model: ModelSettings) -> Backbone | None:
    """A hub model as releases up to 0.2.0 trained it, unless its settings rule that out."""
    if isinstance(network, CodeNetwork) or network.pin is None or model.whole_frame:
        return None
    return replace(network, legacy=True, pooled=False)


def network_inputs(network: ImageNetwork, store: CellStore) -> dict[str, Any]:
    """What a fingerprint takes from the network."""
    weights = network.weights and store.hash_of(network.weights)
    inputs = {"size": network.size} | ({"state_key": key} if (key := network.state_key) else {})
    if isinstance(network, CodeNetwork):
        return {"code": network.code.fingerprint, "weights": weights, **inputs}
    # A hub model's content counts, not the folder or repository that it came from.
    name = (
        f"{network.name.partition(':')[0]}:{network.pin.content}" if network.pin else network.name
    )
    inputs |= network.hub_inputs
    return {"backbone": name, "weights": weights or network.pretrained, **inputs}


@contextmanager
def planned_weights(cell: Cell, file: Path | None, store: CellStore) -> Iterator[None]:
    """Keeps a cell that was fitted from other weights from being stored under its fingerprint."""
    if file is None:
        yield
        return
    changed = StageError(f"{file} has changed since the plan was made\n  Run the study again.")
    written = file.stat().st_mtime_ns
    if store.hash_of(file) != cell.fingerprint_inputs["network"]["weights"]:
        raise changed
    yield
    if file.stat().st_mtime_ns != written:
        remove(store.unfinished_dir / cell.fingerprint)
        raise changed


def network_params(model: ModelSettings) -> dict[str, object]:
    """What an MLflow run shows of the network."""
    params: dict[str, object] = {"backbone": model.backbone or model.code}
    params["size"] = model.size or "default"
    if weights := model.trained or model.weights:
        params["trained" if model.trained else "pretrained"] = Path(weights).name
    elif not model.code:
        params["pretrained"] = model.pretrained
    return params


def forward_seconds(network: ImageNetwork, classes: tuple[str, ...]) -> tuple[float, int]:
    """The seconds that one image takes through the frozen network, and the network's bytes."""
    from rankshift.training.fit.speed import seconds_per_item

    nothing = Examples(Media((), ()), ())
    return seconds_per_item(Job("", network, Recipe(epochs=1, unfreeze=0), 0, classes, nothing))


def frames_to_cache(network: ImageNetwork, sets: Iterable[Items]) -> dict[int, set[str]]:
    from rankshift.training.backbones.building import size_of

    return {size_of(network): {value for items in sets for value in items.media.hashes}}
