"""Training's speed and memory, beside a plain PyTorch loop and beside the ceiling.

    python benchmarks/training.py [ROW]... [--long] [--scale N] [--workers N]

Rows: ceiling, plain, plain-augmented, warm-up, memory, same, compile. They are sized for two
idle cores. Without a row it runs plain and warm-up, or all of them with --long, which also times
three epochs instead of two, and tries more numbers of workers for the plain loop. Each contender
has a separate process, and they take turns.
On a busy machine set OMP_NUM_THREADS=1 and read the processor time. gpu_epochs.py has the rows
that are sized for a GPU.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import plain_loop
import psutil
import timm
import torch
import torchvision
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from rankshift import progress
from rankshift.config.recipes import Recipe
from rankshift.files import file_hash
from rankshift.training.fit.job import Backbone, Examples, Job, Media
from rankshift.training.fit.loop import train
from rankshift.training.inference.prediction import predict
from rankshift.training.runtime.allocator import allow_allocator_tuning, reusing_memory
from rankshift.training.runtime.devices import find_device

Lap = Callable[[], None]  # ends a timed stretch, and waits for this contender's next turn
Contender = Callable[[Lap], None]
CLASSES = tuple("abcd")
DEVICE = find_device().kind
WORKER_COUNTS = sorted({0, 1, 2, min(os.cpu_count() or 1, 8)})
PRECISIONS = tuple(dict.fromkeys(("float32", find_device("auto").precision)))
AUGMENTED = {"geometric": True, "photometric": "color_jitter"}

progress.SECONDS_BETWEEN_LINES = 10**9  # its estimates would count the others' turns
allow_allocator_tuning()  # as the rankshift command does


@dataclass(frozen=True)
class Options:
    scale: float
    workers: list[int]
    rounds: int

    def frames(self, usual: int) -> int:
        return max(2, round(usual * self.scale))


def draw(folder: Path, count: int, width: int, height: int) -> list[Path]:
    """Smooth colours with grain, faintly tinted by class."""
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        coarse = rng.integers(30, 190, (8, 8, 3), np.uint8)
        coarse += 20 * np.eye(4, 3, dtype=np.uint8)[number % 4]
        smooth = np.asarray(Image.fromarray(coarse).resize((width, height)))
        grain = rng.integers(0, 8, (height, width, 1), np.uint8)
        Image.fromarray(smooth + grain).save(path, quality=90)
    return paths


def in_turn(count: int) -> list[int]:
    return [number % len(CLASSES) for number in range(count)]


def make_job(
    backbone: Backbone,
    recipe: Recipe,
    subsets: list[tuple[list[Path], list[int]]],
    seed: int = 0,
) -> Job:
    examples = [
        Examples(Media(tuple(paths), tuple(map(file_hash, paths))), tuple(map(str, labels)))
        for paths, labels in subsets
    ]
    classes = tuple(map(str, sorted(set(subsets[0][1]))))
    validation = examples[1] if len(examples) > 1 else None
    return Job("benchmark", backbone, recipe, seed, classes, examples[0], validation)


def rankshift_training(job: Job, on_epoch: Any = None, predict_on: Any = None) -> Any:
    with tempfile.TemporaryDirectory() as name:
        checkpoint, cache = Path(name, "model.safetensors"), Path(name, "cache")
        train(job, checkpoint, Path(name, "scratch"), cache, on_epoch)
        return predict(checkpoint, predict_on, cache) if predict_on else None


def rankshift_epochs(paths: list[Path], settings: dict[str, Any], lap: Lap) -> None:
    backbone = Backbone("resnet18", pretrained=False, size=224)
    job = make_job(backbone, Recipe(epochs=99, **settings), [(paths, in_turn(len(paths)))])
    rankshift_training(job, lambda _: lap())


@reusing_memory()
def ceiling_epochs(count: int, compiled: bool, lap: Lap) -> None:
    """Our steps alone, with our layout, precision, optimiser and allocator."""
    device = find_device("auto")
    network = device.move(timm.create_model("resnet18", num_classes=len(CLASSES)))
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    forward = torch.compile(network) if compiled else network
    images = torch.randn(count, 3, 224, 224).to(DEVICE, memory_format=device.layout)
    labels = torch.tensor(in_turn(count), device=DEVICE)
    while True:
        lap()
        for inputs, truth in zip(images.split(32), labels.split(32), strict=True):
            with device.autocast():
                logits = forward(inputs)
            torch.nn.functional.cross_entropy(logits.float(), truth).backward()
            optimizer.step()
            optimizer.zero_grad()
        device.wait()


def plain_epochs(paths: list[Path], workers: int, augmented: bool, lap: Lap) -> None:
    network = timm.create_model("resnet18", num_classes=len(CLASSES)).to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, weight_decay=1e-4)
    frames = plain_loop.Frames(paths, in_turn(len(paths)), 224, augmented)
    data = plain_loop.loader(frames, 32, workers)
    while True:
        lap()
        plain_loop.run_epoch(network, optimizer, data)


def rankshift_warm_up(training: list[Path], validation: list[Path], lap: Lap) -> None:
    recipe = Recipe(
        epochs=10,
        head_epochs=10,
        batch_size=40,
        optimizer="adam",
        lr=1e-3,
        class_weights=True,
        normalize="training_set",
        keep="best",
    )
    backbone = Backbone("torchvision/resnet18", pretrained=False, size=224)
    subsets = [(paths, in_turn(len(paths))) for paths in (training, validation)]
    while True:
        lap()
        rankshift_training(make_job(backbone, recipe, subsets))


def plain_warm_up(training: list[Path], validation: list[Path], workers: int, lap: Lap) -> None:
    network = torchvision.models.resnet18(num_classes=len(CLASSES)).to(DEVICE).eval()
    network.requires_grad_(False).fc.requires_grad_(True)
    optimizer = torch.optim.Adam(network.fc.parameters(), 1e-3)
    data, held_out = (
        plain_loop.loader(plain_loop.Frames(paths, in_turn(len(paths)), 224), 40, workers)
        for paths in (training, validation)
    )
    while True:
        lap()
        plain_loop.run_epoch(network, optimizer, data)
        plain_loop.probabilities(network, held_out)


def clocks() -> np.ndarray:
    """Seconds on the wall, and on the processor for this process and its workers."""
    parent = psutil.Process()
    used = sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))
    return np.array([time.perf_counter(), used])


def serve(contender: Contender, pipe: Connection) -> None:
    multiprocessing.set_start_method(None, force=True)  # a DataLoader starts workers as usual
    started = clocks()

    def lap() -> None:
        nonlocal started
        pipe.send(clocks() - started)
        if not pipe.recv():
            raise SystemExit
        started = clocks()

    contender(lap)


class Runner:
    """A contender in its own process. Its first lap, which sets it up, runs at once."""

    def __init__(self, contender: Contender) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=serve, args=(contender, other))
        self.process.start()
        other.close()
        self.pipe.recv()

    def lap(self) -> np.ndarray:
        self.pipe.send(True)
        return self.pipe.recv()

    def stop(self) -> None:
        self.pipe.send(False)
        self.process.join()


def race(contenders: dict[str, Contender], rounds: int) -> dict[str, np.ndarray]:
    """Each contender's best lap."""
    runners = {name: Runner(contender) for name, contender in contenders.items()}
    laps = np.array([[runner.lap() for runner in runners.values()] for _ in range(rounds)])
    for (name, runner), times in zip(runners.items(), laps.transpose(1, 0, 2), strict=True):
        runner.stop()
        print(f"  {name}:", ", ".join(f"{wall:.1f} s ({used:.1f})" for wall, used in times))
    return dict(zip(runners, laps.min(axis=0), strict=True))


