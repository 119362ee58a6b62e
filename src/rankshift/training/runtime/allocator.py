"""Keeping freed memory between training steps. Importing this does not import torch.

glibc returns every large block to the system, so each step on a CPU would page-fault all its
activations in again. `mallopt` prevents that, but glibc can't report its settings, so they can't
be restored exactly. They are therefore changed only in processes that rankshift starts.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# mallopt's parameters, from malloc.h
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
REUSING = {MMAP_MAX: 0, TRIM_THRESHOLD: 2**31 - 1}
# The values that glibc adapts to by itself when a program allocates large arrays.
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 2**25, TRIM_THRESHOLD: 2**26}

_tuning_allowed = False


def allow_allocator_tuning() -> None:
    """For entry points only: lets `reusing_memory` change this process's allocator."""
    global _tuning_allowed
    _tuning_allowed = True


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keeps freed memory during the block. Does nothing without `allow_allocator_tuning`."""
    if not _tuning_allowed or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in REUSING.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in USUAL.items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
