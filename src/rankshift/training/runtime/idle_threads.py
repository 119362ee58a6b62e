"""Keeping PyTorch's idle threads from spinning while other processes need the cores.

GNU OpenMP's threads spin for milliseconds after each operation. That is fastest on an idle machine,
but on a busy one it keeps the thread which they wait for from its core. No fixed setting suits
both, and OpenMP reads its settings only once. But, as its manual says under GOMP_SPINCOUNT, it
spins only 100 times while it has more threads than there are cores. So spare threads, which sleep,
are kept for as long as the machine is busy. How threads wait changes no result.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch

WAITING_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")
SECONDS_BETWEEN_LOOKS = 0.25
TOLERATED_CORES = 0.3  # of other work, beyond the cores that our threads leave free
PARALLEL_ELEMENTS = 2**17  # PyTorch shares an operation among its threads from 2**15 on


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Watches the machine's load during the block, unless the user has set how threads wait."""
    threads = torch.get_num_threads()
    if sys.platform != "linux" or threads == 1 or any(map(os.environ.get, WAITING_VARIABLES)):
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(threads, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(threads: int, done: threading.Event) -> None:
    cores = set(psutil.Process().cpu_affinity())
    # Each team adds all of its threads but the first to OpenMP's count.
    spare_teams = math.ceil((len(cores) + 1 - threads) / (threads - 1))
    with ExitStack() as spares:
        has_spares, then, used_then = False, time.monotonic(), _used_by_others(cores)
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            now, used = time.monotonic(), _used_by_others(cores)
            is_busy = (used - used_then) / (now - then) > len(cores) - threads + TOLERATED_CORES
            if is_busy and not has_spares:
                spares.enter_context(_sleeping_teams(spare_teams))
            elif not is_busy:
                spares.close()
            has_spares, then, used_then = is_busy, now, used


def _used_by_others(cores: set[int]) -> float:
    """Seconds that other processes have run on these cores, from an arbitrary start."""
    times = (core for number, core in enumerate(psutil.cpu_times(percpu=True)) if number in cores)
    return sum(core.user + core.nice + core.system for core in times) - time.process_time()


@contextmanager
def _sleeping_teams(count: int) -> Iterator[None]:
    """OpenMP keeps a team for each thread that has run a parallel operation, until that ends."""
    release = threading.Event()

    def hold_a_team() -> None:
        torch.ones(PARALLEL_ELEMENTS, device="cpu")
        release.wait()

    holders = [threading.Thread(target=hold_a_team, daemon=True) for _ in range(count)]
    for holder in holders:
        holder.start()
    try:
        yield
    finally:
        release.set()
        for holder in holders:
            holder.join()
