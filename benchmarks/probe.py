"""Five folds and three seeds of one linear probe, beside one pass of its backbone.

    python benchmarks/probe.py [--backbone NAME] [--frames N]

The probe starts with empty caches, and each of its 15 cells also scores its held-out fold. The
pass reads and resizes the same files, and runs the network in the same layout. Half of it is
timed before the probe and half after. On a busy machine set OMP_NUM_THREADS=1 and read the
processor time.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from training import draw, in_turn

from rankshift.files import file_hash
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.backbones.hub import is_hub_name, pin_backbone
from rankshift.training.fit.job import Backbone, Examples, Media, ProbeJob
from rankshift.training.fit.probe import fit_probe
from rankshift.training.images.decoding import read_frame
from rankshift.training.images.frames import in_threads, standardize, to_images
from rankshift.training.inference.embedding import CPU_BATCH, DEVICE_BATCH
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import find_device

FOLDS = 5
SEEDS = 3


@contextmanager
def adding_to(seconds: np.ndarray) -> Iterator[None]:
    """Adds the block's wall time and processor time."""
    started = np.array([time.perf_counter(), time.process_time()])
    yield
    seconds += np.array([time.perf_counter(), time.process_time()]) - started


def frames(folder: Path, count: int) -> tuple[list[Path], list[str], list[str]]:
    """Paths, labels and groups. Real frames are turned and mirrored until there are enough."""
    reference = Path(os.environ.get("RANKSHIFT_REFERENCE_DATA", folder))
    real = sorted(reference.glob("kvasir-capsule-sample/labelled_images/*/*.jpg"))
    print(f"{count:,} {'Kvasir-Capsule' if real else 'drawn'} frames", flush=True)
    if not real:
        groups = [str(number // 50) for number in range(count)]
        return draw(folder, count, 336, 336), list(map(str, in_turn(count))), groups
    real = [real[index] for index in np.random.default_rng(0).permutation(len(real))]
    originals = [real[number % len(real)] for number in range(count)]
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, (original, path) in enumerate(zip(originals, paths, strict=True)):
        Image.open(original).transpose(Image.Transpose(number // len(real))).save(path, quality=90)
    videos = [path.name.partition("_")[0] for path in originals]
    return paths, [path.parent.name for path in originals], videos


def one_pass(backbone: Backbone, paths: list[Path], whole: np.ndarray, forward: np.ndarray) -> None:
    architecture, preprocessing = describe(backbone)
    device = find_device(channels_last=architecture.takes_channels_last)
    network = device.move(build_backbone(backbone, 2)).eval()
    size = CPU_BATCH if device.kind == "cpu" else DEVICE_BATCH
    with adding_to(whole), torch.no_grad(), reusing_memory():
        pixels = list(in_threads(lambda path: read_frame(path, preprocessing.resizing), paths))
        for start in range(0, len(paths), size):
            images = to_images(np.stack(pixels[start : start + size]), device)
            images = standardize(images, preprocessing)
            with adding_to(forward):
                network(images).cpu()


def probe_cells(backbone: Backbone, items: Examples, groups: list[str], folder: Path) -> None:
    def subset(chosen: np.ndarray) -> Examples:
        columns: tuple[tuple, ...] = items.media.paths, items.media.hashes, items.labels
        paths, hashes, labels = (tuple(column[n] for n in chosen) for column in columns)
        return Examples(Media(paths, hashes), labels)

    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    classes, cache = tuple(sorted(set(items.labels))), folder / "cache"
    for fold in range(FOLDS):
        train, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        job = ProbeJob("probe", backbone, classes, subset(train), tuple(groups[n] for n in train))
        checkpoint = folder / f"{fold}.safetensors"
        fit_probe(job, checkpoint, cache, folder)  # a fold's seeds share one fingerprint
        for _ in range(SEEDS):
            predict(checkpoint, subset(held_out).media, cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--frames", type=int, default=2000)
    arguments = parser.parse_args()
    whole, forward, probe = np.zeros((3, 2))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_on_hub = is_hub_name(arguments.backbone)
        pin = pin_backbone(arguments.backbone, Path(), folder) if is_on_hub else None
        backbone = Backbone(arguments.backbone, pin=pin)
        paths, labels, groups = frames(folder, arguments.frames)
        items = Examples(Media(tuple(paths), tuple(map(file_hash, paths))), tuple(labels))
        one_pass(backbone, paths[::2], whole, forward)
        with adding_to(probe):
            probe_cells(backbone, items, groups, folder)
        one_pass(backbone, paths[1::2], whole, forward)
    print(f"{backbone.name}, {find_device().kind}, {torch.get_num_threads()} threads")
    for clock, index in (("wall", 0), ("processor", 1)):
        print(
            f"{clock} time: {probe[index]:.1f} s, {probe[index] / whole[index]:.2f} times one pass "
            f"(target: 1.3), and {probe[index] / forward[index]:.2f} times the network alone"
        )


if __name__ == "__main__":
    main()
