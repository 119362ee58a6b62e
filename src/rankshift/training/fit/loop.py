"""Training one job from its first or its last saved epoch to a checkpoint."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rankshift.config.recipes import Recipe
from rankshift.errors import StageError
from rankshift.progress import progress, say, warn
from rankshift.training.backbones.layers import trainable_parameters
from rankshift.training.checkpoints.checkpoint import Card, write_checkpoint
from rankshift.training.checkpoints.tensor_files import Arrays, with_prefix
from rankshift.training.checkpoints.weights import export_weights, import_weights
from rankshift.training.fit.job import Epoch, Job, OnEpoch, Outcome
from rankshift.training.fit.phase import Phase
from rankshift.training.fit.preparation import TrainingSetup, prepare, training_device
from rankshift.training.fit.recipe import learning_rate, steps_per_epoch, trainable_fraction
from rankshift.training.fit.resume import ResumeState, StateSaver, job_fingerprint, load_state
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import Device, deterministic, oom_as_error, reseed
from rankshift.training.study_code.calling import showing_user_errors


@dataclass(frozen=True)
class _EpochEnd:
    """Where training stands, until the next epoch begins."""

    history: tuple[Epoch, ...]
    best: Arrays  # empty if the network has the weights to keep
    phase: Phase
    always_frozen: set[str]

    def export(self, seconds: float) -> ResumeState:
        weights = export_weights(self.phase.network, without=self.always_frozen)
        is_finished = _is_finished(self.phase.recipe, self.history)
        optimizer, scaler = ({}, {}) if is_finished else self.phase.export_state()
        return ResumeState(self.history, seconds, weights, self.best, optimizer, scaler)


def train(
    job: Job, checkpoint: Path, scratch: Path, cache: Path, on_epoch: OnEpoch | None = None
) -> Outcome:
    """Trains `job`, writes `checkpoint` atomically, and returns the history and run details.

    `scratch` holds this job's resume state; the caller deletes it once the outcome is stored.
    `cache` may be shared with other processes. `on_epoch` is called for each epoch that this
    call runs, after any save, and may raise to end the training. A large state isn't saved after
    every epoch, so a resumed job may report an epoch again.
    """
    device = training_device(job)
    say(f"{job.name}: {device.describe()}")
    with showing_user_errors(StageError, job.name), _explained(job, device), reusing_memory():
        return _deterministic_if_possible(
            job.name, lambda: _train(job, checkpoint, scratch, cache, on_epoch, device)
        )


@contextmanager
def _explained(job: Job, device: Device) -> Iterator[None]:
    try:
        with oom_as_error(out_of_memory_message(job, device)):
            yield
    except (RuntimeError, ValueError) as error:
        if "more than 1 value per channel" in str(error):
            raise StageError(
                f"{job.name}: batch norm can't learn from a batch of one item at this size\n"
                "  Raise `batch_size`, or give it more than one training item."
            ) from None
        raise


def _deterministic_if_possible(name: str, training: Callable[[], Outcome]) -> Outcome:
    try:
        with deterministic(strict=True):
            return training()
    except RuntimeError as error:
        operation, matched, _ = str(error).partition(" does not have a deterministic")
        if not matched:
            raise
    message = f"{operation} is not repeatable on this device, so a rerun may give other weights"
    warn(f"{name}: {message}")
    with deterministic():
        outcome = training()  # from the last saved epoch
    return replace(outcome, warnings=(*outcome.warnings, message))


def _train(
    job: Job, checkpoint: Path, scratch: Path, cache: Path, on_epoch: OnEpoch | None, device: Device
) -> Outcome:
    started = time.monotonic()
    fingerprint = job_fingerprint(job)
    setup = prepare(job, cache, device)
    state, restart_warnings = load_state(scratch, fingerprint)
    warnings = [*setup.warnings, *restart_warnings]
    for message in warnings:
        warn(f"{job.name}: {message}")
    started -= state.seconds

    import_weights(setup.network, state.weights)
    history, best = state.history, state.best
    if not _is_finished(job.recipe, history):
        saver = StateSaver(scratch, fingerprint)
        for end in _run_epochs(job, setup, device, scratch, state):
            history, best = end.history, end.best
            saver.save_if_due(partial(end.export, time.monotonic() - started))
            if on_epoch:
                on_epoch(history[-1])
            del end  # or a phase's optimiser and features would outlive it
    import_weights(setup.network, best)
    if job.recipe.needs_validation and _best_epoch(job.recipe, history) is None:
        warnings.append(
            f"{job.recipe.monitor} is undefined on the validation items, so the last epoch is kept"
        )
        warn(f"{job.name}: {warnings[-1]}")

    kept_epoch = _kept_epoch(job.recipe, history)
    _save_checkpoint(checkpoint, job, setup, kept_epoch)
    return Outcome(
        history=history,
        kept_epoch=kept_epoch,
        parameters=sum(p.numel() for p in setup.network.parameters()) + setup.encoder_parameters,
        size=setup.preprocessing.size,
        device=device.kind,
        precision=device.precision,
        seconds=time.monotonic() - started,
        warnings=tuple(warnings),
    )


def _run_epochs(
    job: Job, setup: TrainingSetup, device: Device, scratch: Path, state: ResumeState
) -> Iterator[_EpochEnd]:
    """Continues from `state`, and yields after each epoch."""
    recipe, network = job.recipe, setup.network
    steps = steps_per_epoch(recipe, len(setup.train.labels))
    trainable = trainable_parameters(network, trainable_fraction(job, recipe.epochs))
    always_frozen = {name for name, _ in network.named_parameters()}.difference(trainable)
    history, kept_weights = state.history, state.best or state.weights
    if history:
        say(f"{job.name}: resuming after epoch {len(history)}")
    for first, last in ((1, recipe.head_epochs), (recipe.head_epochs + 1, recipe.epochs)):
        done = len(history)
        if done >= last:
            continue
        phase = Phase(job, setup, device, trainable_fraction(job, first))
        if last > first:
            phase.precompute_frozen_layers(scratch)
        if done >= first:
            phase.import_state(state.optimizer, state.scaler)
        with progress(f"{job.name}, epochs {first} to {last}", (last - done) * steps) as advance:
            for number in range(done + 1, last + 1):
                loss = phase.run_epoch(number, reseed(job.seed, number), advance)
                metrics = {"train_loss": loss, "lr": learning_rate(recipe, number, 0, steps)}
                history = (*history, Epoch(number, metrics | phase.validate(number)))
                is_kept = _kept_epoch(recipe, history) == number
                if is_kept and recipe.keep == "best":
                    kept_weights = export_weights(network, without=always_frozen)
                yield _EpochEnd(history, {} if is_kept else kept_weights, phase, always_frozen)
                if _is_finished(recipe, history):
                    return


def _best_epoch(recipe: Recipe, history: Sequence[Epoch]) -> int | None:
    """The earliest epoch with the highest monitored metric, or None if it was never defined."""
    scores = {epoch.number: epoch.metrics[f"val_{recipe.monitor}"] for epoch in history}
    defined = [number for number, score in scores.items() if not math.isnan(score)]
    return max(defined, key=scores.__getitem__, default=None)


def _kept_epoch(recipe: Recipe, history: Sequence[Epoch]) -> int:
    return (_best_epoch(recipe, history) if recipe.keep == "best" else None) or len(history)


def _is_finished(recipe: Recipe, history: Sequence[Epoch]) -> bool:
    if len(history) >= recipe.epochs:
        return True
    if recipe.patience is None or (best := _best_epoch(recipe, history)) is None:
        return False
    # A head that has levelled off says nothing about what unfreezing will bring.
    return len(history) - max(best, recipe.head_epochs) >= recipe.patience


def _save_checkpoint(checkpoint: Path, job: Job, setup: TrainingSetup, kept_epoch: int) -> None:
    card = Card(
        network=setup.architecture,
        classes=job.classes,
        of_findings=job.train.of_findings,
        support=job.support,
        preprocessing=setup.preprocessing,
        kept_epoch=kept_epoch,
    )
    weights = export_weights(setup.network)
    if setup.architecture.sequence:
        weights = {**with_prefix("sequence.", weights), **with_prefix("encoder.", setup.encoder)}
    write_checkpoint(checkpoint, card, weights)


def out_of_memory_message(job: Job, device: Device) -> str:
    recipe = job.recipe
    per_pass = math.ceil(recipe.batch_size / recipe.accumulate)
    fix = "Choose a smaller `size` or backbone."
    if per_pass > 2:
        passes = min(2 * recipe.accumulate, recipe.batch_size)
        fix = f"Set `accumulate: {passes}` in its recipe, which keeps the batch size."
    cause = f"the {device.kind} device ran out of memory with {per_pass} items at once"
    return f"{job.name}: {cause}\n  {fix}"
