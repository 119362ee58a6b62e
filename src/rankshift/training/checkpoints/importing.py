"""Turning weights that were trained elsewhere into a checkpoint."""

import time
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from rankshift.errors import InputError, StageError
from rankshift.training.backbones import hub_transformers
from rankshift.training.backbones.building import check_size, create_network, describe
from rankshift.training.backbones.installed import evaluation_preprocessing
from rankshift.training.backbones.layers import head_names
from rankshift.training.checkpoints.checkpoint import Architecture, Card, write_checkpoint
from rankshift.training.checkpoints.state_dicts import Mismatch, load_exactly, read_file
from rankshift.training.checkpoints.state_search import find_state
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.job import Backbone, Outcome, TrainedModel
from rankshift.training.images.preprocessing import Preprocessing
from rankshift.training.runtime.devices import deterministic, reseed
from rankshift.training.study_code.calling import showing_user_errors


def check_trained(model: TrainedModel) -> None:
    """Raises InputError unless the weights fit the network and the classes."""
    with showing_user_errors(InputError), deterministic():
        if isinstance(model.network, Backbone):  # a study's network is run when it is built
            check_size(model.network, len(model.classes))
        _load(model)


def import_trained(model: TrainedModel, checkpoint: Path) -> Outcome:
    """Writes `checkpoint`, which predicts as the model did where it was trained."""
    started = time.monotonic()
    with showing_user_errors(StageError), deterministic():
        card, network = _load(model)
    write_checkpoint(checkpoint, card, export_weights(network))
    return Outcome(
        history=(),
        kept_epoch=0,
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        size=card.size,
        device="cpu",
        precision="float32",
        seconds=time.monotonic() - started,
    )


def _load(model: TrainedModel) -> tuple[Card, nn.Module]:
    content, classes = read_file(model.weights), len(model.classes)
    architecture, default = describe(model.network, whole_frame=False)
    preprocessing = _preprocessing(model, architecture, default, content)
    reseed(0, 0)
    network = create_network(architecture, preprocessing.size, classes, model.network)
    state = find_state(content, model.weights, network.state_dict(), model.state_key)
    if architecture.is_transformers and state.keys() != network.state_dict().keys():
        loaded, mismatch = hub_transformers.load(architecture, default.size, classes, state)
        if isinstance(loaded, hub_transformers.PooledClassifier):  # its head is not transformers'
            mismatch = load_exactly(loaded, state)
        network = loaded
    else:
        mismatch = load_exactly(network, state)
    _check_fit(model, architecture, network, mismatch)
    card = Card(
        network=architecture,
        classes=model.classes,
        of_findings=model.of_findings,
        support=None,
        preprocessing=preprocessing,
        kept_epoch=None,
    )
    return card, network


def _preprocessing(
    model: TrainedModel, architecture: Architecture, default: Preprocessing, content: Any
) -> Preprocessing:
    if architecture.config:
        settings = default.model_dump()
    elif architecture.sources or model.resize or model.crop_from:
        settings = default.model_dump() | {"resize": "bilinear"}  # as torchvision's `Resize`
    else:
        name, size = architecture.backbone, model.network.size
        settings = evaluation_preprocessing(name, size, _timm_arguments(content)).model_dump()
    if model.resize or model.crop_from:
        settings |= {"crop_from": model.crop_from, "floor_crop": False}
    given = {"resize": model.resize, "mean": model.mean, "std": model.std}
    settings |= {key: value for key, value in given.items() if value}
    sides = model.crop_from if isinstance(model.crop_from, tuple) else [model.crop_from]
    if any(side is not None and side < default.size for side in sides):
        raise InputError(
            f"`crop_from` is below the {default.size} px that are cropped from it\n"
            "  Give the size before cropping in `crop_from`, and that after it in `size`."
        )
    try:
        return Preprocessing.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"`{fault['loc'][0]}`: {fault['msg']}\n  Correct it.") from None


def _timm_arguments(content: Any) -> dict[str, Any]:
    """What timm's training script was told of the images, which it saves beside the weights."""
    is_timms = isinstance(content, dict) and "arch" in content
    arguments = getattr(content.get("args"), "state", None) if is_timms else None
    keys = ("img_size", "input_size", "interpolation", "crop_pct", "mean", "std")
    return {key: arguments.get(key) for key in keys} if isinstance(arguments, dict) else {}


def _check_fit(
    model: TrainedModel, architecture: Architecture, network: nn.Module, mismatch: Mismatch
) -> None:
    heads = tuple(f"{head}." for head in head_names(network))
    shapes = mismatch.shapes
    if shapes and all(n.startswith(heads) and a[1:] == b[1:] for n, (a, b) in shapes.items()):
        outputs = next(iter(shapes.values()))[0][0]
        fix = "List its classes in `classes`, in the order of its outputs."
        if outputs == 1 and not model.of_findings:
            fix = "For one logit z, return the logits (0, z) from a network built with `code`."
        raise InputError(
            f"{model.weights} has a head with {outputs} outputs, but {len(model.classes)} classes "
            f"are named\n  {fix}"
        )
    if mismatch.cause:
        raise InputError(
            f"{model.weights} does not fit '{architecture.backbone}': {mismatch.cause}\n"
            "  Give the backbone and `size` that it was trained with. If its head or layers "
            "were changed, build it in a function with `code`."
        )
    for name, parameter in network.named_parameters():
        if not torch.isfinite(parameter).all():
            raise InputError(
                f"{model.weights} has NaN or infinite values in {name}\n"
                "  Give weights from before its training diverged."
            )
