import pytest
import torch
from timm.layers import Conv2dSame
from torch import nn

from rankshift.training.runtime.devices import Device

REDUCED = Device("cpu", "bfloat16")


def convolve(layer, width, context):
    """The output and the weights' gradient."""
    images = torch.randn(4, 24, width, width, generator=torch.Generator().manual_seed(0))
    layer.zero_grad()
    with context:
        output = layer(images.contiguous(memory_format=torch.channels_last))
    output.float().sum().backward()
    return output.detach(), layer.weight.grad.clone()


@pytest.mark.parametrize(
    ("kind", "shape", "width"),
    [
        (nn.Conv2d, {"kernel_size": 3, "stride": 2, "padding": 1}, 1),
        (nn.Conv2d, {"kernel_size": 3, "stride": 2, "padding": 1, "bias": False}, 2),
        (nn.Conv2d, {"kernel_size": 7, "stride": 4, "padding": 3}, 3),
        (nn.Conv2d, {"kernel_size": 4, "stride": 4, "padding": "valid"}, 4),
        (nn.Conv2d, {"kernel_size": 3, "stride": 2, "dilation": 2}, 6),
        (Conv2dSame, {"kernel_size": 5, "stride": 2, "groups": 24}, 2),
    ],
)
def test_a_strided_convolution_down_to_one_pixel_is_exact(kind, shape, width):
    layer = REDUCED.move(kind(24, 48, **shape))
    exact, exact_gradient = convolve(layer, width, torch.autocast("cpu", enabled=False))
    found, gradient = convolve(layer, width, REDUCED.autocast())
    assert found.shape[-1] == 1
    assert torch.equal(found, exact.bfloat16())
    assert torch.equal(gradient, exact_gradient)


@pytest.mark.parametrize(("stride", "padding", "width"), [(2, 1, 3), (1, 1, 1), (1, "same", 4)])
def test_other_convolutions_stay_in_bfloat16(stride, padding, width):
    layer = REDUCED.move(nn.Conv2d(24, 48, 3, stride, padding))
    expected = convolve(layer, width, torch.autocast("cpu", torch.bfloat16))
    found = convolve(layer, width, REDUCED.autocast())
    assert all(map(torch.equal, found, expected))
