"""A workaround for the one convolution shape that PyTorch's CPU kernels get wrong in bfloat16.

With AVX-512 BF16, a strided convolution whose output is one pixel wide gives a wrong output, or
uninitialised memory for its weights' gradient, and no error (seen in PyTorch 2.14). Small images
meet that shape in a network's last stage. It costs next to nothing in float32.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

PerAxis = int | Sequence[int]


class NarrowConvolutionsInFloat32(TorchFunctionMode):
    """A mode, not a module wrapper, since some networks call `conv2d` themselves."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (_conv2d if func is torch.conv2d else func)(*args, **kwargs or {})


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    geometry: tuple[Any, ...] = (stride, padding, dilation, groups)
    margin = 0 if isinstance(padding, str) else 2 * _horizontal(padding)
    kernel_width = _horizontal(dilation) * (weight.shape[-1] - 1) + 1
    if _horizontal(stride) == 1 or input.shape[-1] + margin - kernel_width >= _horizontal(stride):
        return torch.conv2d(input, weight, bias, *geometry)
    with torch.autocast("cpu", enabled=False):
        float_bias = None if bias is None else bias.float()
        output = torch.conv2d(input.float(), weight.float(), float_bias, *geometry)
    return output.to(torch.get_autocast_dtype("cpu"))


def _horizontal(value: PerAxis) -> int:
    return value if isinstance(value, int) else value[-1]
