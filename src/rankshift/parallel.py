"""Spreads work over the cores, in forked processes that start with all of the caller's data.

Only rankshift's own commands fork, and only on Linux: a notebook or a macOS process may not
survive it. Results are the same either way.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from rankshift.errors import StageError

MOST_PROCESSES = 4  # beyond which the serial steps dominate, and memory grows
MIN_ITEMS = 4

T = TypeVar("T")
R = TypeVar("R")
_may_fork: ContextVar[bool] = ContextVar("may_fork", default=False)
_work: Callable[[int], Any]  # in a forked process


@contextmanager
def allowing_processes() -> Iterator[None]:
    token = _may_fork.set(True)
    try:
        yield
    finally:
        _may_fork.reset(token)


def process_count() -> int:
    """The usable cores, or fewer if OMP_NUM_THREADS says so."""
    if not _may_fork.get() or sys.platform != "linux":
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(
        len(os.sched_getaffinity(0)),
        int(limit) if limit.isdecimal() else MOST_PROCESSES,
        MOST_PROCESSES,
    )


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """As `map`, for a function whose only effect is its result, which is pickled, or a file."""
    if (count := process_count()) < 2 or len(items) < MIN_ITEMS:
        yield from map(function, items)
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    def work(index: int) -> R:
        return function(items[index])

    pool = ProcessPoolExecutor(count, get_context("fork"), _start, (work, os.getpid()))
    try:
        yield from pool.map(_run, range(len(items)))
    except BrokenProcessPool:
        raise StageError(
            "a process of the analysis was killed, most likely for lack of memory\n"
            "  Set OMP_NUM_THREADS=1 to use one process."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[int], Any], parent: int) -> None:
    import ctypes
    import signal

    from threadpoolctl import threadpool_limits

    global _work
    _work = work
    _may_fork.set(False)
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it
    # PR_SET_PDEATHSIG: an orphan would wait for ever, and hold the study's locks.
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _run(index: int) -> Any:
    return _work(index)
