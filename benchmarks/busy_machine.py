"""Training on a CPU that is idle, and beside other busy processes, by how its threads wait.

    python benchmarks/busy_machine.py [--size PX] [--frames N] [--rounds N] [--busy N]...

Each contender trains ResNet-18 in a process of its own, and they take turns, an epoch at a time.
They differ only in what OpenMP reads on import. Start it on an idle machine.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from training import Lap, Runner, draw, in_turn, make_job, rankshift_training

from rankshift.config.recipes import Recipe
from rankshift.training.device_choice import using_device
from rankshift.training.idle_threads import WAITING_VARIABLES, limit_spinning
from rankshift.training.job import Backbone

DEFAULT, PASSIVE, OURS = "PyTorch's default", "passive", "rankshift"


def epochs(paths: list[Path], size: int, lap: Lap) -> None:
    # A save would fall into some contenders' epochs only.
    with patch("rankshift.training.resume.StateSaver.save_if_due"):
        backbone = Backbone("resnet18", pretrained=False, size=size)
        job = make_job(backbone, Recipe(epochs=9999), [(paths, in_turn(len(paths)))])
        rankshift_training(job, lambda _: lap())


def start(name: str, paths: list[Path], size: int) -> Runner:
    with patch.dict(os.environ), using_device("cpu"):
        for variable in WAITING_VARIABLES:
            os.environ.pop(variable, None)
        if name == PASSIVE:
            os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        elif name == OURS:
            limit_spinning()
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


def main() -> None:
    cores = os.cpu_count() or 1
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--frames", type=int, default=128, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=7, help="five times as many when idle")
    parser.add_argument("--busy", type=int, action="append", help="numbers of busy processes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = draw(Path(folder), arguments.frames, 336, 336)
        runners = {name: start(name, paths, arguments.size) for name in (DEFAULT, PASSIVE, OURS)}
        for busy in arguments.busy or sorted({0, cores // 2, cores}):
            speeds: dict[str, list[float]] = {name: [] for name in runners}
            with busy_processes(busy):
                for _ in range(arguments.rounds * (1 if busy else 5)):
                    for name, runner in runners.items():
                        speeds[name].append(len(paths) / runner.lap()[0])
            medians = (f"{name} {statistics.median(laps):.1f}" for name, laps in speeds.items())
            print(f"{busy} busy processes, frames a second:", ", ".join(medians))
            for name in (DEFAULT, PASSIVE):
                ratios = [a / b for a, b in zip(speeds[OURS], speeds[name], strict=True)]
                low, median, high = statistics.quantiles(ratios, n=4)
                print(
                    f"  {OURS}, times the speed of {name}: {median:.2f} "
                    f"(quartiles {low:.2f} and {high:.2f})",
                    flush=True,
                )
        for runner in runners.values():
            runner.stop()


if __name__ == "__main__":
    main()