def report(what: str, ratios: np.ndarray, target: str) -> None:
    print(f"{what}: {ratios[0]:.2f} (processor time {ratios[1]:.2f}; target {target})", flush=True)


def ceiling(folder: Path, options: Options) -> None:
    paths = draw(folder, options.frames(256), 336, 336)
    best = race(
        {
            "ceiling": partial(ceiling_epochs, len(paths), False),
            "rankshift": partial(rankshift_epochs, paths, {}),
            "rankshift, augmented": partial(rankshift_epochs, paths, AUGMENTED),
        },
        rounds=options.rounds,
    )
    for name in ("rankshift", "rankshift, augmented"):
        report(f"{name}, share of the ceiling's speed", best["ceiling"] / best[name], "0.90")


def plain(folder: Path, options: Options, augmented: bool = False) -> None:
    paths = draw(folder, options.frames(128), 336, 336)
    settings = AUGMENTED if augmented else {}
    plain_runs = {
        f"plain, {n} workers": partial(plain_epochs, paths, n, augmented) for n in options.workers
    }
    rankshift_runs = {
        p: partial(rankshift_epochs, paths, settings | {"precision": p}) for p in PRECISIONS
    }
    best = race({**plain_runs, **rankshift_runs}, rounds=options.rounds)
    fastest = np.min([best[name] for name in plain_runs], axis=0)
    for name in rankshift_runs:
        what = f"{name}{', augmented' if augmented else ''}, times the plain loop's speed"
        report(what, fastest / best[name], "1.2" if name == "float32" else "2")


def warm_up(folder: Path, options: Options) -> None:
    paths = draw(folder, options.frames(96), 1350, 1080)
    subsets = paths[: options.frames(80)], paths[options.frames(80) :]
    plain_runs = [Runner(partial(plain_warm_up, *subsets, workers)) for workers in options.workers]
    firsts = [runner.lap() for runner in plain_runs]
    fastest = int(np.argmin([wall for wall, _ in firsts]))
    rankshift_run = Runner(partial(rankshift_warm_up, *subsets))
    plain_time = firsts[fastest] + sum(plain_runs[fastest].lap() for _ in range(4))
    rankshift_time = rankshift_run.lap()
    plain_time += sum(plain_runs[fastest].lap() for _ in range(5))
    print(f"  plain, {options.workers[fastest]} workers: {plain_time[0]:.1f} s")
    print(f"  rankshift: {rankshift_time[0]:.1f} s")
    report("ten warm-up epochs, times the plain loop's speed", plain_time / rankshift_time, "5")
    for runner in (*plain_runs, rankshift_run):
        runner.stop()


