"""Augmented epochs on a GPU, saves included, beside the same steps alone and a plain timm loop.

    python benchmarks/gpu_epochs.py [BACKBONE]... [--frames N] [--seconds N] [--workers N]...
                                    [--no-compile]

It needs neither MLflow, DVC nor a download, and runs on whatever RANKSHIFT_DEVICE names. Each
contender has a process of its own, and is timed after its first epoch. They run one after
another: taking turns would count the others' time as time between two saves.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import plain_loop
import timm
import torch
from training import AUGMENTED, CLASSES, draw, in_turn, make_job

from rankshift.config.recipes import Recipe
from rankshift.errors import first_line
from rankshift.training.fit.job import Backbone, Epoch
from rankshift.training.fit.loop import train
from rankshift.training.fit.recipe import build_optimizer
from rankshift.training.fit.resume import STATE_FILE
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import deterministic, find_device

BACKBONES = ("resnet50", "swin_base_patch4_window7_224")
RECIPE = Recipe(epochs=99_999, **AUGMENTED)


@dataclass(frozen=True)
class Work:
    backbone: str
    paths: list[Path]
    seconds: float  # at least, for each contender

    @property
    def size(self) -> int:
        config = timm.models.get_pretrained_cfg(self.backbone)
        assert config is not None  # `main` has checked the name
        return config.input_size[-1]


@dataclass(frozen=True)
class Timing:
    frames_per_second: float
    first_epoch_seconds: float


class Finished(Exception):
    pass


def time_epochs(work: Work, run_epoch: Callable[[], None]) -> Timing:
    started = time.perf_counter()
    run_epoch()
    warm, epochs = time.perf_counter(), 0
    while not epochs or time.perf_counter() - warm < work.seconds:
        run_epoch()
        epochs += 1
    return Timing(epochs * len(work.paths) / (time.perf_counter() - warm), warm - started)


def rankshift_epochs(work: Work) -> Timing:
    """From the end of one save to the end of a later one, so that saves have their true share."""
    backbone = Backbone(work.backbone, pretrained=False, size=work.size)
    job = make_job(backbone, RECIPE, [(work.paths, in_turn(len(work.paths)))])
    ends: list[float] = []
    saves: set[int] = set()

    def on_epoch(_: Epoch) -> None:
        ends.append(time.perf_counter())
        saved = (folder / "scratch" / STATE_FILE).stat().st_mtime_ns
        if saves and saved not in saves and ends[-1] - ends[0] >= work.seconds:
            raise Finished
        saves.add(saved)

    with tempfile.TemporaryDirectory() as name, suppress(Finished):
        folder, started = Path(name), time.perf_counter()
        train(job, folder / "model.safetensors", folder / "scratch", folder / "cache", on_epoch)
    return Timing((len(ends) - 1) * len(work.paths) / (ends[-1] - ends[0]), ends[0] - started)


def steps_alone(work: Work, compiled: bool) -> Timing:
    """On tensors on the device, with our layout, precision, kernels and optimiser."""
    device = find_device(RECIPE.precision)
    with deterministic(strict=True), reusing_memory():
        network = device.move(timm.create_model(work.backbone, num_classes=len(CLASSES)))
        optimizer = build_optimizer(RECIPE, network.parameters())
        scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "float16")
        forward = torch.compile(network) if compiled else network
        images = torch.randn(RECIPE.batch_size, 3, work.size, work.size)
        images = images.to(device.kind, memory_format=device.layout)
        labels = torch.tensor(in_turn(len(images)), device=device.kind)

        def run_epoch() -> None:
            for _ in range(len(work.paths) // len(images)):
                with device.autocast():
                    logits = forward(images)
                scaler.scale(torch.nn.functional.cross_entropy(logits.float(), labels)).backward()
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            device.wait()

        return time_epochs(work, run_epoch)


def plain_epochs(work: Work, workers: int, mixed: bool) -> Timing:
    multiprocessing.set_start_method(None, force=True)  # a DataLoader starts workers as usual
    device = find_device(RECIPE.precision)
    network = timm.create_model(work.backbone, num_classes=len(CLASSES)).to(device.kind)
    optimizer = torch.optim.AdamW(network.parameters(), RECIPE.lr, weight_decay=1e-4)
    frames = plain_loop.Frames(work.paths, in_turn(len(work.paths)), work.size, augmented=True)
    data = plain_loop.loader(frames, RECIPE.batch_size, workers)
    precision = device.autocast if mixed else nullcontext
    return time_epochs(work, lambda: plain_loop.run_epoch(network, optimizer, data, precision))


def measure(name: str, contender: Callable[..., Timing], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        timing = process.submit(contender, *arguments).result()
    speed, first = timing.frames_per_second, timing.first_epoch_seconds
    print(f"  {name}: {speed:,.1f} frames a second, after a first epoch of {first:.0f} s")
    return speed


def compare(work: Work, worker_counts: list[int], compiles: bool) -> None:
    print(f"{work.backbone} at {work.size} px, {len(work.paths):,} frames an epoch")
    alone = measure("the steps alone", steps_alone, work, False)
    ours = measure("rankshift", rankshift_epochs, work)
    plain = {n: measure(f"plain, {n} workers", plain_epochs, work, n, False) for n in worker_counts}
    best = max(plain, key=plain.__getitem__)
    # A faster step may need more workers to feed it.
    mixed = max(
        measure(f"plain with autocast, {n} workers", plain_epochs, work, n, True)
        for n in worker_counts
        if n >= best
    )
    print(f"rankshift, share of the steps' own speed: {ours / alone:.2f} (target 0.90)")
    print(f"rankshift, times the plain loop's speed: {ours / plain[best]:.2f} (target above 1)")
    print(f"rankshift, times its speed with autocast: {ours / mixed:.2f}")
    if compiles:
        try:
            compiled = measure("the steps alone, compiled", steps_alone, work, True)
            print(f"torch.compile, times the eager speed: {compiled / alone:.2f}")
        except Exception as error:  # such as a machine without a C compiler
            print(f"torch.compile failed: {first_line(error)}")


def main() -> None:
    cores = os.cpu_count() or 1
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbones", nargs="*", default=BACKBONES, metavar="BACKBONE")
    parser.add_argument("--frames", type=int, default=3200, help="in an epoch")
    parser.add_argument("--seconds", type=float, default=10, help="at least, for each contender")
    parser.add_argument("--workers", type=int, action="append", help="the plain loop's, to try")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    if arguments.frames <= 0 or arguments.frames % RECIPE.batch_size:
        parser.error(f"--frames must be a multiple of the batch size, {RECIPE.batch_size}")
    if unknown := [name for name in arguments.backbones if not timm.is_model(name)]:
        parser.error(f"timm has no backbone '{unknown[0]}'")
    workers = arguments.workers or sorted({min(count, cores) for count in (4, 8, 16)})
    # So that a run which is cut short shows its part.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    print(f"{find_device(RECIPE.precision).describe()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(folder, "compiled"))
        paths = draw(Path(folder), arguments.frames, 336, 336)
        for backbone in arguments.backbones:
            compare(Work(backbone, paths, arguments.seconds), workers, not arguments.no_compile)


if __name__ == "__main__":
    main()
