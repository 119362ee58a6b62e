"""Augmentation of whole batches on the device.

Images are (items, 3, size, size) in 0..1, and are changed in place.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rankshift.config.recipes import Recipe
from rankshift.training.user_code import Augmentation

Transform = Callable[[Tensor, Generator], Tensor]
Policy = tuple[tuple[Transform, float], ...]  # each with the rate at which it is applied

GEOMETRIC_RATE = 0.5
MAX_DEGREES = 15
MAX_GAIN = 0.2
MAX_BIAS = 0.1
MAX_JITTER = 0.2  # of brightness, contrast and saturation
MAX_HUE = 0.05  # of a full turn

RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def augments(recipe: Recipe) -> bool:
    return recipe.geometric or recipe.photometric != "none" or bool(recipe.augment_code)


def varies_inputs(recipe: Recipe) -> bool:
    """Whether an item looks different to the network in each epoch."""
    return augments(recipe) or recipe.mixup > 0


def augment(
    images: Tensor, recipe: Recipe, rng: Generator, custom: Augmentation | None = None
) -> Tensor:
    """`custom` is the recipe's `augment_code`, which comes last."""
    # Colours first, so that the corners which a rotation leaves stay black.
    _apply_one_of(images, PHOTOMETRIC[recipe.photometric], rng)
    if recipe.geometric:
        for transform in (_flip_horizontally, _flip_vertically, _rotate):
            _apply_one_of(images, ((transform, GEOMETRIC_RATE),), rng)
    return custom(images) if custom else images


def _apply_one_of(images: Tensor, transforms: Policy, rng: Generator) -> None:
    draws = rng.random(len(images))
    low = 0.0
    for transform, rate in transforms:
        chosen = np.flatnonzero((low <= draws) & (draws < low + rate))
        low += rate
        if len(chosen):
            index = torch.from_numpy(chosen).to(images.device)
            images[index] = transform(images[index], rng)


def _to_device(images: Tensor, values: NDArray[np.float64]) -> Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(images.device)


def _flip_horizontally(images: Tensor, _: Generator) -> Tensor:
    return images.flip(3)


def _flip_vertically(images: Tensor, _: Generator) -> Tensor:
    return images.flip(2)


def _rotate(images: Tensor, rng: Generator) -> Tensor:
    angles = np.radians(rng.uniform(-MAX_DEGREES, MAX_DEGREES, len(images)))
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(len(images))
    theta = _to_device(images, np.stack([cos, -sin, zero, sin, cos, zero], 1).reshape(-1, 2, 3))
    grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def _channel_affine(images: Tensor, rng: Generator) -> Tensor:
    shape = (len(images), 3, 1, 1)
    gain = _to_device(images, rng.uniform(1 - MAX_GAIN, 1 + MAX_GAIN, shape))
    bias = _to_device(images, rng.uniform(-MAX_BIAS, MAX_BIAS, shape))
    return images.mul_(gain).add_(bias).clamp_(0, 1)


def _color_jitter(images: Tensor, rng: Generator) -> Tensor:
    """Brightness, contrast, saturation and hue, as one matrix per image."""
    count = len(images)
    brightness, contrast, saturation = rng.uniform(1 - MAX_JITTER, 1 + MAX_JITTER, (3, count))
    hue = 2 * math.pi * rng.uniform(-MAX_HUE, MAX_HUE, count)
    cos, sin, zero = saturation * np.cos(hue), saturation * np.sin(hue), np.zeros(count)
    rotation = np.stack([zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos], 1)
    matrices = np.linalg.inv(RGB_TO_YIQ) @ rotation.reshape(-1, 3, 3) @ RGB_TO_YIQ
    matrices *= (brightness * contrast)[:, None, None]
    grey = images.mean((2, 3)) @ _to_device(images, RGB_TO_YIQ[0])
    offset = grey * _to_device(images, brightness * (1 - contrast))
    mixed = torch.einsum("nij,njhw->nihw", _to_device(images, matrices), images)
    return mixed.add_(offset[:, None, None, None]).clamp_(0, 1)


def _drop_channel(images: Tensor, rng: Generator) -> Tensor:
    kept = 1 - np.eye(3)[rng.integers(3, size=len(images))]
    return images.mul_(_to_device(images, kept)[:, :, None, None])


# Each image gets at most one transform of its policy, at these rates.
PHOTOMETRIC: dict[str, Policy] = {
    "none": (),
    "channel_affine": ((_channel_affine, 0.5),),
    "color_jitter": ((_color_jitter, 0.5),),
    "sparse_mix": ((_channel_affine, 0.1), (_color_jitter, 0.1), (_drop_channel, 0.1)),
}
