"""Networks by name, from timm or torchvision, and their pretrained weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from pydantic import ValidationError
from torch import Tensor, nn
from torchvision import models as torchvision

from rankshift.errors import InputError, first_line, suggest
from rankshift.training.backbones.layers import head_names
from rankshift.training.images.preprocessing import Preprocessing
from rankshift.training.runtime.devices import is_out_of_memory

TORCHVISION = "torchvision/"
TORCHVISION_WEIGHTS = "IMAGENET1K_V1"
# These two return several outputs and rescale their input. timm has plain versions.
TORCHVISION_EXCLUDED = ("googlenet", "inception_v3")


@dataclass(frozen=True)
class BackboneInfo:
    """What a name stands for, with the preprocessing of its weights."""

    name: str  # with timm's weight tag spelled out
    size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    has_weights: bool


def describe(name: str) -> BackboneInfo:
    """Looks only among the installed architectures, so a name can't fetch or run anything."""
    if name.startswith(TORCHVISION):
        known = torchvision.list_models(torchvision, exclude=TORCHVISION_EXCLUDED)
        if name.removeprefix(TORCHVISION) not in known:
            raise _unknown(name, [TORCHVISION + other for other in known])
        preset = _torchvision_weights(name).transforms()
        return BackboneInfo(name, preset.crop_size[0], tuple(preset.mean), tuple(preset.std), True)
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        raise _unknown(name, timm.list_models(include_tags="." in name))
    try:
        config: Any = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        raise _unknown(name, timm.list_pretrained(f"{architecture}.*") or [architecture]) from None
    if config.input_size[0] != 3:
        raise InputError(f"the backbone '{name}' does not take RGB images\n  Choose another.")
    tagged = f"{architecture}.{config.tag}" if config.tag else architecture
    size = config.input_size[-1]
    return BackboneInfo(tagged, size, tuple(config.mean), tuple(config.std), config.has_weights)


def evaluation_preprocessing(
    name: str, size: int | None, arguments: Mapping[str, Any]
) -> Preprocessing:
    """How its library evaluates the backbone. `arguments` are those of timm's training script."""
    info = describe(name)
    if name.startswith(TORCHVISION):
        preset = _torchvision_weights(name).transforms()
        method, side = preset.interpolation.value, preset.resize_size[0]
        own = Preprocessing(
            size=info.size, resize=method, crop_from=side, mean=info.mean, std=info.std
        )
        return own.at_size(size or info.size)
    config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    data = timm.data.resolve_data_config(dict(arguments), vars(config))
    return timm_preprocessing(name, data, size or data["input_size"][-1], whole_frame=False)


def timm_preprocessing(
    name: str, data: Mapping[str, Any], size: int, whole_frame: bool
) -> Preprocessing:
    """Unless `whole_frame`, what `timm.data.create_transform` makes of these settings."""
    settings = {"size": size, "mean": data["mean"], "std": data["std"]}
    try:
        if not whole_frame:
            side = math.floor(size / data["crop_pct"])
            crop_from = {"center": side, "squash": (side, side)}[data["crop_mode"]]
            settings |= {"resize": data["interpolation"], "crop_from": crop_from}
        return Preprocessing.model_validate(settings)
    except (KeyError, ValidationError):
        raise InputError(
            f"the preprocessing of the backbone '{name}' can't be reproduced at {size} px\n"
            "  Choose a model that takes RGB images, resized or cropped at their centre."
        ) from None


def create_pretrained(name: str, size: int, classes: int) -> nn.Module:
    """The network with a new last layer, drawn from torch's random state."""
    info = describe(name)
    if not info.has_weights:
        raise InputError(
            f"no pretrained weights exist for the backbone '{name}'\n"
            "  Choose another, give a file in `weights`, or set `pretrained: false`."
        )
    if info.name.startswith(TORCHVISION + "vit_") and size != info.size:
        raise InputError(
            f"the pretrained weights of '{name}' take only {info.size} px, "
            f"not {size}\n  Remove `size`, or take this architecture from timm."
        )
    try:
        return create(info, size, classes, pretrained=True)
    except Exception as error:  # the hub's clients raise many unrelated types
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"the pretrained weights of '{name}' can't be downloaded or read: "
            f"{first_line(error)}\n"
            "  Check the connection, or fetch the file elsewhere and give its path in `weights`."
        ) from None


