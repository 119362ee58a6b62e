"""Training on a CPU that is idle, and beside other busy processes, by how its threads wait.

    python benchmarks/busy_machine.py [--size PX] [--frames N] [--seconds N] [--busy N]...

Each contender trains ResNet-18 in a process of its own, and they take turns, an epoch at a time.
They differ only in how their idle threads wait. A round doesn't count if processes other than
the benchmark's took over a tenth of a core.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil
from training import Lap, Runner, draw, in_turn, make_job, rankshift_training

from rankshift.config.recipes import Recipe
from rankshift.training.fit.job import Backbone
from rankshift.training.runtime.device_choice import using_device
from rankshift.training.runtime.idle_threads import SECONDS_BETWEEN_LOOKS, WAITING_VARIABLES

DEFAULT, PASSIVE, OURS = "PyTorch's default", "passive", "rankshift"
# With either variable, rankshift leaves the waiting to OpenMP. That count is OpenMP's default.
VARIABLES = {
    DEFAULT: {"GOMP_SPINCOUNT": "300000"},
    PASSIVE: {"OMP_WAIT_POLICY": "PASSIVE"},
    OURS: {},
}
MAX_FOREIGN_CORES = 0.1


def epochs(paths: list[Path], size: int, lap: Lap) -> None:
    # A save would fall into some contenders' epochs only.
    with patch("rankshift.training.fit.resume.StateSaver.save_if_due"):
        backbone = Backbone("resnet18", pretrained=False, size=size)
        job = make_job(backbone, Recipe(epochs=9999), [(paths, in_turn(len(paths)))])
        rankshift_training(job, lambda _: lap())


def start(name: str, paths: list[Path], size: int) -> Runner:
    with patch.dict(os.environ), using_device("cpu"):
        for variable in WAITING_VARIABLES:
            os.environ.pop(variable, None)
        os.environ.update(VARIABLES[name])
        return Runner(partial(epochs, paths, size))


def spin() -> None:
    while True:
        pass


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=spin, daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


def foreign_seconds() -> float:
    """The processor time of everything but this process and its children."""
    machine, parent = psutil.cpu_times(), psutil.Process()
    ours = sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))
    return machine.user + machine.nice + machine.system - ours


def undisturbed_rounds(runners: dict[str, Runner], seconds: float) -> list[dict[str, float]]:
    """Each round's seconds per epoch, by contender."""
    rounds, names, end = [], list(runners), time.monotonic() + seconds
    while (started := time.monotonic()) < end:
        names, foreign = [*names[1:], names[0]], foreign_seconds()
        laps = {}
        for name in names:
            time.sleep(2 * SECONDS_BETWEEN_LOOKS)  # or the last turn would count as other work
            laps[name] = runners[name].lap()[0]
        if foreign_seconds() - foreign <= MAX_FOREIGN_CORES * (time.monotonic() - started):
            rounds.append(laps)
    return rounds


def report(busy: int, rounds: list[dict[str, float]], frames: int) -> None:
    print(f"{busy} busy processes, {len(rounds)} undisturbed rounds")
    if len(rounds) < 2:
        print("  Too few: stop other work, or raise --seconds.", flush=True)
        return
    for name in sorted(rounds[0]):
        speed = statistics.median(frames / laps[name] for laps in rounds)
        low, median, high = statistics.quantiles((laps[name] / laps[OURS] for laps in rounds), n=4)
        ratio = f"; {OURS} runs at {median:.2f} times that (quartiles {low:.2f} and {high:.2f})"
        print(f"  {name}: {speed:.0f} frames a second{'' if name == OURS else ratio}", flush=True)


def main() -> None:
    cores = os.cpu_count() or 1
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--frames", type=int, default=64, help="in an epoch")
    parser.add_argument("--seconds", type=float, default=90, help="for each number of processes")
    parser.add_argument("--busy", type=int, action="append", help="numbers of busy processes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = draw(Path(folder), arguments.frames, 336, 336)
        runners = {name: start(name, paths, arguments.size) for name in (DEFAULT, PASSIVE, OURS)}
        for busy in arguments.busy or sorted({0, cores // 2, cores}):
            with busy_processes(busy):
                report(busy, undisturbed_rounds(runners, arguments.seconds), len(paths))
        for runner in runners.values():
            runner.stop()


if __name__ == "__main__":
    main()
