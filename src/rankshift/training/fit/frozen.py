"""Running the frozen first layers of a network once per image, not once per epoch.

No architecture is known here. The network is split at the input of a module that contains its
first trainable layer, and a split is used only if a probe shows that no skip connection crosses it.
"""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.training.runtime.devices import Device


class _StopForward(Exception):
    """Ends a forward pass early, carrying what was computed."""


def input_of(network: nn.Module, module: nn.Module, images: Tensor) -> Any:
    """Runs the network only as far as `module`."""

    def stop(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        raise _StopForward(arguments[0] if arguments else None)

    with module.register_forward_pre_hook(stop):
        try:
            network(images)
        except _StopForward as stopped:
            return stopped.args[0]
    return None


@dataclass(frozen=True)
class FrozenPrefix:
    """The layers of `network` that run before the module `entry`."""

    network: nn.Module
    entry: nn.Module
    # One image, to run the network's forward method up to the entry. None if the entry is last.
    dummy: Tensor | None
    item_bytes: int

    def frozen_part(self, images: Tensor) -> Tensor:
        return input_of(self.network, self.entry, images)

    def trainable_part(self, features: Tensor) -> Tensor:
        if self.dummy is None:
            return self.entry(features)
        with self.entry.register_forward_pre_hook(lambda _, inputs: (features, *inputs[1:])):
            return self.network(self.dummy)


def find_frozen_prefix(network: nn.Module, size: int, device: Device) -> FrozenPrefix | None:
    """The longest run of frozen layers whose output is all that the later layers need."""
    network.eval()
    probe = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    probe = probe.to(device.kind, memory_format=device.layout)
    path, expected = _first_trainable_module(network, probe)
    while path:
        entry = network.get_submodule(path)
        path = path.rpartition(".")[0]
        with torch.enable_grad():
            features = input_of(network, entry, probe)
        if not isinstance(features, Tensor) or features.requires_grad or len(features) != 2:
            continue
        if features.shape == probe.shape:
            return None  # nothing is saved
        # NaN shows a skip connection even where a weight of zero would hide it today.
        for dummy in (None, torch.full_like(probe[:1], torch.nan)):
            if _reproduces(FrozenPrefix(network, entry, dummy, 0), features, expected):
                zeros = None if dummy is None else torch.zeros_like(dummy)
                return FrozenPrefix(network, entry, zeros, features[0].nbytes)
    return None


@torch.no_grad()
def _first_trainable_module(network: nn.Module, probe: Tensor) -> tuple[str, Tensor]:
    called: list[str] = []
    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if any(parameter.requires_grad for parameter in module.parameters(recurse=False)):
                hook = module.register_forward_pre_hook(lambda *_, name=name: called.append(name))
                hooks.enter_context(hook)
        output = network(probe)
    return called[0] if called else "", output


@torch.no_grad()
def _reproduces(prefix: FrozenPrefix, features: Tensor, expected: Tensor) -> bool:
    try:
        output = prefix.trainable_part(features.clone())
        return output.shape == expected.shape and torch.allclose(output, expected, 1e-4, 1e-6)
    except (RuntimeError, TypeError, ValueError, AssertionError, AttributeError):
        return False


def cache_features(
    batches: Iterable[Tensor], folder: Path
) -> tuple[NDArray[np.uint8], Callable[[Tensor], Tensor]]:
    """Writes features to a memory-mapped temporary file.

    Returns its rows of bytes, and a function that turns some of them back into features.
    """
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    with tempfile.TemporaryFile(dir=folder) as stream:
        for batch in batches:
            # As bytes, since NumPy has no bfloat16.
            stream.write(batch.contiguous().view(torch.uint8).cpu().numpy().data)
            count += len(batch)
        stream.flush()
        rows = np.asarray(np.memmap(stream, np.uint8, "r")).reshape(count, -1)
    dtype, shape = batch.dtype, batch.shape[1:]
    channels_last = batch.ndim == 4 and not batch.is_contiguous() and batch.stride(1) == 1
    layout = torch.channels_last if channels_last else torch.contiguous_format

    def as_features(content: Tensor) -> Tensor:
        return content.view(dtype).view(-1, *shape).contiguous(memory_format=layout)

    return rows, as_features
