"""`hf-hub:NAME`: an installed timm architecture, configured by a Hugging Face model."""

from pathlib import Path
from typing import Any

import timm
from torch import nn

from rankshift.errors import InputError
from rankshift.training.backbones.hub import CONFIG, read_config
from rankshift.training.backbones.installed import timm_preprocessing
from rankshift.training.fit.job import Backbone
from rankshift.training.images.preprocessing import Preprocessing

# timm would take these arguments as files or addresses to load.
LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache_dir")


def describe(
    backbone: Backbone, folder: Path, whole_frame: bool
) -> tuple[dict[str, Any], Preprocessing]:
    """What `create` needs, and the model's preprocessing."""
    name, stored = backbone.name, read_config(folder / CONFIG)
    if "architecture" not in stored:
        raise InputError(f"the backbone '{name}' is no timm model\n  Try `hf:` for `hf-hub:`.")
    data = vars(timm.models.PretrainedCfg()) | stored.get("pretrained_cfg", stored)
    arguments = dict(stored.get("model_args") or {})
    arguments.pop("num_classes", None)
    size = backbone.size or data["input_size"][-1]
    if data["fixed_input_size"]:
        arguments["img_size"] = size
    preprocessing = timm_preprocessing(name, data, size, whole_frame)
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
