"""A batch's loss with class weights, label smoothing and mixup, for any loss per item."""

from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor

from rankshift.training.study_code.calling import ItemLosses


@dataclass(frozen=True)
class Objective:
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
    inputs: Tensor, labels: Tensor, alpha: float, rng: Generator
) -> tuple[Tensor, list[tuple[float, Tensor]]]:
    """Blends each input with another of the batch. Returns them, and the targets of `Objective`."""
    if not alpha:
        return inputs, [(1.0, labels)]
    share = float(rng.beta(alpha, alpha))
    # A batch is in random order already, so each item's partner is the one before it.
    mixed = torch.lerp(inputs.roll(1, 0), inputs, share)
    return mixed, [(share, labels), (1 - share, labels.roll(1))]
