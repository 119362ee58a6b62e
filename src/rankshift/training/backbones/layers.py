"""A network as stem, layers and head, and which of them are trainable."""

import math
import re
from typing import Any

from timm.models import group_parameters
from torch import nn

from rankshift.errors import InputError

ALWAYS_FROZEN = "rankshift_always_frozen"  # the attribute that `keep_frozen` sets
# What counts as one layer where timm does not say. The first pattern that matches is used.
LAYER_PATTERNS = (
    r"layer\d+\.\d+\.",  # ResNet: a residual block
    r"encoder\.layers\.\w+\.",  # ViT: an encoder layer
    r"features\.\w+\.",  # ConvNeXt, VGG and others: a child of `features` that has weights
    r"\w+\.\d+\.((blocks|layers)\.\d+|downsample)\.",  # CAFormer, MaxViT: a stage's block
    r"\w+\.encoder\.(stages\.\d+\.)?layers?\.\d+\.",  # transformers: a layer or a block
    r"(trunk_output\.\w+\.[\w-]+|[\w.]+?\.\d+)\.",  # otherwise, whatever is numbered
)


def head_names(network: Any) -> list[str]:
    """The modules that turn features into class scores. Distilled networks have two."""
    if hasattr(network, "get_classifier"):
        head = network.get_classifier()
        heads = head if isinstance(head, tuple) else (head,)
        if names := [name for name, module in network.named_modules() if module in heads]:
            return names
    last = [name for name, _ in network.named_parameters()][-1]
    return [last.rpartition(".")[0]]


def keep_frozen(network: nn.Module) -> None:
    """Marks the parameters that have no gradient now as frozen, whatever a recipe says."""
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    vars(network)[ALWAYS_FROZEN] = frozen


def trainable_parameters(network: nn.Module, fraction: float) -> list[str]:
    """The names of the parameters to train when the last `fraction` of the layers is unfrozen.

    At 0 that is the head alone, and at 1 everything. In between, the stem and the first
    layers (their number rounded down) are frozen, and whatever follows the layers is trained.
    """
    always_frozen = vars(network).get(ALWAYS_FROZEN, ())
    return [name for name in _last_layers(network, fraction) if name not in always_frozen]


def _last_layers(network: nn.Module, fraction: float) -> list[str]:
    names = [name for name, _ in network.named_parameters()]
    if fraction == 1:
        return names
    heads = tuple(f"{head}." for head in head_names(network))
    if fraction == 0:
        return [name for name in names if name.startswith(heads)]
    if hasattr(network, "group_matcher"):
        stem, layers = _timm_layers(network, heads)
    else:
        stem, layers = _layers_by_name(names)
    count = math.floor(round((1 - fraction) * len(layers), 9))
    frozen = set(stem).union(*layers[:count])
    return [name for name in names if name not in frozen or name.startswith(heads)]


def freeze(network: nn.Module, fraction: float) -> None:
    trainable = set(trainable_parameters(network, fraction))
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name in trainable)
        parameter.grad = None


def enter_training_mode(network: nn.Module, fraction: float) -> None:
    """Frozen layers stay in evaluation mode: no dropout, and fixed batch statistics."""
    network.train(fraction > 0)
    if fraction == 0:
        for head in head_names(network):
            network.get_submodule(head).train()
    elif fraction < 1:
        for module in network.modules():
            trainable = [parameter.requires_grad for parameter in module.parameters()]
            if trainable and not any(trainable):
                module.eval()


def _timm_layers(network: Any, heads: tuple[str, ...]) -> tuple[list[str], list[list[str]]]:
    stem, *layers = group_parameters(network, network.group_matcher(coarse=False)).values()
    dimensions = {name: parameter.ndim for name, parameter in network.named_parameters()}
    # The head and a final normalisation are no feature layers.
    while layers and (
        any(name.startswith(heads) for name in layers[-1])
        or all(dimensions[name] <= 1 for name in layers[-1])
    ):
        layers.pop()
    return stem, layers


def _layers_by_name(names: list[str]) -> tuple[list[str], list[list[str]]]:
    for pattern in LAYER_PATTERNS:
        layers: dict[str, list[str]] = {}
        for name in names:
            if match := re.match(pattern, name):
                layers.setdefault(match[0], []).append(name)
        if layers:
            first = next(iter(layers.values()))[0]
            return names[: names.index(first)], list(layers.values())
    raise InputError("this backbone can't be divided into layers\n  Set `unfreeze` to 0 or 1.")
