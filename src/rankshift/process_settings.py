"""Settings of the whole process: its environment, its loggers and its garbage collector."""

import atexit
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def temporary_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets `variables`. Afterwards restores os.environ, also what libraries set in the block."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with temporary_environment({}):  # the library sets a variable on import
        from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        yield


@contextmanager
def quiet_logger(name: str, level: int = logging.ERROR) -> Iterator[None]:
    """Lets the logger `name` show only `level` and above, and restores its level afterwards."""
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


@contextmanager
def delayed_interrupt() -> Iterator[None]:
    """Holds Ctrl-C back until the block has ended."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets it
        yield
        return
    received = []
    before = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if received:
            signal.raise_signal(signal.SIGINT)


def reduce_gc_overhead() -> None:
    """Changes the collector for good, so only the entry points of our processes may call it.

    It would walk the modules of torch and MLflow again and again, then once more on the way out.
    """
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
