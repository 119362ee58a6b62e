"""The loss of a network with a sigmoid output per finding."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rankshift.columns.marks import Marks
from rankshift.config.recipes import Recipe
from rankshift.training.backbones.layers import head_names
from rankshift.training.fit.balance import Floats, drawing_chances, mark_weights, positive_weights
from rankshift.training.fit.recipe import focused
from rankshift.training.runtime.devices import Device
from rankshift.training.study_code.calling import ItemLosses


def mark_losses(recipe: Recipe, logits: Tensor, marks: Tensor) -> Tensor:
    """All three have shape (items, findings), and each mark is 0 or 1."""
    losses = nn.functional.binary_cross_entropy_with_logits(logits.float(), marks, reduction="none")
    return focused(recipe, losses)


@dataclass(frozen=True)
class FindingsObjective:
    """As `Objective`, with a weight per mark. An unscored mark adds no loss and no gradient."""

    mark_losses: ItemLosses
    positive_weights: Floats  # (findings,)
    on_device: Tensor  # the same
    smoothing: float

    @classmethod
    def of(cls, recipe: Recipe, marks: Marks, custom: ItemLosses | None, device: Device) -> Self:
        """`marks` are those of all training items."""
        weights = _positive_weights(recipe, marks)
        losses = custom or partial(mark_losses, recipe)
        on_device = device.tensor(weights.astype(np.float32))
        return cls(losses, weights, on_device, recipe.label_smoothing)

    def weights_of(self, marks: Marks) -> Floats:
        return mark_weights(marks, self.positive_weights).sum(axis=1)

    def total(self, logits: Tensor, targets: list[tuple[float, Tensor]]) -> Tensor:
        """The weighted sum over all marks. Each target is a share, and marks."""
        first, *others = (share * self._weighted(logits, marks) for share, marks in targets)
        return sum(others, first)

    def _weighted(self, logits: Tensor, marks: Tensor) -> Tensor:
        present = (marks == 1).float()
        losses = self.mark_losses(logits, present)
        if self.smoothing:
            # At the mark's own weight: at a rare positive's, every negative would score over 0.5.
            losses = torch.lerp(losses, self.mark_losses(logits, 1 - present), self.smoothing / 2)
        return (losses * (present * self.on_device + (marks == 0))).sum()


@torch.no_grad()
def start_at_prevalence(network: nn.Module, recipe: Recipe, marks: Marks) -> None:
    """Sets the new head's biases to those with the lowest loss, as Lin et al. (2017) advise.

    From 0, the first steps would only teach every layer that findings are rare.
    """
    weights = mark_weights(marks, _positive_weights(recipe, marks))
    weights *= len(marks) * _chances(recipe, marks)[:, None]
    present, absent = ((weights * (marks == mark)).sum(axis=0) + 0.5 for mark in (1, 0))
    for head in head_names(network):
        layers = network.get_submodule(head).named_parameters()
        biases = [bias for name, bias in layers if name.endswith("bias")]
        if biases and biases[-1].shape == present.shape and biases[-1].requires_grad:
            biases[-1].copy_(torch.from_numpy(np.log(present / absent).astype(np.float32)))


def _positive_weights(recipe: Recipe, marks: Marks) -> Floats:
    balance = 1.0 if recipe.class_weights else recipe.finding_balance
    return positive_weights(marks, balance, _chances(recipe, marks))


def _chances(recipe: Recipe, marks: Marks) -> Floats:
    if recipe.sampling == "inverse_frequency":
        return drawing_chances(marks)
    return np.full(len(marks), 1 / len(marks))
