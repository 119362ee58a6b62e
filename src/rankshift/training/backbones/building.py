"""Image networks of every origin: installed, from Hugging Face, or from a study's code."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import nn

from rankshift.errors import InputError, RankshiftError, first_line
from rankshift.training.backbones import hub, hub_timm, hub_transformers
from rankshift.training.backbones import installed as installed_backbones
from rankshift.training.checkpoints.checkpoint import Architecture
from rankshift.training.checkpoints.state_dicts import (
    State,
    load_without_head,
    plain_state,
    read_file,
)
from rankshift.training.checkpoints.state_search import find_weight_set
from rankshift.training.fit.job import Backbone, CodeNetwork, ImageNetwork
from rankshift.training.images.preprocessing import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    MAX_SIZE,
    Preprocessing,
)
from rankshift.training.runtime.devices import deterministic
from rankshift.training.study_code.calling import build_network, check_logits, showing_user_errors
from rankshift.training.study_code.sources import Code

CODE_SIZE = 224


def describe(network: ImageNetwork, whole_frame: bool = True) -> tuple[Architecture, Preprocessing]:
    """What a checkpoint needs to rebuild the network, and the preprocessing to train it with.

    Without `whole_frame`, a hub model resizes and crops as its own files say.
    """
    if (network.size or 0) > MAX_SIZE:
        raise InputError(
            f"no network can take images of {network.size} px: the limit is {MAX_SIZE}\n"
            "  Choose another `size`."
        )
    if isinstance(network, CodeNetwork):
        code, size = network.code, network.size or CODE_SIZE
        architecture = Architecture(backbone=code.reference, sources=dict(code.sources))
        return architecture, Preprocessing(size=size, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    if hub.is_hub_name(network.name):
        backbone = replace(network, pretrained=True, weights=None)
        return _describe_hub_model(backbone, whole_frame and not network.legacy)
    info = installed_backbones.describe(network.name)
    preprocessing = Preprocessing(size=network.size or info.size, mean=info.mean, std=info.std)
    return Architecture(backbone=info.name), preprocessing


@lru_cache
def _describe_hub_model(
    backbone: Backbone, whole_frame: bool
) -> tuple[Architecture, Preprocessing]:
    library = hub_transformers if backbone.name.startswith(hub.TRANSFORMERS) else hub_timm
    config, preprocessing = library.describe(backbone, hub.model_folder(backbone), whole_frame)
    pooled = backbone.pooled and "vision_config" in config
    return Architecture(backbone=backbone.name, config=config, pooled=pooled), preprocessing


def size_of(network: ImageNetwork) -> int:
    """The input size in pixels: the one that was set, or else that of the pretrained weights."""
    return network.size or describe(network)[1].size


def create_network(
    architecture: Architecture, size: int, classes: int, origin: ImageNetwork | None = None
) -> nn.Module:
    """The network with random weights. With `sources`, this runs them.

    `origin` is what `architecture` describes, if that is known: tracebacks then name its folder.
    """
    name = architecture.backbone
    if isinstance(origin, CodeNetwork):
        return build_network(origin.code, size, classes)
    if architecture.sources:
        return build_network(Code(name, tuple(architecture.sources.items())), size, classes)
    if architecture.config is None:
        return installed_backbones.create(installed_backbones.describe(name), size, classes)
    if architecture.is_transformers:
        return hub_transformers.create(architecture, size, classes)
    return hub_timm.create(name, architecture.config, classes)


def build_backbone(network: ImageNetwork, classes: int) -> nn.Module:
    """The network to train, with a new last layer that is drawn from torch's random state."""
    architecture, preprocessing = describe(network)
    size = preprocessing.size
    paths = [network.weights] if network.weights else []
    if not paths and isinstance(network, Backbone) and network.pretrained:
        if architecture.config is None:
            return installed_backbones.create_pretrained(network.name, size, classes)
        paths = hub.weight_files(hub.model_folder(network))
    if not paths:
        return create_network(architecture, size, classes, network)
    return _with_weights(network, architecture, size, classes, paths)


def _with_weights(
    network: ImageNetwork, architecture: Architecture, size: int, classes: int, paths: list[Path]
) -> nn.Module:
    """Several `paths` are the shards of one model."""

    def load(state: State) -> tuple[nn.Module, str | None]:
        if architecture.is_transformers:
            return hub_transformers.load_without_head(architecture, size, classes, state)
        module = create_network(architecture, size, classes, network)
        return module, load_without_head(module, state)

    # As it is first, since both libraries rename the tensors of their older layouts.
    contents = [read_file(path) for path in paths]
    module, cause = load({k: v for content in contents for k, v in plain_state(content).items()})
    if cause or network.state_key:
        names = set(module.state_dict())
        if architecture.is_transformers:  # which also saves an encoder without its prefix
            names |= {name.partition(".")[2] for name in names if name.count(".") > 1}
        found = find_weight_set(contents[0], paths[0], names, network.state_key)
        if found and len(paths) == 1:
            module, cause = load(found.state)
    if cause:
        raise InputError(
            f"{paths[0]} does not fit the backbone '{architecture.backbone}': {cause}\n"
            "  Give this architecture's weights, or change the backbone."
        )
    return module


def check_backbone(network: ImageNetwork, classes: int = 2) -> None:
    """Raises InputError unless the network can be trained as given. Fetches its weights."""
    with showing_user_errors(InputError), deterministic():
        if isinstance(network, CodeNetwork):
            module = build_backbone(network, classes)
            module.train()
            check_logits(network.code, module, size_of(network), classes)
            return
        check_size(network, classes)
        if network.weights or _has_unread_weights(network):
            build_backbone(network, classes)


def _has_unread_weights(backbone: Backbone) -> bool:
    if not backbone.pretrained or hub.is_hub_name(backbone.name):
        return backbone.pretrained
    return not installed_backbones.is_downloaded(backbone.name, size_of(backbone))


def check_size(network: Backbone, classes: int) -> None:
    """Raises InputError unless the backbone takes images of its size."""
    architecture, preprocessing = describe(network)
    size = preprocessing.size
    # The meta device computes shapes only. A few architectures need real numbers.
    for device in ("meta", "cpu"):
        try:
            with torch.device(device), torch.no_grad():
                create_network(architecture, size, classes).eval()(torch.zeros(1, 3, size, size))
            return
        except RankshiftError:
            raise
        except Exception as error:
            cause = first_line(error)
    raise InputError(
        f"the backbone '{architecture.backbone}' can't take images of {size} px: {cause}\n"
        f"  Choose another `size`. Its default is {size_of(replace(network, size=None))}."
    )
