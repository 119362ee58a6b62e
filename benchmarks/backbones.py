"""One real training step and a prediction with each backbone of the two protocols.

    python benchmarks/backbones.py [PART-OF-A-NAME]...

Random weights and two drawn images, at each backbone's size. Exits 1 if one fails.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from rankshift.config.recipes import Recipe
from rankshift.files import file_hash
from rankshift.training.backbones.building import build_backbone
from rankshift.training.backbones.layers import trainable_parameters
from rankshift.training.checkpoints.checkpoint import read_checkpoint
from rankshift.training.fit.job import Backbone, Examples, Job, Media
from rankshift.training.fit.loop import train
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.devices import reseed

CAPSULE = {
    "resnet50.a1_in1k": None,
    "resnet152.a1_in1k": None,
    "densenet161.tv_in1k": None,
    "tf_efficientnetv2_s.in21k_ft_in1k": None,
    "convnext_base.fb_in22k_ft_in1k": None,
    "focalnet_base_lrf.ms_in1k": None,
    "caformer_s18.sail_in22k_ft_in1k": None,
    "maxvit_base_tf_224.in1k": None,
    "vit_base_patch16_224.augreg2_in21k_ft_in1k": None,
    "vit_base_patch14_dinov2.lvd142m": 224,
    "swin_base_patch4_window12_384.ms_in22k_ft_in1k": None,
    "swin_base_patch4_window7_224.ms_in22k_ft_in1k": None,
}
GASTROHUN = (
    *(f"convnext_{size}" for size in ("tiny", "small", "base", "large")),
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
    *(f"vgg{depth}" for depth in (11, 13, 16)),
    *(f"vit_{size}" for size in ("b_16", "b_32", "l_16", "l_32")),
)
CLASSES = ("a", "b")


def two_images(folder: Path) -> Examples:
    paths = tuple(folder / f"{name}.png" for name in CLASSES)
    for seed, path in enumerate(paths):
        pixels = np.random.default_rng(seed).integers(0, 256, (336, 336, 3), np.uint8)
        Image.fromarray(pixels).save(path)
    return Examples(Media(paths, tuple(map(file_hash, paths))), CLASSES)


def step_and_predict(backbone: Backbone, recipe: Recipe, folder: Path) -> bool:
    started = time.perf_counter()
    examples, checkpoint = two_images(folder), folder / "model.safetensors"
    job = Job(backbone.name, backbone, recipe, 0, CLASSES, examples)
    outcome = train(job, checkpoint, folder / "scratch", folder / "cache")
    scores = predict(checkpoint, examples.media, folder / "cache")

    reseed(job.seed, 0)
    start = build_backbone(backbone, len(CLASSES))
    end = read_checkpoint(checkpoint)[1]
    moved = {
        name
        for name, weights in start.named_parameters()
        if not torch.equal(weights, torch.from_numpy(end[name]))
    }
    trainable = set(trainable_parameters(start, recipe.unfreeze))
    # Not all move at once: a residual branch that starts at zero passes no gradient yet.
    sound = bool(moved) and moved <= trainable and np.allclose(scores.sum(axis=1), 1)
    print(
        f"{'ok' if sound else 'FAILED':6} {backbone.name:48} {outcome.size} px "
        f"{outcome.parameters / 1e6:6.1f} M parameters, {len(moved)} of {len(trainable)} trainable "
        f"tensors moved, {len(moved - trainable)} frozen ones, "
        f"{time.perf_counter() - started:.0f} s",
        flush=True,
    )
    return sound


def main() -> None:
    whole = Recipe(epochs=1, batch_size=2)
    partly = Recipe(epochs=1, batch_size=2, optimizer="adam", lr=7e-4, unfreeze=0.4)
    cases = [(Backbone(name, False, size=size), whole) for name, size in CAPSULE.items()]
    cases += [(Backbone(f"torchvision/{name}", False, size=224), partly) for name in GASTROHUN]
    results = []
    for backbone, recipe in cases:
        if any(part in backbone.name for part in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                results.append(step_and_predict(backbone, recipe, Path(folder)))
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
