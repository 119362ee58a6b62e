"""`rankshift tune`: a search per fold, on validation data cut from that fold's training side."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import yaml
from filelock import FileLock

from rankshift.config.params import TUNED_FORMAT, Params, load_params, read_tuned
from rankshift.config.recipes import Recipe, Tuning
from rankshift.config.study import ModelSettings
from rankshift.datasets.splits import cap_per_class, split_off_validation
from rankshift.errors import Faults, InputError, StageError, suggest
from rankshift.files import write_text
from rankshift.pipeline.execution.executors import open_executor
from rankshift.pipeline.planning.plan import build_manifests, check_backbones
from rankshift.pipeline.planning.resolving import backbone_of, chosen_folds
from rankshift.pipeline.planning.selection import Selector, pool_key
from rankshift.pipeline.provenance import common_tags, environment
from rankshift.pipeline.store import Store
from rankshift.pipeline.study import Items, short_hash
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say, warn
from rankshift.readers.hashes import hash_files
from rankshift.tracking.address import sqlite_file, tracking_uri
from rankshift.tracking.description import RunDescription
from rankshift.training.job import TRAINING_VERSION, Epoch, Job

if TYPE_CHECKING:
    from rankshift.tracking.runs import LiveRun


@dataclass(frozen=True)
class TrialWork:
    """Takes trials from a search until its budget is spent. Several can do so at once."""

    name: str
    workspace: Workspace
    job: Job
    tuning: Tuning
    folder: Path
    search: RunDescription
    parent: str | None
    tracking: str | None

    def __call__(self) -> None:
        from rankshift.training.tuning import run_trials

        run_trials(self.job, self.tuning, self.folder, self.workspace.cache, self._observe)

    @contextmanager
    def _observe(self, number: int, values: dict[str, Any]) -> Iterator["_Trial"]:
        from rankshift.tracking.runs import live_run

        trial = replace(
            self.search,
            key=short_hash([self.search.key, number]),
            name=f"{self.job.name}/trial-{number}",
            params={
                **self.search.params,
                **self.job.recipe.model_dump(),
                **values,
                "trial": number,
            },
            tags={**self.search.tags, "kind": "trial", "mlflow.parentRunId": self.parent or ""},
        )
        with live_run(self.tracking if self.parent else None, trial) as run:
            yield _Trial(run)


@dataclass(frozen=True)
class _Trial:
    run: "LiveRun"

    def epoch(self, epoch: Epoch) -> None:
        self.run.epoch(epoch)

    def finish(self, state: str, value: float | None) -> None:
        self.run.note({} if value is None else {"objective": value}, {"trial_state": state})


def tune_model(
    workspace: Workspace, name: str, folds: Sequence[str], kind: str, scheduler: str | None
) -> Path:
    from rankshift.tracking.runs import live_run
    from rankshift.training.tuning import best_recipe

    params, jobs = _jobs(workspace, name, folds)
    settings, uri = params.settings, tracking_uri(workspace.home)
    tuning = settings.tuning
    file = workspace.root / "tuned" / f"{name}.yaml"
    with open_executor(kind, scheduler, settings.cluster, workspace) as executor:
        live = executor.on_this_machine or sqlite_file(uri) is None
        if not live:
            warn("trials on other machines are not logged to a SQLite store; use an MLflow server")
        for fold, (job, pool) in jobs.items():
            search = _describe(params, workspace, name, fold, job)
            folder = workspace.state / "tuning" / f"{name}-{fold}-{search.key}"
            with FileLock(workspace.lock(search.key)), live_run(uri, search) as run:
                parent = run.run_id if live else None
                work = TrialWork(job.name, workspace, job, tuning, folder, search, parent, uri)
                count = min(executor.workers, tuning.trials)
                if failures := executor.run([work] * count):
                    raise StageError(*(f"{n}: {reason}" for n, reason in failures.items()))
                recipe, value, number = best_recipe(job, tuning, folder)
                values = recipe.model_dump(include=set(tuning.space))
                best = {f"best.{key}": str(found) for key, found in values.items()}
                run.note({"objective": value}, best | {"best.trial": str(number)})
            say(f"{job.name}: trial {number} is best, {tuning.metric} {value:.4f}, with {values}")
            _save(file, fold, values, pool)
    return file


def _jobs(
    workspace: Workspace, name: str, folds: Sequence[str]
) -> tuple[Params, dict[str, tuple[Job, str]]]:
    """No image outside a fold's training side is opened, not even to be hashed."""
    faults = Faults()
    params = load_params(workspace.root, faults)
    settings = params.settings
    if name not in settings.models:
        raise InputError(
            f"params.yaml has no image model '{name}'\n  {suggest(name, settings.models)}"
        )
    model, key = settings.models[name], settings.source_of(name)
    source = settings.sources[key]
    datasets = {*source.dataset, *settings.sources[source.split_like or key].dataset}
    manifests = build_manifests(workspace, params, datasets, faults, read_media=False)
    check_backbones(workspace, params, [name], faults)
    faults.raise_any()
    selector = Selector(params, manifests)
    available = chosen_folds(params, name, selector.folds(key))
    for fold in set(folds) - set(available):
        raise InputError(f"{name} has no fold '{fold}'\n  {suggest(fold, available)}")

    def hashed(rows: pd.DataFrame) -> Items:
        paths = [Path(file) for file in Items(rows, selector.roots).files]
        return selector.for_learning(rows.assign(hash=hash_files(paths, workspace.cache)))

    recipe_name = settings.recipe_of(name)
    recipe = settings.recipes[recipe_name] if recipe_name else Recipe()
    seed, where = (model.seeds or settings.seeds)[0], params.document.where("tuning", "validation")
    jobs = {}
    for fold in folds or available:
        pool = selector.training_pool(key, fold, model.labels)
        if (pool["group"] == "").any():
            warn(f"{key} has items without a group, so validation may share patients with training")
        rest, held = split_off_validation(
            pool, settings.tuning.validation, settings.tuning.seed, where
        )
        train, validation = (
            hashed(cap_per_class(rows, source.cap, source.seed)) for rows in (rest, held)
        )
        classes = tuple(sorted({*train.labels, *validation.labels}))
        network, title = backbone_of(model, workspace), f"{name}/fold-{fold}"
        job = Job(title, network, recipe, seed, classes, train.examples, validation.examples)
        jobs[fold] = job, pool_key(pool)
    return params, jobs


def _describe(
    params: Params, workspace: Workspace, name: str, fold: str, job: Job
) -> RunDescription:
    settings = params.settings
    model: ModelSettings = settings.models[name]
    weights = backbone_of(model, workspace).weights
    assert job.validation is not None
    key = short_hash(
        [
            TRAINING_VERSION,
            name,
            fold,
            model.model_dump(include={"backbone", "pretrained", "size"}),
            weights and Store(workspace).hash_of(weights),
            job.recipe.model_dump(exclude_defaults=True),
            job.seed,
            [(examples.media.hashes, examples.labels) for examples in (job.train, job.validation)],
            settings.tuning.model_dump(exclude={"trials"}),
        ]
    )
    tags = common_tags(settings.study.synthetic, workspace) | environment(workspace.home)
    space = json.dumps(settings.tuning.model_dump()["space"])
    return RunDescription(
        settings.study.name,
        key,
        f"{job.name}/tuning",
        {"model": name, "backbone": model.backbone, "fold": fold, "seed": job.seed},
        tags | {"kind": "tuning", "rankshift.lock": key, "space": space},
        (),
    )


def _save(file: Path, fold: str, values: dict[str, Any], pool: str) -> None:
    before = read_tuned(file, str(file)) if file.exists() else None
    content = {
        "format": TUNED_FORMAT,
        "folds": (before.folds if before else {}) | {fold: values},
        "tuned_on": (before.tuned_on if before else {}) | {fold: pool},
    }
    write_text(file, yaml.safe_dump(json.loads(json.dumps(content)), sort_keys=False))
