"""The loss of a network with a sigmoid output per finding."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from rankshift.columns.marks import Marks
from rankshift.config.recipes import Recipe
from rankshift.training.fit.balance import drawing_chances, positive_weights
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
    positive_weights: Tensor  # (findings,)
    smoothing: float

    @classmethod
    def of(cls, recipe: Recipe, marks: Marks, custom: ItemLosses | None, device: Device) -> Self:
        """`marks` are those of all training items."""
        chances = drawing_chances(marks) if recipe.sampling == "inverse_frequency" else None
        weights = positive_weights(marks, recipe.finding_balance, chances).astype(np.float32)
        losses = custom or partial(mark_losses, recipe)
        return cls(losses, device.tensor(weights), recipe.label_smoothing)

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
        return (losses * (present * self.positive_weights + (marks == 0))).sum()
