"""Training one job from its first or its last saved epoch to a checkpoint."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rankshift.config.recipes import Recipe
from rankshift.errors import StageError
from rankshift.progress import progress, say, warn
from rankshift.training.allocator import reusing_memory
from rankshift.training.checkpoint import Card, write_checkpoint
from rankshift.training.devices import Device, find_device, is_out_of_memory, repeatable, reseed
from rankshift.training.job import Epoch, Job, Outcome, SequenceHead
from rankshift.training.layers import learning_parameters
from rankshift.training.phase import Phase
from rankshift.training.preparation import Prepared, prepare
from rankshift.training.recipe import learning_rate, steps_per_epoch
from rankshift.training.resume import State, identity, load_state, save_state
from rankshift.training.weights import export_weights, import_weights, with_prefix

OnEpoch = Callable[[Epoch], None]


class OutOfMemory(StageError):
    pass


def train(
    job: Job, checkpoint: Path, scratch: Path, cache: Path, on_epoch: OnEpoch | None = None
) -> Outcome:
    """Writes `checkpoint`, whole or not at all.

    `scratch` is this job's own, and is the caller's to delete once the outcome is safe.
    `cache` may be shared with other processes. `on_epoch` hears of each epoch that this
    call runs, after it is saved, and may raise to end the training.
    """
    device = find_device(job.recipe.precision)
    try:
        with reusing_memory():
            return _as_repeatably_as_possible(
                job.name, lambda: _train(job, checkpoint, scratch, cache, on_epoch, device)
            )
    except (RuntimeError, MemoryError, ValueError) as error:
        if is_out_of_memory(error):
            raise out_of_memory(job, device) from None
        if "more than 1 value per channel" in str(error):
            raise StageError(
                f"{job.name}: batch norm can't learn from a batch of one item at this size\n"
                "  Raise `batch_size`, or give it more than one training item."
            ) from None
        raise


def _as_repeatably_as_possible(name: str, training: Callable[[], Outcome]) -> Outcome:
    try:
        with repeatable(strict=True):
            return training()
    except RuntimeError as error:
        operation, found, _ = str(error).partition(" does not have a deterministic")
        if not found:
            raise
    message = f"{operation} is not repeatable on this device, so a rerun may give other weights"
    warn(f"{name}: {message}")
    with repeatable():
        outcome = training()  # from the last saved epoch
    return replace(outcome, warnings=(*outcome.warnings, message))


def _train(
    job: Job, checkpoint: Path, scratch: Path, cache: Path, on_epoch: OnEpoch | None, device: Device
) -> Outcome:
    started = time.monotonic()
    job_identity = identity(job)
    prepared = prepare(job, cache, device)
    state, restart = load_state(scratch, job_identity)
    warnings = [*prepared.warnings, *filter(None, [restart])]
    for message in warnings:
        warn(f"{job.name}: {message}")
    started -= state.seconds

    def record(state: State) -> None:
        save_state(scratch, job_identity, state)
        if on_epoch:
            on_epoch(state.history[-1])

    import_weights(prepared.network, state.weights)
    if not _is_over(job.recipe, state.history):
        state = _run_epochs(job, prepared, device, scratch, state, started, record)
    import_weights(prepared.network, state.best)
    if job.recipe.needs_validation and _best_epoch(job.recipe, state.history) is None:
        warnings.append(
            f"{job.recipe.monitor} is undefined on the validation items, so the last epoch is kept"
        )
        warn(f"{job.name}: {warnings[-1]}")

    kept = _kept_epoch(job.recipe, state.history)
    _write(checkpoint, job, prepared, kept)
    own_parameters = sum(parameter.numel() for parameter in prepared.network.parameters())
    return Outcome(
        history=state.history,
        kept_epoch=kept,
        parameters=own_parameters + prepared.encoder_parameters,
        size=prepared.preprocessing.size,
        device=device.kind,
        precision=device.precision,
        seconds=time.monotonic() - started,
        warnings=tuple(warnings),
    )


def _run_epochs(
    job: Job,
    prepared: Prepared,
    device: Device,
    scratch: Path,
    state: State,
    started: float,
    record: Callable[[State], None],
) -> State:
    recipe, network = job.recipe, prepared.network
    steps = steps_per_epoch(recipe, len(prepared.train.labels))
    learning = learning_parameters(network, share_that_learns(job, recipe.epochs))
    constant = {name for name, _ in network.named_parameters()}.difference(learning)
    if state.history:
        say(f"{job.name}: resuming after epoch {len(state.history)}")
    for first, last in ((1, recipe.head_epochs), (recipe.head_epochs + 1, recipe.epochs)):
        done = len(state.history)
        if done >= last:
            continue
        phase = Phase(job.name, recipe, prepared, device, share_that_learns(job, first))
        if last > first:
            phase.skip_frozen_layers(scratch)
        if done >= first:
            phase.import_state(state.optimizer, state.scaler)
        title = f"{job.name}, epochs {first} to {last}"
        with progress(title, (last - done) * steps) as advance:
            for number in range(done + 1, last + 1):
                loss = phase.run_epoch(number, reseed(job.seed, number), advance)
                metrics = {"train_loss": loss, "lr": learning_rate(recipe, number, 0, steps)}
                history = (*state.history, Epoch(number, metrics | phase.validate(number)))
                is_kept = _kept_epoch(recipe, history) == number
                is_over = _is_over(recipe, history)
                state = State(
                    history,
                    time.monotonic() - started,
                    export_weights(network, without=constant),
                    {} if is_kept else state.best or state.weights,
                    *(({}, {}) if is_over else phase.export_state()),
                )
                record(state)
                if is_over:
                    break
    return state


def share_that_learns(job: Job, epoch: int) -> float:
    if isinstance(job.network, SequenceHead):
        return 1.0  # all of it is a head
    return 0.0 if epoch <= job.recipe.head_epochs else job.recipe.unfreeze


def _best_epoch(recipe: Recipe, history: Sequence[Epoch]) -> int | None:
    """The earliest of the best. None if the metric was never defined."""
    scores = {epoch.number: epoch.metrics[f"val_{recipe.monitor}"] for epoch in history}
    defined = [number for number, score in scores.items() if not math.isnan(score)]
    return max(defined, key=scores.__getitem__, default=None)


def _kept_epoch(recipe: Recipe, history: Sequence[Epoch]) -> int:
    return (_best_epoch(recipe, history) if recipe.keep == "best" else None) or len(history)


def _is_over(recipe: Recipe, history: Sequence[Epoch]) -> bool:
    if len(history) >= recipe.epochs:
        return True
    if recipe.patience is None or (best := _best_epoch(recipe, history)) is None:
        return False
    # A head that has levelled off says nothing about what unfreezing will bring.
    return len(history) - max(best, recipe.head_epochs) >= recipe.patience


def _write(checkpoint: Path, job: Job, prepared: Prepared, kept_epoch: int) -> None:
    card = Card(
        network=prepared.architecture,
        classes=job.classes,
        support=tuple(prepared.support.tolist()),
        preprocessing=prepared.preprocessing,
        kept_epoch=kept_epoch,
    )
    weights = export_weights(prepared.network)
    if prepared.architecture.sequence:
        weights = {**with_prefix("sequence.", weights), **with_prefix("encoder.", prepared.encoder)}
    write_checkpoint(checkpoint, card, weights)


def out_of_memory(job: Job, device: Device) -> OutOfMemory:
    recipe = job.recipe
    at_once = math.ceil(recipe.batch_size / recipe.accumulate)
    fix = "Choose a smaller `size` or backbone."
    if at_once > 2:
        passes = min(2 * recipe.accumulate, recipe.batch_size)
        fix = f"Set `accumulate: {passes}` in its recipe, which keeps the batch size."
    return OutOfMemory(
        f"{job.name}: the {device.kind} device ran out of memory with {at_once} items at once\n"
        f"  {fix}"
    )
