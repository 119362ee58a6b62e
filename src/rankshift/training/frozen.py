"""Running the frozen start of a network once per image, not once per epoch.

No architecture is known here. The network is cut at the input of a module around its first
learning layer, and a cut is used only once a probe has shown that nothing bypasses it.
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

from rankshift.training.devices import Device


class _Reached(Exception):
    """Ends a forward pass early, carrying what was computed."""


def input_of(network: nn.Module, module: nn.Module, images: Tensor) -> Any:
    """Runs the network only as far as `module`."""

    def stop(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        raise _Reached(arguments[0] if arguments else None)

    with module.register_forward_pre_hook(stop):
        try:
            network(images)
        except _Reached as reached:
            return reached.args[0]
    return None


@dataclass(frozen=True)
class Cut:
    network: nn.Module
    entry: nn.Module
    # One image that drives the network's own code up to the entry. None if the entry is last.
    blank: Tensor | None
    item_bytes: int

    def before(self, images: Tensor) -> Tensor:
        return input_of(self.network, self.entry, images)

    def after(self, features: Tensor) -> Tensor:
        if self.blank is None:
            return self.entry(features)
        with self.entry.register_forward_pre_hook(lambda _, given: (features, *given[1:])):
            return self.network(self.blank)


def find_cut(network: nn.Module, size: int, device: Device) -> Cut | None:
    """The latest place that only frozen layers lead to, and that everything passes through."""
    network.eval()
    probe = torch.randn(2, 3, size, size, generator=torch.Generator().manual_seed(0))
    probe = probe.to(device.kind, memory_format=device.layout)
    path, expected = _first_to_learn(network, probe)
    while path:
        entry = network.get_submodule(path)
        path = path.rpartition(".")[0]
        with torch.enable_grad():
            features = input_of(network, entry, probe)
        if not isinstance(features, Tensor) or features.requires_grad or len(features) != 2:
            continue
        if features.shape == probe.shape:
            return None  # nothing is saved
        # NaN shows a bypass even where a weight of zero would hide it today.
        for blank in (None, torch.full_like(probe[:1], torch.nan)):
            if _gives(Cut(network, entry, blank, 0), features, expected):
                zeros = None if blank is None else torch.zeros_like(blank)
                return Cut(network, entry, zeros, features[0].nbytes)
    return None


@torch.no_grad()
def _first_to_learn(network: nn.Module, probe: Tensor) -> tuple[str, Tensor]:
    names = {module: name for name, module in network.named_modules()}
    called: list[str] = []
    with ExitStack() as hooks:
        for module in names:
            if any(parameter.requires_grad for parameter in module.parameters(recurse=False)):
                note = module.register_forward_pre_hook(lambda own, _: called.append(names[own]))
                hooks.enter_context(note)
        output = network(probe)
    return called[0] if called else "", output


@torch.no_grad()
def _gives(cut: Cut, features: Tensor, expected: Tensor) -> bool:
    try:
        found = cut.after(features.clone())
    except (RuntimeError, TypeError, ValueError, AssertionError):
        return False
    return (
        isinstance(found, Tensor)
        and found.shape == expected.shape
        and torch.allclose(found, expected, rtol=1e-4, atol=1e-6)
    )


def spill(
    batches: Iterable[Tensor], folder: Path, device: Device
) -> Callable[[NDArray[np.int64]], Tensor]:
    """Keeps features in a mapped file without a name, and returns a function to fetch them."""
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

    def fetch(indices: NDArray[np.int64]) -> Tensor:
        features = device.tensor(rows[indices]).view(dtype).view(-1, *shape)
        return features.contiguous(memory_format=layout)

    return fetch
