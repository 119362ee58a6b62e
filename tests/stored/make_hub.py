"""Stores a study of hub backbones and outside checkpoints: `python tests/stored/make_hub.py`.

Run with 0.2.0, the last release that cropped a hub backbone's frames.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import timm
import torch
import transformers
import yaml
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.studies import Study
from support.tiny_study import PARAMS, write_tiny_study

from rankshift import __version__
from rankshift.pipeline.commands.tune import tune_model

KEPT = ("params.yaml", "data", "weights", "checkpoints", "predictions", "tuned")
KEPT += (".rankshift/tuning", "reports/scores.csv")
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "tuned": {"backbone": "hf-hub:weights/timm", "recipe": "tuned"},
    "clip": {"backbone": "hf:weights/clip", "recipe": "fast"},
    "probe": {"backbone": "hf:weights/clip", "probe": "linear"},
    "theirs": {"backbone": "test_vit", "size": 16, "trained": "weights/theirs.pth"},
}
MODELS["theirs"]["classes"] = ["a", "b", "c"]


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(".lock") else member


def save_models(folder):
    torch.manual_seed(0)
    vision = TINY | {"image_size": 16, "patch_size": 4, "initializer_factor": 5.0}
    text = TINY | {"vocab_size": 4, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.CLIPConfig(vision_config=vision, text_config=text, projection_dim=4)
    transformers.CLIPModel(config).save_pretrained(folder / "clip")
    sizes = {"size": {"shortest_edge": 24}, "crop_size": {"height": 16, "width": 16}}
    transformers.CLIPImageProcessorPil(**sizes).save_pretrained(folder / "clip")

    arguments = {"depth": 1, "embed_dim": 8, "patch_size": 4}
    network = timm.create_model("test_vit", img_size=16, num_classes=2, **arguments)
    data = network.pretrained_cfg | {"input_size": (3, 16, 16), "crop_pct": 0.7}
    (folder / "timm").mkdir()
    (folder / "timm/config.json").write_text(
        json.dumps({"architecture": "test_vit", "pretrained_cfg": data, "model_args": arguments})
    )
    save_file(network.state_dict(), folder / "timm/model.safetensors")

    theirs = timm.create_model("test_vit", img_size=16, num_classes=3).state_dict()
    # Few distinct values, so that the archive stays small.
    sparse = {name: (20 * tensor).round() / 4 for name, tensor in theirs.items()}
    torch.save(sparse, folder / "theirs.pth")


with tempfile.TemporaryDirectory() as scratch:
    study = Study(Path(scratch).resolve())
    write_tiny_study(study.folder)
    save_models(study / "weights")
    params = yaml.safe_load(PARAMS) | {"models": MODELS}
    params["recipes"]["tuned"] = params["recipes"]["fast"] | {"tuned": "tuned/tuned.yaml"}
    params["tuning"] = {"trials": 1, "space": {"lr": {"choices": [0.01]}}}
    (study / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    tune_model(study.workspace, "tuned", [], "local", None)
    study.stages()
    with tarfile.open(Path(__file__).with_name(f"hub-{__version__}.tar.xz"), "w:xz") as archive:
        for name in KEPT:
            archive.add(study / name, name, filter=anonymous)
