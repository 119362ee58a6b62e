"""What a recipe specifies: batches, learning rates, losses and the optimiser."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rankshift.config.recipes import Recipe
from rankshift.training.fit.balance import drawing_chances
from rankshift.training.fit.job import Job, SequenceHead
from rankshift.training.study_code.calling import ItemLosses

SGD_MOMENTUM = 0.9

Indices = NDArray[np.int64]
Labels = NDArray[Any]  # indices of classes (items,), or marks (items, findings)


def trainable_fraction(job: Job, epoch: int) -> float:
    """The fraction of the layers that is trained in an epoch (from 1), besides the head."""
    if isinstance(job.network, SequenceHead):
        return 1.0  # all of it is a head
    return 0.0 if epoch <= job.recipe.head_epochs else job.recipe.unfreeze


def steps_per_epoch(recipe: Recipe, items: int) -> int:
    """A last batch of one item joins the one before, since batch norm can't take it."""
    steps = math.ceil(items / recipe.batch_size)
    return steps - 1 if steps > 1 and items % recipe.batch_size == 1 else steps


def draw_batches(recipe: Recipe, labels: Labels, rng: np.random.Generator) -> list[Indices]:
    count = len(labels)
    if recipe.sampling == "inverse_frequency":
        weights = drawing_chances(labels) if labels.ndim == 2 else 1 / np.bincount(labels)[labels]
        order = rng.choice(count, count, p=weights / weights.sum())
    else:
        order = rng.permutation(count)
    return np.split(order, np.arange(1, steps_per_epoch(recipe, count)) * recipe.batch_size)


def learning_rate(recipe: Recipe, epoch: int, step: int, steps: int) -> float:
    """At a `step` (from 0) of the `steps` in an `epoch` (from 1)."""
    if epoch <= recipe.head_epochs:
        return recipe.head_lr or recipe.lr
    done = (epoch - 1 - recipe.head_epochs) * steps + step
    warmup = recipe.warmup_epochs * steps
    if done < warmup:
        return recipe.lr * (done + 1) / warmup
    if recipe.schedule == "cosine":
        length = (recipe.epochs - recipe.head_epochs) * steps - warmup
        return recipe.lr * (1 + math.cos(math.pi * (done - warmup) / length)) / 2
    if recipe.schedule == "step":
        return recipe.lr * recipe.step_gamma ** ((done - warmup) // (steps * recipe.step_epochs))
    return recipe.lr


def class_weights(recipe: Recipe, support: Indices) -> NDArray[np.float32]:
    """Inverse-frequency weights from the training items per class, both of shape (classes,)."""
    if not recipe.class_weights:
        return np.ones(len(support), np.float32)
    weights = support.sum() / (np.count_nonzero(support) * np.maximum(support, 1))
    return np.where(support > 0, weights, 0).astype(np.float32)


def item_losses(recipe: Recipe, logits: Tensor, labels: Tensor) -> Tensor:
    losses = torch.nn.functional.cross_entropy(logits.float(), labels, reduction="none")
    return focused(recipe, losses)


def focused(recipe: Recipe, losses: Tensor) -> Tensor:
    """From cross-entropies to the recipe's losses."""
    if recipe.loss == "focal":
        # The floor keeps the gradient finite where gamma is below 1 and the model is sure.
        error_probability = (-torch.expm1(-losses)).clamp_min(1e-12)
        return error_probability**recipe.focal_gamma * losses
    return losses


@dataclass(frozen=True)
class Objective:
    """A batch's loss with class weights, label smoothing and mixup, for any loss per item."""

    item_losses: ItemLosses
    class_weights: Tensor  # (classes,)
    smoothing: float

    def total(self, logits: Tensor, targets: list[tuple[float, Tensor]]) -> Tensor:
        """The weighted sum over items. Each target is a share, and labels of shape (items,).

        A soft label counts as each of its classes in proportion, with that class's weight. For
        cross-entropy, that is what PyTorch does.
        """
        if self.smoothing:
            classes = len(self.class_weights)
            uniform = [torch.full_like(targets[0][1], index) for index in range(classes)]
            targets = [(share * (1 - self.smoothing), labels) for share, labels in targets]
            targets += [(self.smoothing / classes, labels) for labels in uniform]
        first, *others = (
            share * (self.item_losses(logits, labels) * self.class_weights[labels]).sum()
            for share, labels in targets
        )
        return sum(others, first)


def mixup(
    inputs: Tensor, labels: Tensor, alpha: float, rng: np.random.Generator
) -> tuple[Tensor, list[tuple[float, Tensor]]]:
    """Blends each input with another of the batch. Returns them, and the targets of `Objective`."""
    if not alpha:
        return inputs, [(1.0, labels)]
    share = float(rng.beta(alpha, alpha))
    # A batch is in random order already, so each item's partner is the one before it.
    mixed = torch.lerp(inputs.roll(1, 0), inputs, share)
    return mixed, [(share, labels), (1 - share, labels.roll(1, 0))]


def build_optimizer(recipe: Recipe, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    lr, decay = recipe.lr, recipe.weight_decay
    if recipe.optimizer == "sgd":
        # Fused SGD leaves its momentum unset when float16 skips the first step.
        return torch.optim.SGD(parameters, lr, SGD_MOMENTUM, weight_decay=decay, foreach=True)
    optimizer = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return optimizer(parameters, lr, weight_decay=decay, fused=True)