def peak_memory(paths: list[Path]) -> float:
    """In MB, without mapped files where the system tells them apart."""
    backbone = Backbone("test_resnet", pretrained=False, size=32)
    recipe = Recipe(epochs=3, head_epochs=2, batch_size=128, normalize="training_set")
    job = make_job(backbone, recipe, [(paths, in_turn(len(paths)))])
    training = threading.Thread(target=rankshift_training, args=(job,))
    training.start()
    peak, process = 0, psutil.Process()
    while training.is_alive():
        memory = process.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    return peak / 1e6


def memory(folder: Path, options: Options) -> None:
    paths = draw(folder, options.frames(50_000), 32, 32)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        few, many = pool.map(peak_memory, [paths[::10], paths], chunksize=1)
    print(f"  {len(paths) // 10:,} frames: {few:.0f} MB; {len(paths):,}: {many:.0f} MB")
    print(f"peak memory with ten times the frames: {many / few:.2f} (target: flat)")


def same(folder: Path, options: Options) -> None:
    count = options.frames(256)
    reference = Path(os.environ.get("RANKSHIFT_REFERENCE_DATA", folder))
    paths = sorted(reference.glob("kvasir-capsule-sample/labelled_images/*/*.jpg"))
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1].tolist()
    print(
        f"  {'Kvasir-Capsule' if paths else 'drawn'} frames, {count} to train and as many to score"
    )
    if not paths:
        paths, labels = draw(folder, 2 * count, 336, 336), in_turn(2 * count)
    chosen = np.random.default_rng(0).permutation(len(paths))[: 2 * count].reshape(2, -1)
    subsets = [([paths[n] for n in subset], [labels[n] for n in subset]) for subset in chosen]
    backbone = Backbone("resnet18.a1_in1k", size=64)
    scores: dict[str, list[tuple[float, float]]] = {n: [] for n in ("plain", *PRECISIONS)}
    for seed in range(5):
        outputs = {}
        for precision in PRECISIONS:
            job = make_job(
                backbone, Recipe(epochs=3, lr=1e-3, precision=precision), subsets[:1], seed
            )
            scored = make_job(backbone, job.recipe, subsets[1:]).train.media
            outputs[precision] = rankshift_training(job, predict_on=scored)
        torch.manual_seed(seed)
        network = timm.create_model(backbone.name, True, num_classes=len(job.classes)).to(DEVICE)
        optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-4)
        data, held_out = (plain_loop.Frames(*subset, 64) for subset in subsets)
        for _ in range(3):
            plain_loop.run_epoch(network, optimizer, plain_loop.loader(data, 32))
        in_order = plain_loop.loader(held_out, 32, shuffle=False)
        outputs["plain"] = plain_loop.probabilities(network, in_order).numpy()
        for name, probabilities in outputs.items():
            f1 = f1_score(subsets[1][1], probabilities.argmax(axis=1), average="macro")
            scores[name].append(
                (f1, roc_auc_score(subsets[1][1], probabilities, multi_class="ovr"))
            )
    for column, metric in enumerate(("macro F1", "mAUROC")):
        for precision in PRECISIONS:
            baseline, values = ([seed[column] for seed in scores[n]] for n in ("plain", precision))
            inside = min(baseline) <= statistics.mean(values) <= max(baseline)
            print(
                f"{metric} over 5 seeds: {precision} {spread(values)}, plain {spread(baseline)}; "
                f"our mean is {'within' if inside else 'OUTSIDE'} the plain loop's range"
            )


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def compiled(folder: Path, options: Options) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
    modes = {"eager": False, "compiled": True}
    best = race(
        {n: partial(ceiling_epochs, options.frames(128), on) for n, on in modes.items()}, rounds=4
    )
    report("torch.compile, times the eager speed", best["eager"] / best["compiled"], "none")


ROWS: dict[str, Callable[[Path, Options], None]] = {
    "ceiling": ceiling,
    "plain": plain,
    "plain-augmented": partial(plain, augmented=True),
    "warm-up": warm_up,
    "memory": memory,
    "same": same,
    "compile": compiled,
}
DEFAULT_ROWS = ("plain", "warm-up")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--long", action="store_true", help="more rows, epochs and contenders")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of frames")
    parser.add_argument("--workers", type=int, action="append", help="the plain loop's, to try")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown row '{min(unknown)}'. Choose from: {', '.join(ROWS)}")
    workers = WORKER_COUNTS if arguments.long else [0, WORKER_COUNTS[-1]]
    options = Options(arguments.scale, arguments.workers or workers, 3 if arguments.long else 2)
    print(f"{DEVICE}, {torch.get_num_threads()} threads, torch {torch.__version__}", flush=True)
    for row in arguments.rows or (ROWS if arguments.long else DEFAULT_ROWS):
        with tempfile.TemporaryDirectory() as folder:
            ROWS[row](Path(folder), options)


if __name__ == "__main__":
    main()
