"""Consecutive epochs in which the same layers are trained, with one optimiser."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from rankshift.errors import InputError, StageError
from rankshift.progress import progress
from rankshift.stats.metrics import point_scores
from rankshift.training.backbones.layers import enter_training_mode, freeze
from rankshift.training.checkpoints.tensor_files import Arrays
from rankshift.training.checkpoints.weights import to_array
from rankshift.training.fit.findings_objective import FindingsObjective
from rankshift.training.fit.frozen import cache_features, find_frozen_prefix
from rankshift.training.fit.job import Job
from rankshift.training.fit.preparation import BatchLoader, TrainingSetup
from rankshift.training.fit.recipe import (
    Indices,
    Objective,
    build_optimizer,
    class_weights,
    draw_batches,
    item_losses,
    learning_rate,
    mixup,
)
from rankshift.training.fit.validation import findings_scores
from rankshift.training.images.augment import varies_inputs
from rankshift.training.runtime.devices import Device

MAX_FEATURE_CACHE_BYTES = 16 * 2**30  # above this, frozen layers run in every epoch instead
STEPS_BETWEEN_CHECKS = 20  # reading the loss makes the host wait for the device


class Phase:
    def __init__(self, job: Job, setup: TrainingSetup, device: Device, fraction: float) -> None:
        """Trains the head and the last `fraction` of the layers."""
        self.name, self.recipe, self.device = job.name, job.recipe, device
        self.fraction = fraction
        self.size = setup.preprocessing.size
        self.network = setup.network
        self.forward: Callable[[Tensor], Tensor] = setup.network
        self.train, self.validation = setup.train, setup.validation
        freeze(self.network, fraction)
        self.trainable = {n: p for n, p in self.network.named_parameters() if p.requires_grad}
        if not self.trainable:
            raise InputError(
                f"{job.name}: its network has no weights to train\n"
                "  Leave `requires_grad` on for its last layer at least."
            )
        self.optimizer = build_optimizer(job.recipe, self.trainable.values())
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "float16")
        self.outputs, self.of_findings = len(job.classes), job.train.of_findings
        self.objective, self.item_weights = _objective(job, setup, device)

    def precompute_frozen_layers(self, folder: Path) -> None:
        """Runs them now, once for each item, if every epoch would give them the same input."""
        if self.fraction == 1 or varies_inputs(self.recipe):
            return
        prefix = find_frozen_prefix(self.network, self.size, self.device)
        items = len(self.train.labels) + (len(self.validation.labels) if self.validation else 0)
        if prefix is None or prefix.item_bytes * items > MAX_FEATURE_CACHE_BYTES:
            return

        def features(loader: BatchLoader) -> Iterator[Tensor]:
            with loader.inputs(self._eval_batches(loader), self.device) as batches:
                for inputs in batches:
                    with torch.no_grad(), self.device.autocast():
                        batch = prefix.frozen_part(inputs)
                    yield batch
                    advance(len(inputs))

        def precomputed(loader: BatchLoader) -> BatchLoader:
            rows, as_features = cache_features(features(loader), folder)
            return BatchLoader(loader.labels, rows.__getitem__, lambda part, _: as_features(part))

        with progress(f"{self.name}, frozen layers", items) as advance:
            self.train = precomputed(self.train)
            self.validation = self.validation and precomputed(self.validation)
        self.forward = prefix.trainable_part

    def run_epoch(self, epoch: int, rng: Generator, advance: Callable[[int], None]) -> float:
        """Returns the mean loss."""
        enter_training_mode(self.network, self.fraction)
        batches = draw_batches(self.recipe, self.train.labels, rng)
        steps = self._split_into_passes(batches)
        total = torch.zeros((), device=self.device.kind)
        with self.train.inputs(chain.from_iterable(steps), self.device, rng) as inputs:
            for step, passes in enumerate(steps):
                for group in self.optimizer.param_groups:
                    group["lr"] = learning_rate(self.recipe, epoch, step, len(steps))
                total += self._step(passes, inputs, rng)
                if step % STEPS_BETWEEN_CHECKS == 0:
                    self._check_finite(total, "the loss", epoch)
                advance(1)
        self._check_finite(total, "the loss", epoch)
        largest = torch.stack([weight.detach().abs().max() for weight in self.trainable.values()])
        self._check_finite(largest, "the weights", epoch)
        return total.item() / math.fsum(self.item_weights[np.concatenate(batches)])

    def _split_into_passes(self, batches: list[Indices]) -> list[list[Indices]]:
        modules = self.network.modules()
        has_batch_norm = any(isinstance(m, _BatchNorm) and m.training for m in modules)
        fewest_items = 2 if has_batch_norm or self.recipe.mixup else 1
        return [
            np.array_split(batch, min(self.recipe.accumulate, max(len(batch) // fewest_items, 1)))
            for batch in batches
        ]

    def _step(self, passes: list[Indices], upcoming: Iterator[Tensor], rng: Generator) -> Tensor:
        """One step of the optimiser. Takes each pass's inputs from `upcoming`."""
        # Every pass is divided by the whole batch's weight, so accumulation changes no gradient.
        batch_weight = float(self.item_weights[np.concatenate(passes)].sum()) or 1.0
        total = torch.zeros((), device=self.device.kind)
        for indices in passes:
            labels = self.device.tensor(self.train.labels[indices])
            inputs, targets = mixup(next(upcoming), labels, self.recipe.mixup, rng)
            with self.device.autocast():
                logits = self.forward(inputs)
            loss = self.objective.total(logits, targets)
            self.scaler.scale(loss / batch_weight).backward()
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
        logits = self.device.empty_logits(len(labels), self.outputs)
        batches = self._eval_batches(self.validation)
        with self.validation.inputs(batches, self.device) as upcoming:
            for indices, inputs in zip(batches, upcoming, strict=True):
                with self.device.autocast():
                    logits[int(indices[0]) : int(indices[-1]) + 1] = self.forward(inputs)
        logits = logits.cpu().double()
        self._check_finite(logits, "the validation scores", epoch)
        if self.of_findings:
            scores = findings_scores(labels, logits.numpy())
        else:
            loss = nn.functional.cross_entropy(logits, torch.from_numpy(labels)).item()
            scores = {"loss": loss, **point_scores(labels, logits.softmax(1).numpy())}
        return {f"val_{name}": value for name, value in scores.items()}

    def _eval_batches(self, loader: BatchLoader) -> list[Indices]:
        size = math.ceil(self.recipe.batch_size / self.recipe.accumulate)
        return np.split(np.arange(len(loader.labels)), range(size, len(loader.labels), size))

    def _check_finite(self, values: Tensor, subject: str, epoch: int) -> None:
        if not values.isfinite().all():
            key = "head_lr" if epoch <= self.recipe.head_epochs and self.recipe.head_lr else "lr"
            hint = "" if self.device.precision == "float32" else ", or set `precision: float32`"
            raise StageError(
                f"{self.name}: {subject} turned NaN or infinite in epoch {epoch}\n"
                f"  Lower `{key}` (now {getattr(self.recipe, key):g}){hint}."
            )

    def export_state(self) -> tuple[Arrays, dict[str, Any]]:
        """The state of the optimiser and of the loss scaler."""
        arrays = {
            f"{name}/{key}": to_array(value)
            for name, parameter in self.trainable.items()
            for key, value in self.optimizer.state.get(parameter, {}).items()
            if value is not None
        }
        return arrays, self.scaler.state_dict()

    def import_state(self, arrays: Arrays, scaler: dict[str, Any]) -> None:
        for path, array in arrays.items():
            name, _, key = path.rpartition("/")
            parameter, value = self.trainable[name], torch.from_numpy(array)
            # Fused optimisers read raw memory, so moments need the same layout as their parameter.
            moment = parameter.new_empty(()) if key == "step" else torch.empty_like(parameter)
            self.optimizer.state[parameter][key] = moment.copy_(value)
        if scaler:
            self.scaler.load_state_dict(scaler)


def _objective(
    job: Job, setup: TrainingSetup, device: Device
) -> tuple[Objective | FindingsObjective, NDArray[np.floating]]:
    """The loss, and what each training item adds to the divisor of its mean."""
    recipe, labels = job.recipe, setup.train.labels
    if job.train.of_findings:
        scored = np.isfinite(labels).sum(axis=1, dtype=np.float64)
        return FindingsObjective.of(recipe, labels, setup.custom_loss, device), scored
    weights = class_weights(recipe, np.array(job.support))
    losses = setup.custom_loss or partial(item_losses, recipe)
    return Objective(losses, device.tensor(weights), recipe.label_smoothing), weights[labels]
