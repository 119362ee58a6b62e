"""Moving a network's tensors to plain arrays and back."""

from collections.abc import Collection
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.training.checkpoints.tensor_files import Arrays


def to_array(tensor: Tensor) -> NDArray[Any]:
    """A copy in row-major order, whatever the device and the layout."""
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()


def export_weights(network: nn.Module, without: Collection[str] = ()) -> dict[str, NDArray[Any]]:
    state = network.state_dict()
    return {name: to_array(tensor) for name, tensor in state.items() if name not in without}


def import_weights(network: nn.Module, arrays: Arrays) -> None:
    state = network.state_dict()
    for name, array in arrays.items():
        state[name].copy_(torch.from_numpy(array))
