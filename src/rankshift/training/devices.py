"""Choosing the device and the precision, seeding, and deterministic execution."""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.errors import StageError
from rankshift.training.narrow_convolutions import NarrowConvolutionsInFloat32

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    precision: str  # float32, bfloat16 or float16
    channels_last: bool = True  # if the network can take that layout

    @property
    def layout(self) -> torch.memory_format:
        # Several of MPS's backward passes fail on channels-last tensors.
        is_usable = self.channels_last and self.kind != "mps"
        return torch.channels_last if is_usable else torch.contiguous_format

    def move(self, network: M) -> M:
        # Convolutions only: some networks reshape other weights in ways that need them contiguous.
        for module in network.to(self.kind).modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=self.layout)
        return network

    def tensor(self, array: NDArray[Any]) -> Tensor:
        if self.kind == "cuda":
            return torch.from_numpy(array).pin_memory().to("cuda", non_blocking=True)
        # A copy always has the same alignment, on which some CPU kernels' rounding depends.
        return torch.from_numpy(array).to(self.kind, copy=True)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with ExitStack() as contexts:
            if self.precision == "float32":
                contexts.enter_context(torch.autocast("cpu", enabled=False))
            else:
                contexts.enter_context(torch.autocast(self.kind, getattr(torch, self.precision)))
                if self.kind == "cpu":
                    contexts.enter_context(NarrowConvolutionsInFloat32())
            yield

    def wait(self) -> None:
        if self.kind != "cpu":
            getattr(torch, self.kind).synchronize()


def find_device(precision: str = "float32", channels_last: bool = True) -> Device:
    """The first available of CUDA, MPS and the CPU. The precision "auto" is its fastest."""
    has_mps = torch.backends.mps.is_available()
    kind = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    precision = _fastest_precision(kind) if precision == "auto" else precision
    return Device(kind, precision, channels_last)


def gpu_count() -> int:
    """The number of visible CUDA devices."""
    return torch.cuda.device_count()


def _fastest_precision(kind: str) -> str:
    if kind == "cuda":
        capability = torch.cuda.get_device_capability()[0]
        return "bfloat16" if capability >= 8 else "float16" if capability == 7 else "float32"
    # Without these instructions bfloat16 is emulated, and slower than float32.
    is_native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bfloat16" if kind == "cpu" and is_native else "float32"


def reseed(seed: int, stream: int) -> np.random.Generator:
    """Seeds the global generators, and returns a generator, from nothing but the two numbers.

    Each epoch has a separate stream, so resuming needs no stored random state.
    """
    generator = np.random.default_rng([stream, seed])
    torch.manual_seed(drawn := int(generator.integers(2**63)))
    random.seed(drawn)  # this and NumPy's are for a study's code
    np.random.seed(drawn >> 31)
    return generator


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Restores the global generators of torch, NumPy and Python."""
    kind, python, numpy = find_device().kind, random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if kind == "cpu" else [0], device_type=kind):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def deterministic(strict: bool = False) -> Iterator[None]:
    """Deterministic kernels and no TF32. Restores the caller's settings and random state.

    If `strict`, a nondeterministic operation raises. Only then does attention on CUDA
    choose its deterministic backward pass.
    """
    memory: Any = torch.utils.deterministic
    fills = memory.fill_uninitialized_memory
    with (
        keeping_random_state(),
        torch.backends.cudnn.flags(True, benchmark=False, deterministic=True, allow_tf32=False),
        ExitStack() as undo,
    ):
        if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
            os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
            undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        undo.callback(setattr, memory, "fill_uninitialized_memory", fills)
        torch.set_deterministic_debug_mode("error" if strict else "warn")
        memory.fill_uninitialized_memory = False
        yield


@contextmanager
def oom_as_error(message: str) -> Iterator[None]:
    """Turns running out of memory, on any device, into a StageError with this message."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise StageError(message) from None
        raise


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception type for it.
    messages = ("out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(text in str(error) for text in messages)
    )
