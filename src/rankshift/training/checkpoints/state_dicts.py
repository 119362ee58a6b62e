"""Reading weights that other programs saved, as tensors only, and fitting them to a network."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn

from rankshift.errors import InputError
from rankshift.training.backbones.layers import head_names
from rankshift.training.checkpoints.torch_files import read_torch_file
from rankshift.training.runtime.devices import is_out_of_memory

State = Mapping[str, Tensor]


@dataclass(frozen=True)
class Mismatch:
    """How a file's tensors differ from a network's."""

    missing: list[str]
    unexpected: list[str]
    shapes: dict[str, tuple[tuple[int, ...], tuple[int, ...]]]  # the file's, then the network's

    @property
    def cause(self) -> str | None:
        if self.missing:
            return f"it lacks {len(self.missing)} tensors, such as {self.missing[0]}"
        if self.unexpected:
            return f"it has {len(self.unexpected)} tensors too many, such as {self.unexpected[0]}"
        for name, (found, needed) in sorted(self.shapes.items()):
            return f"its tensor {name} has the shape {list(found)}, not {list(needed)}"
        return None


def read_file(path: Path) -> Any:
    """The tensors and plain containers of a safetensors or PyTorch file. None if it is neither."""
    try:
        with path.open("rb") as stream:
            is_safetensors = stream.read(9)[8:] == b"{"
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Check the path.") from None
    try:
        return load_file(path) if is_safetensors else read_torch_file(path)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return None


def plain_state(content: Any) -> State:
    """The state dict at one of its usual places in a file. Empty if there is none."""
    if isinstance(content, dict):
        content = content.get("state_dict", content.get("model", content))
    if isinstance(content, dict) and all(isinstance(v, Tensor) for v in content.values()):
        return {str(key).removeprefix("module."): value for key, value in content.items()}
    return {}


def no_weights(path: Path) -> InputError:
    return InputError(
        f"{path} is damaged, or holds something other than weights\n"
        "  Give a safetensors file, or one from torch.save(model.state_dict(), FILE)."
    )


def load_exactly(network: nn.Module, state: State) -> Mismatch:
    """Loads the tensors whose names and shapes are the network's, and tells of the others."""
    shapes = {
        name: (tuple(state[name].shape), tuple(tensor.shape))
        for name, tensor in network.state_dict().items()
        if name in state and state[name].shape != tensor.shape
    }
    fitting = {name: tensor for name, tensor in state.items() if name not in shapes}
    keys = network.load_state_dict(fitting, strict=False)
    missing = [name for name in keys.missing_keys if name not in shapes]
    return Mismatch(missing, keys.unexpected_keys, shapes)


def load_without_head(network: nn.Module, state: State) -> str | None:
    """Returns why the tensors don't fit, if so. timm's loader would leave those random."""
    heads = tuple(f"{head}." for head in head_names(network))
    try:
        # timm's renames older layouts, and resizes position tables to another input size.
        module = sys.modules[type(network).__module__]
        if convert := getattr(module, "checkpoint_filter_fn", None):
            state = convert(state, network)
        last = getattr(network, "pretrained_cfg", {}).get("classifier") or ()
        replaced = tuple(f"{layer}." for layer in ([last] if isinstance(last, str) else last))
        kept = {key: value for key, value in state.items() if not key.startswith(replaced or heads)}
        mismatches = network.load_state_dict(kept, strict=False)
    except Exception as error:
        return str(error).strip().split("\n\t")[:2][-1][:200] or type(error).__name__
    missing = [key for key in mismatches.missing_keys if not key.startswith(heads + replaced)]
    extra = [key for key in mismatches.unexpected_keys if not key.startswith(heads)]
    return Mismatch(missing, extra, {}).cause
