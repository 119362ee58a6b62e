"""A stretch of epochs in which the same layers learn, with one optimiser."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from rankshift.config.recipes import Recipe
from rankshift.errors import StageError
from rankshift.progress import progress
from rankshift.stats.metrics import point_scores
from rankshift.training.augment import augments
from rankshift.training.devices import Device
from rankshift.training.frozen import Cut, find_cut, spill
from rankshift.training.layers import enter_training_mode, freeze
from rankshift.training.preparation import Feed, Prepared
from rankshift.training.recipe import (
    Indices,
    build_optimizer,
    class_weights,
    draw_batches,
    item_losses,
    learning_rate,
)
from rankshift.training.tensor_files import Arrays
from rankshift.training.weights import to_array

MAX_SPILLED_BYTES = 16 * 2**30  # above this, frozen layers run in every epoch instead
STEPS_BETWEEN_CHECKS = 20  # reading the loss makes the host wait for the device


class Diverged(StageError):
    """The loss or the weights are no longer numbers."""


class Phase:
    def __init__(
        self, name: str, recipe: Recipe, prepared: Prepared, device: Device, share: float
    ) -> None:
        """`share` of the layers learns, and the head."""
        self.name = name
        self.recipe = recipe
        self.device = device
        self.share = share
        self.size = prepared.preprocessing.size
        self.network = prepared.network
        self.forward: Callable[[Tensor], Tensor] = prepared.network
        self.train, self.validation = prepared.train, prepared.validation
        freeze(self.network, share)
        self.learning = {n: p for n, p in self.network.named_parameters() if p.requires_grad}
        self.optimizer = build_optimizer(recipe, self.learning.values())
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "float16")
        self.weights = class_weights(recipe, prepared.support)

    def skip_frozen_layers(self, folder: Path) -> None:
        """Runs them now, once for each item, if every epoch would give them the same input."""
        if self.share == 1 or augments(self.recipe):
            return
        cut = find_cut(self.network, self.size, self.device)
        items = len(self.train.labels) + (len(self.validation.labels) if self.validation else 0)
        if cut is None or cut.item_bytes * items > MAX_SPILLED_BYTES:
            return
        with progress(f"{self.name}, frozen layers", items) as advance:
            self.train = self._beyond(cut, self.train, folder, advance)
            if self.validation:
                self.validation = self._beyond(cut, self.validation, folder, advance)
        self.forward = cut.after

    def _beyond(self, cut: Cut, feed: Feed, folder: Path, advance: Callable[[int], None]) -> Feed:
        def batches() -> Iterator[Tensor]:
            for indices in self._in_order(feed):
                with torch.no_grad(), self.device.autocast():
                    features = cut.before(feed.inputs(indices, None))
                yield features
                advance(len(indices))

        fetch = spill(batches(), folder, self.device)
        return Feed(feed.labels, lambda indices, _: fetch(indices))

    def run_epoch(self, epoch: int, random: Generator, advance: Callable[[int], None]) -> float:
        """Returns the mean loss."""
        enter_training_mode(self.network, self.share)
        batch_norm = nn.modules.batchnorm._BatchNorm
        pairs = any(isinstance(m, batch_norm) and m.training for m in self.network.modules())
        batches = draw_batches(self.recipe, self.train.labels, random)
        total = torch.zeros((), device=self.device.kind)
        for step, batch in enumerate(batches):
            for group in self.optimizer.param_groups:
                group["lr"] = learning_rate(self.recipe, epoch, step, len(batches))
            passes = min(self.recipe.accumulate, max(len(batch) // 2, 1) if pairs else len(batch))
            total += self._step(batch, passes, random)
            if step % STEPS_BETWEEN_CHECKS == 0:
                self._check_finite(total, "the loss", epoch)
            advance(1)
        self._check_finite(total, "the loss", epoch)
        largest = torch.stack([weight.detach().abs().max() for weight in self.learning.values()])
        self._check_finite(largest, "the weights", epoch)
        return total.item() / math.fsum(self.weights[self.train.labels[np.concatenate(batches)]])

    def _step(self, batch: Indices, passes: int, random: Generator) -> Tensor:
        # Every pass is divided by the whole batch's weight, so cutting it changes no gradient.
        whole = float(self.weights[self.train.labels[batch]].sum())
        total = torch.zeros((), device=self.device.kind)
        for indices in np.array_split(batch, passes):
            labels = self.train.labels[indices]
            inputs = self.train.inputs(indices, random)
            with self.device.autocast():
                logits = self.forward(inputs)
            losses = item_losses(self.recipe, logits, self.device.tensor(labels))
            loss = (losses * self.device.tensor(self.weights[labels])).sum()
            self.scaler.scale(loss / whole).backward()
            total += loss.detach()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return total

    @torch.no_grad()
    def validate(self, epoch: int) -> dict[str, float]:
        """The loss is plain cross-entropy, so that recipes can be compared by it."""
        if self.validation is None:
            return {}
        self.network.eval()
        labels = self.validation.labels
        logits = torch.empty(len(labels), len(self.weights), dtype=torch.float64)
        for indices in self._in_order(self.validation):
            inputs = self.validation.inputs(indices, None)
            with self.device.autocast():
                logits[indices] = self.forward(inputs).cpu().double()
        self._check_finite(logits, "the validation scores", epoch)
        loss = nn.functional.cross_entropy(logits, torch.from_numpy(labels)).item()
        scores = point_scores(labels, logits.softmax(1).numpy())
        return {f"val_{name}": value for name, value in {"loss": loss, **scores}.items()}

    def _in_order(self, feed: Feed) -> list[Indices]:
        size = math.ceil(self.recipe.batch_size / self.recipe.accumulate)
        return np.split(np.arange(len(feed.labels)), range(size, len(feed.labels), size))

    def _check_finite(self, values: Tensor, what: str, epoch: int) -> None:
        if not values.isfinite().all():
            key = "head_lr" if epoch <= self.recipe.head_epochs and self.recipe.head_lr else "lr"
            other = "" if self.device.precision == "float32" else ", or set `precision: float32`"
            raise Diverged(
                f"{self.name}: {what} turned NaN or infinite in epoch {epoch}\n"
                f"  Lower `{key}` (now {getattr(self.recipe, key):g}){other}."
            )

    def export_state(self) -> tuple[Arrays, dict[str, Any]]:
        """The optimiser's and the loss scaler's."""
        arrays = {
            f"{name}/{key}": to_array(value)
            for name, parameter in self.learning.items()
            for key, value in self.optimizer.state.get(parameter, {}).items()
            if value is not None
        }
        return arrays, self.scaler.state_dict()

    def import_state(self, arrays: Arrays, scaler: dict[str, Any]) -> None:
        for place, array in arrays.items():
            name, _, key = place.rpartition("/")
            parameter, value = self.learning[name], torch.from_numpy(array)
            # Fused optimisers walk raw memory, so moments need their parameter's own layout.
            like = parameter.new_empty(()) if key == "step" else torch.empty_like(parameter)
            self.optimizer.state[parameter][key] = like.copy_(value)
        if scaler:
            self.scaler.load_state_dict(scaler)
