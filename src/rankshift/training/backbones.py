"""Networks by name, from timm or torchvision, with the weights that were asked for."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models as torchvision

from rankshift.errors import InputError, suggest
from rankshift.training.checkpoint import MAX_SIZE
from rankshift.training.devices import is_out_of_memory
from rankshift.training.job import Backbone
from rankshift.training.layers import head_names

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


def size_of(backbone: Backbone) -> int:
    """The input size in pixels: the one that was set, or else that of the pretrained weights."""
    return backbone.size or describe(backbone.name).size


def build_backbone(backbone: Backbone, classes: int) -> nn.Module:
    """The network with a new last layer, drawn from torch's random state."""
    info, size = describe(backbone.name), size_of(backbone)
    if backbone.weights or not backbone.pretrained:
        network = _create(info, size, classes)
        if backbone.weights:
            _load_local(network, info.name, backbone.weights)
        return network
    if not info.has_weights:
        raise InputError(
            f"no pretrained weights exist for the backbone '{backbone.name}'\n"
            "  Choose another, give a file in `weights`, or set `pretrained: false`."
        )
    if info.name.startswith(TORCHVISION + "vit_") and size != info.size:
        raise InputError(
            f"the pretrained weights of '{backbone.name}' take only {info.size} px, "
            f"not {size}\n  Remove `size`, or take this architecture from timm."
        )
    try:
        return _create(info, size, classes, pretrained=True)
    except Exception as error:  # the hub's clients raise many unrelated types
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"the pretrained weights of '{backbone.name}' can't be downloaded or read: "
            f"{_first_line(error)}\n"
            "  Check the connection, or fetch the file elsewhere and give its path in `weights`."
        ) from None


def check_backbone(backbone: Backbone) -> None:
    """Raises InputError unless the backbone can be trained as given. Fetches its weights."""
    info, size = describe(backbone.name), size_of(backbone)
    with torch.random.fork_rng(devices=[]):
        _check_size(info, size)
        if backbone.weights or (backbone.pretrained and not _is_downloaded(info, size)):
            build_backbone(backbone, 2)


def _check_size(info: BackboneInfo, size: int) -> None:
    cause = f"the limit is {MAX_SIZE}"
    # The meta device computes shapes only. A few architectures need real numbers.
    for device in ("meta", "cpu") if size <= MAX_SIZE else ():
        try:
            with torch.device(device), torch.no_grad():
                _create(info, size, 2).eval()(torch.zeros(1, 3, size, size))
            return
        except Exception as error:
            cause = _first_line(error)
    raise InputError(
        f"the backbone '{info.name}' can't take images of {size} px: {cause}\n"
        f"  Choose another `size`. Its default is {info.size}."
    )


def _create(info: BackboneInfo, size: int, classes: int, pretrained: bool = False) -> nn.Module:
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


def _is_downloaded(info: BackboneInfo, size: int) -> bool:
    if not info.name.startswith(TORCHVISION):
        return _in_hub_cache(info.name) is not None
    if info.name.startswith(TORCHVISION + "vit_") and size != info.size:
        return False
    file = _torchvision_weights(info.name).url.rpartition("/")[2]
    return Path(torch.hub.get_dir(), "checkpoints", file).is_file()


def _load_local(network: nn.Module, name: str, path: Path) -> None:
    """timm's loader would skip the tensors that don't fit, and leave them random."""
    state = _read_weights(path)
    heads = tuple(f"{head}." for head in head_names(network))
    try:
        if not name.startswith(TORCHVISION):
            # Renames older layouts, and resizes position tables to another input size.
            module = sys.modules[type(network).__module__]
            if convert := getattr(module, "checkpoint_filter_fn", None):
                state = convert(state, network)
        last = getattr(network, "pretrained_cfg", {}).get("classifier") or ()
        replaced = tuple(f"{layer}." for layer in ([last] if isinstance(last, str) else last))
        kept = {key: value for key, value in state.items() if not key.startswith(replaced or heads)}
        mismatches = network.load_state_dict(kept, strict=False)
    except Exception as error:
        cause = str(error).strip().split("\n\t")[:2][-1][:200] or type(error).__name__
    else:
        missing = [key for key in mismatches.missing_keys if not key.startswith(heads + replaced)]
        extra = [key for key in mismatches.unexpected_keys if not key.startswith(heads)]
        if missing:
            cause = f"it lacks {len(missing)} tensors, such as {missing[0]}"
        elif extra:
            cause = f"it has {len(extra)} tensors too many, such as {extra[0]}"
        else:
            return
    raise InputError(
        f"{path} does not fit the backbone '{name}': {cause}\n"
        "  Give this architecture's weights, or change the backbone."
    )


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        with path.open("rb") as stream:
            is_safetensors = stream.read(9)[8:] == b"{"
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Check `weights`.") from None
    try:
        # `weights_only` admits tensors and plain containers, and nothing that runs code.
        state: Any = (
            load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        )
        state = state.get("state_dict", state.get("model", state))
        if state and all(isinstance(value, Tensor) for value in state.values()):
            return {key.removeprefix("module."): value for key, value in state.items()}
    except Exception as error:
        if is_out_of_memory(error):
            raise
    raise InputError(
        f"{path} is damaged, or holds something other than weights\n"
        "  Give a safetensors file, or a PyTorch state dict of tensors only."
    )


def _unknown(name: str, known: list[str]) -> InputError:
    return InputError(f"unknown backbone '{name}'\n  {suggest(name, known)}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
