"""The small study with a model of every kind, and the files that its models name."""

import numpy as np
import pandas as pd

from support.studies import TINY

NETWORKS = """\
from torch import nn


def build(classes):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
        nn.Linear(8, classes),
    )
"""
LOSSES = """\
from torch.nn import functional


def asymmetric(logits, labels):
    return functional.cross_entropy(logits, labels, reduction="none") * (1 + (labels == 0))
"""
AUGMENT = "def stain(images):\n    return images * 0.95\n"

# Neither the dataset's order nor its spelling.
COLLEAGUE = {
    "backbone": "test_resnet",
    "size": 32,
    "trained": "weights/colleague.pth",
    "classes": ["ulcer", "Normal", "polyp", "bleeding"],
    "mean": [0.5, 0.4, 0.3],
    "std": [0.2, 0.3, 0.25],
    "resize": "bicubic",
    "crop_from": 40,
}
VENDOR_CLASSES = ["polyp", "healthy", "clot", "ulceration", "fresh blood"]
# The ensembles come first, so that DVC starts their stages before their members'.
MODELS = {
    "both": {"ensemble": ["frozen", "mine", "colleague"]},
    "folds": {"ensemble": "stock"},
    "stock": TINY | {"recipe": "plain"},
    "mine": {"code": "networks.py:build", "size": 24, "recipe": "mine"},
    "frozen": {"backbone": "hf:weights/vit", "probe": "linear", "seeds": [0, 1]},
    "colleague": COLLEAGUE,
    "vendor": {"predictions": {"site-b": "vendor/site-b.csv"}},
}


def colleague_network():
    import timm
    import torch

    with torch.random.fork_rng():
        torch.manual_seed(1)
        network = timm.create_model("test_resnet", num_classes=4)
        network.fc.weight.data *= 30  # or all probabilities would be near a quarter
        return network.eval()


def add_every_kind(study):
    import torch
    from transformers import ViTConfig, ViTModel

    for name, text in {"networks": NETWORKS, "losses": LOSSES, "augment": AUGMENT}.items():
        (study / f"{name}.py").write_text(text)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        config = ViTConfig(image_size=32, patch_size=8, num_hidden_layers=1, **shape)
        ViTModel(config).save_pretrained(study / "weights/vit")
    torch.save(colleague_network().state_dict(), study / "weights/colleague.pth")

    truth = pd.read_csv(study / "data/site-b/labels.csv")
    logits = np.random.default_rng(0).normal(size=(len(truth), 5))
    logits += 2 * (truth[["finding"]].to_numpy() == VENDOR_CLASSES)
    vendor = pd.DataFrame(logits, columns=VENDOR_CLASSES)
    vendor.insert(0, "image", truth["file"].str.removeprefix("frames/"))
    (study / "vendor").mkdir()
    vendor.iloc[::-1].to_csv(study / "vendor/site-b.csv", index=False)

    with study.editing() as params:
        params["models"] = MODELS
        params["sources"]["site-a"]["validation"] = 0.3
        params["recipes"] = {
            "plain": params["recipes"]["plain"] | {"keep": "best"},
            "mine": {
                "epochs": 2,
                "lr": 0.01,
                "loss_code": "losses.py:asymmetric",
                "augment_code": "augment.py:stain",
            },
        }
