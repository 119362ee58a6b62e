"""Where the arithmetic runs, in which precision, and how it is made to repeat."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.training.narrow_convolutions import NarrowConvolutionsInFloat32

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    precision: str  # float32, bfloat16 or float16

    @property
    def layout(self) -> torch.memory_format:
        # Several of MPS's backward passes fail on channels-last tensors.
        return torch.contiguous_format if self.kind == "mps" else torch.channels_last

    def place(self, network: M) -> M:
        # Convolutions only: some networks reshape other weights in ways that need row order.
        for module in network.to(self.kind).modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=self.layout)
        return network

    def tensor(self, array: NDArray[Any]) -> Tensor:
        if self.kind == "cuda":
            return torch.from_numpy(array).pin_memory().to("cuda", non_blocking=True)
        # A copy is aligned alike every time, which some CPU kernels' rounding depends on.
        return torch.from_numpy(array).to(self.kind, copy=True)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        if self.precision == "float32":
            with torch.autocast("cpu", enabled=False):
                yield
            return
        guard = NarrowConvolutionsInFloat32() if self.kind == "cpu" else nullcontext()
        with torch.autocast(self.kind, getattr(torch, self.precision)), guard:
            yield

    def wait(self) -> None:
        if self.kind != "cpu":
            getattr(torch, self.kind).synchronize()


def find_device(precision: str = "float32") -> Device:
    if torch.cuda.is_available():
        kind = "cuda"
    elif torch.backends.mps.is_available():
        kind = "mps"
    else:
        kind = "cpu"
    return Device(kind, _fastest_precision(kind) if precision == "auto" else precision)


def gpu_count() -> int:
    return torch.cuda.device_count()


def _fastest_precision(kind: str) -> str:
    if kind == "cuda":
        generation = torch.cuda.get_device_capability()[0]
        return "bfloat16" if generation >= 8 else "float16" if generation == 7 else "float32"
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return "bfloat16" if kind == "cpu" and cpu_has_bfloat16() else "float32"


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def reseed(seed: int, stream: int) -> np.random.Generator:
    """Seeds torch, and returns a generator, from nothing but the two numbers.

    Each epoch is a stream of its own, so resuming needs no stored random state.
    """
    generator = np.random.default_rng([stream, seed])
    torch.manual_seed(int(generator.integers(2**63)))
    return generator


@contextmanager
def repeatable(strict: bool = False) -> Iterator[None]:
    """Deterministic kernels and true float32, leaving the caller's settings as they were.

    If `strict`, an operation that can't repeat raises. Only then does attention on CUDA
    choose its deterministic backward pass.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    mode = torch.get_deterministic_debug_mode()
    memory: Any = torch.utils.deterministic
    fills = memory.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("error" if strict else "warn")
    memory.fill_uninitialized_memory = False
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.backends.cudnn.flags(
                enabled=True, benchmark=False, deterministic=True, allow_tf32=False
            ),
        ):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        memory.fill_uninitialized_memory = fills


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception of its own.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )
