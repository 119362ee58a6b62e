"""Searching for a recipe on validation items. A job holds no target, so none can be read."""

import math
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import optuna
from filelock import Timeout
from optuna.trial import TrialState
from pydantic import ValidationError

from rankshift import files
from rankshift.config.recipes import Choices, Recipe, Tuning, takes_whole_numbers
from rankshift.errors import InputError, StageError
from rankshift.progress import say, warn
from rankshift.training.fit.job import Epoch, Job
from rankshift.training.fit.loop import train
from rankshift.training.fit.resume import job_fingerprint, load_state
from rankshift.training.tuning.trial_store import TrialStore

RANDOM_TRIALS = 5  # before the sampler starts to follow the results
UNPRUNED_TRIALS = 3
POLL_SECONDS = 0.5

TrialStatus = Literal["complete", "pruned", "failed"]
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Observer(Protocol):
    def epoch(self, epoch: Epoch, /) -> None: ...

    def finish(self, state: TrialStatus, value: float | None, /) -> None: ...


StartTrial = Callable[[int, dict[str, Any]], AbstractContextManager[Observer]]


def run_trials(job: Job, tuning: Tuning, folder: Path, cache: Path, observe: StartTrial) -> None:
    """Runs the search stored in `folder` until `tuning.trials` have ended, in any process.

    `observe` is called with each trial's number and parameters, and its observer gets the epochs.
    A trial whose process died is taken over from its last epoch, and `observe` is then
    entered again with the same number and parameters. Numbers start at 0.
    """
    store = _open_store(job, tuning, folder)
    while True:
        with ExitStack() as locks:
            with store.study() as study:
                number = _claim(study, store, tuning, locks)
                if number is not None:
                    params = _parameters(study, store, tuning, number)
                elif all(trial.state.is_finished() for trial in study.trials[: tuning.trials]):
                    return
            if number is None:
                time.sleep(POLL_SECONDS)  # the other trials' processes may yet die
                continue
            with observe(number, params) as observer:
                status, value = _run_trial(job, tuning, params, store, number, cache, observer)
                observer.finish(status, value)
            with store.study() as study:
                study.tell(number, value if status == "complete" else None, STATES[status])
            shutil.rmtree(store.scratch(number), ignore_errors=True)
            score = "" if value is None else f", {tuning.metric} {value:.4f}"
            say(f"{job.name}, trial {number}: {status}{score}")


def best_recipe(job: Job, tuning: Tuning, folder: Path) -> tuple[Recipe, float, int]:
    """The best of the first `tuning.trials` trials: its recipe, its value and its number."""
    with _open_store(job, tuning, folder).study() as study:
        trials = study.trials[: tuning.trials]
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        raise StageError(
            f"{job.name}: none of its {len(trials)} tuning trials was completed\n"
            "  See why in the warnings of the search, and narrow `tuning.space`."
        )
    best = max(complete, key=lambda trial: trial.values[0])
    return _recipe_with(job.recipe, best.params), best.values[0], best.number


def _open_store(job: Job, tuning: Tuning, folder: Path) -> TrialStore:
    if not tuning.space:
        raise InputError(
            "`tuning.space` is empty\n"
            "  Name what to search, such as `lr: {low: 1.0e-5, high: 1.0e-2, log: true}`."
        )
    if not job.has_validation:
        raise InputError(f"{job.name} has no validation items\n  Raise `tuning.validation`.")
    # The budget is no part of a search, so that it can be raised later.
    search = tuning.model_dump(mode="json", exclude={"trials"})
    return TrialStore(folder, files.content_hash([job_fingerprint(job), search]))


def _claim(study: optuna.Study, store: TrialStore, tuning: Tuning, locks: ExitStack) -> int | None:
    """Takes a trial that has lost its process, or else starts one while the budget lasts."""
    trials = study.trials
    running = [trial.number for trial in trials[: tuning.trials] if not trial.state.is_finished()]
    for number in [*running, len(trials)] if len(trials) < tuning.trials else running:
        try:
            locks.enter_context(store.trial_lock(number))
        except Timeout:
            continue
        if number == len(trials):
            study.ask()
        return number
    return None


def _parameters(
    study: optuna.Study, store: TrialStore, tuning: Tuning, number: int
) -> dict[str, Any]:
    """Draws them, or reads back those that a trial has already."""
    # A seed per trial: with one per process, a resumed search would draw its first trials again.
    seed = int(np.random.default_rng([number, tuning.seed]).integers(2**32))
    study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    trial = store.trial(study, number)
    params: dict[str, Any] = {}
    for key, values in sorted(tuning.space.items()):
        if isinstance(values, Choices):
            params[key] = trial.suggest_categorical(key, values.choices)
        elif takes_whole_numbers(key):
            params[key] = trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
        else:
            params[key] = trial.suggest_float(key, values.low, values.high, log=values.log)
    return params


def _recipe_with(recipe: Recipe, params: dict[str, Any]) -> Recipe:
    return Recipe.model_validate(recipe.model_dump(exclude_unset=True) | params)


def _run_trial(
    job: Job,
    tuning: Tuning,
    params: dict[str, Any],
    store: TrialStore,
    number: int,
    cache: Path,
    observer: Observer,
) -> tuple[TrialStatus, float | None]:
    """An error that the trial did not cause, such as a full disk, leaves it to be resumed."""
    name, metric = f"{job.name}, trial {number}", f"val_{tuning.metric}"
    try:
        job = replace(job, name=name, recipe=_recipe_with(job.recipe, params))
    except ValidationError as error:
        warn(f"{name}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.")
        return "failed", None
    pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS)

    def report_and_prune(epoch: Epoch) -> None:
        value = epoch.metrics[metric]
        with store.study(pruner) as study:
            trial = store.trial(study, number)
            reported = study.trials[number].intermediate_values
            if epoch.number < max(reported, default=0):
                return  # it is repeated, after resuming from an earlier save
            if epoch.number not in reported:
                trial.report(value, epoch.number)
            # A head's score says little of the whole, and pruning at the end would save nothing.
            prunable = tuning.prune and job.recipe.head_epochs < epoch.number < job.recipe.epochs
            if prunable and trial.should_prune():
                raise optuna.TrialPruned(value)

    def on_epoch(epoch: Epoch) -> None:
        observer.epoch(epoch)
        report_and_prune(epoch)

    scratch = store.scratch(number)
    try:
        for epoch in load_state(scratch, job_fingerprint(job))[0].history[-1:]:
            report_and_prune(epoch)  # the kill may have come between saving and reporting it
        outcome = train(job, scratch / "model.safetensors", scratch, cache, on_epoch)
    except optuna.TrialPruned as pruned:
        return "pruned", None if math.isnan(pruned.args[0]) else pruned.args[0]
    except StageError as error:
        warn(str(error))
        return "failed", None
    value = outcome.history[outcome.kept_epoch - 1].metrics[metric]
    if math.isnan(value):
        warn(f"{name}: {tuning.metric} is undefined on the validation items.")
        return "failed", None
    return "complete", value
