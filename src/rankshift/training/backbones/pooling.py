"""The adaptive pool of VGG and AlexNet, in a form that is repeatable on a GPU.

PyTorch's own has no deterministic backward pass on CUDA, unless its output is a single pixel.
"""

import torch
from torch import Tensor, nn


class RepeatableAdaptivePool(nn.Module):
    """Equals `nn.AdaptiveAvgPool2d`, for images (items, channels, height, width)."""

    def __init__(self, output_size: tuple[int, int]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] == self.output_size:  # at 224 px
            return images
        if images.is_cpu:
            return nn.functional.adaptive_avg_pool2d(images, self.output_size)
        return pool_by_products(images, self.output_size)


def pool_by_products(images: Tensor, output_size: tuple[int, int]) -> Tensor:
    rows = _windows(images.shape[2], output_size[0], images)
    columns = _windows(images.shape[3], output_size[1], images)
    return rows @ images @ columns.T / (rows.sum(1)[:, None] * columns.sum(1))


def _windows(inputs: int, outputs: int, like: Tensor) -> Tensor:
    """(outputs, inputs): 1 where the two overlap, once both are stretched to the same length."""
    starts = torch.arange(inputs, device=like.device) * outputs
    windows = torch.arange(outputs, device=like.device)[:, None] * inputs
    return ((starts < windows + inputs) & (windows < starts + outputs)).to(like.dtype)
