"""Augmentation of whole batches on the device.

Images are (items, 3, size, size) in 0..1, and are changed in place. All of a batch's random
numbers are drawn first, so that they reach the device in one copy.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from rankshift.config.recipes import Recipe
from rankshift.training.runtime.transfers import all_to_device
from rankshift.training.study_code.calling import Augmentation

Parameters = tuple[NDArray[np.float64], ...]


@dataclass(frozen=True)
class Transform:
    apply: Callable[..., Tensor]  # takes the images, then each parameter as a tensor
    draw: Callable[[int, Generator], Parameters] = lambda *_: ()  # for that many images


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
    drawn = list(_draw_transforms(len(images), recipe, rng))
    arrays = [array.astype(np.float32) for _, arrays in drawn for array in arrays]
    tensors = iter(all_to_device(arrays, images.device.type))
    for transform, arrays_of_transform in drawn:
        chosen, *parameters = (next(tensors) for _ in arrays_of_transform)
        index = chosen.long()  # float32 holds every index below 2**24 exactly
        images[index] = transform.apply(images[index], *parameters)
    return custom(images) if custom else images


def _draw_transforms(
    count: int, recipe: Recipe, rng: Generator
) -> Iterator[tuple[Transform, Parameters]]:
    """Each transform that fires, with the indices of its images and then its parameters."""
    # Colours first, so that the corners which a rotation leaves stay black.
    for policy in (PHOTOMETRIC[recipe.photometric], *(GEOMETRIC if recipe.geometric else ())):
        draws, low = rng.random(count), 0.0
        for transform, rate in policy:
            chosen = np.flatnonzero((low <= draws) & (draws < low + rate))
            low += rate
            if len(chosen):
                yield transform, (chosen.astype(np.float64), *transform.draw(len(chosen), rng))


def _draw_rotation(count: int, rng: Generator) -> Parameters:
    angles = np.radians(rng.uniform(-MAX_DEGREES, MAX_DEGREES, count))
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(count)
    return (np.stack([cos, -sin, zero, sin, cos, zero], 1).reshape(-1, 2, 3),)


def _rotate(images: Tensor, theta: Tensor) -> Tensor:
    grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def _draw_channel_affine(count: int, rng: Generator) -> Parameters:
    shape = (count, 3, 1, 1)
    return rng.uniform(1 - MAX_GAIN, 1 + MAX_GAIN, shape), rng.uniform(-MAX_BIAS, MAX_BIAS, shape)


def _channel_affine(images: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return images.mul_(gain).add_(bias).clamp_(0, 1)


def _draw_color_jitter(count: int, rng: Generator) -> Parameters:
    """Brightness, contrast, saturation and hue, as a matrix and a share of grey per image."""
    brightness, contrast, saturation = rng.uniform(1 - MAX_JITTER, 1 + MAX_JITTER, (3, count))
    hue = 2 * math.pi * rng.uniform(-MAX_HUE, MAX_HUE, count)
    cos, sin, zero = saturation * np.cos(hue), saturation * np.sin(hue), np.zeros(count)
    rotation = np.stack([zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos], 1)
    matrices = np.linalg.inv(RGB_TO_YIQ) @ rotation.reshape(-1, 3, 3) @ RGB_TO_YIQ
    matrices *= (brightness * contrast)[:, None, None]
    return matrices, brightness * (1 - contrast), RGB_TO_YIQ[0]


def _color_jitter(images: Tensor, matrices: Tensor, grey_shares: Tensor, luma: Tensor) -> Tensor:
    offset = (images.mean((2, 3)) @ luma) * grey_shares
    mixed = torch.einsum("nij,njhw->nihw", matrices, images)
    return mixed.add_(offset[:, None, None, None]).clamp_(0, 1)


def _draw_kept_channels(count: int, rng: Generator) -> Parameters:
    return (1 - np.eye(3)[rng.integers(3, size=count)],)


def _drop_channel(images: Tensor, kept: Tensor) -> Tensor:
    return images.mul_(kept[:, :, None, None])


CHANNEL_AFFINE = Transform(_channel_affine, _draw_channel_affine)
COLOR_JITTER = Transform(_color_jitter, _draw_color_jitter)
DROP_CHANNEL = Transform(_drop_channel, _draw_kept_channels)

# A policy for each, since they fire independently.
GEOMETRIC: tuple[Policy, ...] = (
    ((Transform(lambda images: images.flip(3)), GEOMETRIC_RATE),),
    ((Transform(lambda images: images.flip(2)), GEOMETRIC_RATE),),
    ((Transform(_rotate, _draw_rotation), GEOMETRIC_RATE),),
)
# Each image gets at most one transform of its policy, at these rates.
PHOTOMETRIC: dict[str, Policy] = {
    "none": (),
    "channel_affine": ((CHANNEL_AFFINE, 0.5),),
    "color_jitter": ((COLOR_JITTER, 0.5),),
    "sparse_mix": ((CHANNEL_AFFINE, 0.1), (COLOR_JITTER, 0.1), (DROP_CHANNEL, 0.1)),
}
