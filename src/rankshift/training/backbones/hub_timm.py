"""`hf-hub:NAME`: an installed timm architecture, configured by a Hugging Face model."""

import math
from pathlib import Path
from typing import Any

import timm
from pydantic import ValidationError
from torch import nn

from rankshift.errors import InputError
from rankshift.training.backbones.hub import CONFIG, read_config
from rankshift.training.images.preprocessing import Preprocessing

# timm would take these arguments as files or addresses to load.
LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache_dir")


def describe(name: str, folder: Path, size: int | None) -> tuple[dict[str, Any], Preprocessing]:
    """What `create` needs, and the preprocessing that timm evaluates the model with."""
    stored = read_config(folder / CONFIG)
    if "architecture" not in stored:
        raise InputError(f"the backbone '{name}' is no timm model\n  Try `hf:` for `hf-hub:`.")
    data = vars(timm.models.PretrainedCfg()) | stored.get("pretrained_cfg", stored)
    arguments = dict(stored.get("model_args") or {})
    arguments.pop("num_classes", None)
    size = size or data["input_size"][-1]
    if data["fixed_input_size"]:
        arguments["img_size"] = size
    side = math.floor(size / data["crop_pct"])
    crop_from = {"center": side, "squash": (side, side)}
    try:
        preprocessing = Preprocessing(
            size=size,
            resize=data["interpolation"],
            crop_from=crop_from[data["crop_mode"]],
            mean=data["mean"],
            std=data["std"],
        )
    except (KeyError, ValidationError):
        raise InputError(
            f"the preprocessing of the backbone '{name}' can't be reproduced at {size} px\n"
            "  Choose a model that takes RGB images, resized or cropped at their centre."
        ) from None
    return {"architecture": stored["architecture"], "model_args": arguments}, preprocessing


def create(name: str, config: dict[str, Any], classes: int) -> nn.Module:
    architecture, arguments = config["architecture"], config["model_args"]
    if architecture not in timm.list_models():
        raise InputError(
            f"the backbone '{name}' is a '{architecture}', which timm {timm.__version__} lacks\n"
            "  Upgrade timm, or choose another."
        )
    if loading := [key for key in arguments if key.startswith(LOADING_ARGUMENTS)]:
        raise InputError(
            f"the backbone '{name}' would load other files through `{loading[0]}`\n"
            "  Choose another."
        )
    return timm.create_model(architecture, num_classes=classes, **arguments)
