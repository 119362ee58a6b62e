"""Choosing the device and the precision, seeding, and deterministic execution."""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.errors import InputError, StageError
from rankshift.progress import warn
from rankshift.training.runtime.device_choice import DEVICE_VARIABLE, wanted_device
from rankshift.training.runtime.hardware import installed_gpus, is_usable, why_unusable
from rankshift.training.runtime.narrow_convolutions import NarrowConvolutionsInFloat32
from rankshift.training.runtime.transfers import to_device

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    precision: str  # float32, bfloat16 or float16
    channels_last: bool = True  # if the network can take that layout

    @property
    def layout(self) -> torch.memory_format:
        # Several of MPS's backward passes fail on channels-last tensors.
        suits = self.channels_last and self.kind != "mps"
        return torch.channels_last if suits else torch.contiguous_format

    def move(self, network: M) -> M:
        # Convolutions only: some networks reshape other weights in ways that need them contiguous.
        for module in network.to(self.kind).modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=self.layout)
        return network

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return to_device(array, self.kind)

    def empty_logits(self, items: int, classes: int) -> Tensor:
        """Room for a network's outputs. Reading each batch's back would make the host wait."""
        widest = torch.float32 if self.kind == "mps" else torch.float64
        return torch.empty(items, classes, dtype=widest, device=self.kind)

    def describe(self) -> str:
        """Such as "device cuda (NVIDIA A100), precision bfloat16"."""
        if self.kind == "cpu":
            threads = torch.get_num_threads()
            detail = f"{threads} threads" if threads > 1 else "1 thread"
        else:
            detail = torch.cuda.get_device_name() if self.kind == "cuda" else "Apple GPU"
        return f"device {self.kind} ({detail}), precision {self.precision}"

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
    """The wanted device, by default the first usable of CUDA, MPS and the CPU.

    The precision "auto" is its fastest. Raises InputError if the wanted one is unusable.
    """
    wanted = wanted_device()
    if wanted != "auto" and not is_usable(wanted):
        raise InputError(
            f"the device {wanted} can't be used: {why_unusable(wanted)}\n"
            f"  Or go without it: set {DEVICE_VARIABLE}=cpu, or give `run` the flag --device cpu."
        )
    kind = _first_usable() if wanted == "auto" else wanted
    if (wanted, kind) == ("auto", "cpu"):
        _warn_of_unused_gpus()
    precision = _fastest_precision(kind) if precision == "auto" else precision
    return Device(kind, precision, channels_last)


def _first_usable() -> str:
    return next(filter(is_usable, ("cuda", "mps", "cpu")))


@cache  # once in a process
def _warn_of_unused_gpus() -> None:
    for kind, name in installed_gpus().items():
        warn(
            f"this machine has a GPU ({name}), but the CPU is used: {why_unusable(kind)}\n"
            f"  If that is what you want, set {DEVICE_VARIABLE}=cpu."
        )


def gpu_count() -> int:
    """The number of visible CUDA devices, or 0 if they won't be used."""
    is_used = wanted_device() in ("auto", "cuda") and is_usable("cuda")
    return torch.cuda.device_count() if is_used else 0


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
    # Not `find_device`: a study is also checked on a login node, which lacks the wanted GPU.
    leaves_gpu_alone = wanted_device() == "cpu" and not torch.cuda.is_initialized()
    kind = "cpu" if leaves_gpu_alone else _first_usable()
    python, numpy = random.getstate(), np.random.get_state()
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
    with keeping_random_state(), _full_float32(), ExitStack() as undo:
        for name, value in {"enabled": True, "benchmark": False, "deterministic": True}.items():
            _set_until(undo, torch.backends.cudnn, name, value)
        if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
            os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
            undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("error" if strict else "warn")
        _set_until(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)
        yield


@contextmanager
def _full_float32() -> Iterator[None]:
    """PyTorch has two sets of switches, and refuses to read the older while they disagree."""
    backends: Any = torch.backends
    cudnn, cpu = backends.cudnn, backends.mkldnn
    operations = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, cpu.matmul, cpu.conv, cpu.rnn)
    with ExitStack() as undo:
        for scope in (backends, cudnn, *operations):  # each inherits from those before it
            _set_until(undo, scope, "fp32_precision", "none")
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        try:
            allowed = cudnn.allow_tf32
        except RuntimeError:  # it disagrees with "none"
            allowed = True
        undo.callback(setattr, cudnn, "allow_tf32", allowed)
        cudnn.allow_tf32 = False
        yield


def _set_until(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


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
