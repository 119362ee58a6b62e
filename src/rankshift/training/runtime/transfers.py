"""Copying arrays to the device without making the host wait for it."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")

BATCHES_AHEAD = 2


def to_device(array: NDArray[Any], kind: str) -> Tensor:
    """A copy of the array on a device of this kind."""
    return _send(_stage(array, kind), kind)


def _stage(array: NDArray[Any], kind: str) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if kind == "cuda" else tensor


def _send(staged: Tensor, kind: str) -> Tensor:
    # CUDA keeps pinned memory until a copy has read it. MPS may read its source after it is freed.
    if kind == "cuda":
        return staged.to(kind, non_blocking=True)
    # A copy always has the same alignment, on which some CPU kernels' rounding depends.
    return staged.to(kind, copy=True)


def all_to_device(arrays: Sequence[NDArray[np.float32]], kind: str) -> list[Tensor]:
    """Several small arrays, in one copy."""
    if kind == "cpu" or not arrays:
        return [torch.from_numpy(array) for array in arrays]
    joined = to_device(np.concatenate([array.ravel() for array in arrays]), kind)
    parts = joined.split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


def prefetched(
    read: Callable[[T], NDArray[Any]], batches: Iterable[T], kind: str
) -> Generator[Tensor, None, None]:
    """Each batch's array on the device, in order. For a GPU, a thread reads a few ahead."""
    if kind == "cpu":  # every core is at work on the step
        yield from (to_device(read(batch), kind) for batch in batches)
        return
    waiting: deque[Future[Tensor]] = deque()
    with ThreadPoolExecutor(1) as reader:
        for batch in batches:
            waiting.append(reader.submit(lambda batch: _stage(read(batch), kind), batch))
            if len(waiting) > BATCHES_AHEAD:
                yield _send(waiting.popleft().result(), kind)
        while waiting:
            yield _send(waiting.popleft().result(), kind)