def create(info: BackboneInfo, size: int, classes: int, pretrained: bool = False) -> nn.Module:
    name = info.name
    if name.startswith(TORCHVISION):
        return _create_torchvision(name, size, classes, pretrained)
    options: dict[str, Any] = {}
    config = timm.models.get_pretrained_cfg(name)
    if config and config.fixed_input_size and size != info.size:
        options["img_size"] = size
    if pretrained and (cached := _in_hub_cache(name)):
        # Given the file, timm does not ask the hub whether there is a newer one.
        options["pretrained_cfg_overlay"] = {"file": cached, "custom_load": False}
    return timm.create_model(name, pretrained=pretrained, num_classes=classes, **options)


def _create_torchvision(name: str, size: int, classes: int, pretrained: bool) -> nn.Module:
    architecture = name.removeprefix(TORCHVISION)
    options: dict[str, Any] = {"image_size": size} if architecture.startswith("vit_") else {}
    weights = _torchvision_weights(name) if pretrained else None
    network = torchvision.get_model(architecture, weights=weights, **options)
    if isinstance(network, torchvision.VGG | torchvision.AlexNet):
        network.avgpool = RepeatableAdaptivePool(network.avgpool.output_size)
    [head] = head_names(network)
    old = network.get_submodule(head)
    if isinstance(old, nn.Linear):
        network.set_submodule(head, nn.Linear(old.in_features, classes))
    else:
        network.set_submodule(head, nn.Conv2d(old.in_channels, classes, old.kernel_size))
    return network


def _torchvision_weights(name: str) -> Any:
    versions: Any = torchvision.get_model_weights(name.removeprefix(TORCHVISION))
    if TORCHVISION_WEIGHTS not in versions.__members__:
        raise InputError(
            f"torchvision has no {TORCHVISION_WEIGHTS} version of '{name}'\n"
            "  Take this architecture from timm."
        )
    return versions[TORCHVISION_WEIGHTS]


def _in_hub_cache(name: str) -> str | None:
    config = timm.models.get_pretrained_cfg(name)
    if not config or not config.hf_hub_id or config.hf_hub_filename:
        return None
    path = try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
    return path if isinstance(path, str) else None


def is_downloaded(name: str, size: int) -> bool:
    info = describe(name)
    if not info.name.startswith(TORCHVISION):
        return _in_hub_cache(info.name) is not None
    if info.name.startswith(TORCHVISION + "vit_") and size != info.size:
        return False
    file = _torchvision_weights(info.name).url.rpartition("/")[2]
    return Path(torch.hub.get_dir(), "checkpoints", file).is_file()


def _unknown(name: str, known: list[str]) -> InputError:
    return InputError(f"unknown backbone '{name}'\n  {suggest(name, known)}")


class RepeatableAdaptivePool(nn.Module):
    """Equals `nn.AdaptiveAvgPool2d`, whose backward pass on CUDA is not deterministic."""

    def __init__(self, output_size: tuple[int, int]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] == self.output_size:  # at 224 px
            return images
        if images.is_cpu:
            return nn.functional.adaptive_avg_pool2d(images, self.output_size)
        return pool_by_products(images, self.output_size)


def pool_by_products(images: Tensor, output_size: tuple[int, int]) -> Tensor:
    rows = _windows(images.shape[2], output_size[0], images)
    columns = _windows(images.shape[3], output_size[1], images)
    return rows @ images @ columns.T / (rows.sum(1)[:, None] * columns.sum(1))


def _windows(inputs: int, outputs: int, like: Tensor) -> Tensor:
    """(outputs, inputs): 1 where the two overlap, once both are stretched to the same length."""
    starts = torch.arange(inputs, device=like.device) * outputs
    windows = torch.arange(outputs, device=like.device)[:, None] * inputs
    return ((starts < windows + inputs) & (windows < starts + outputs)).to(like.dtype)
