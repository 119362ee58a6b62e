"""`rankshift tune`: a search per fold, validated on a split of that fold's training items."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock

from rankshift.config.params import TUNED_FORMAT, Params, load_params, read_tuned
from rankshift.config.recipes import Recipe, Tuning
from rankshift.datasets.splits import cap_per_class, split_off_validation
from rankshift.errors import Faults, InputError, StageError, suggest
from rankshift.files import write_text
from rankshift.pipeline.execution.executors import open_executor
from rankshift.pipeline.items import Items, short_hash
from rankshift.pipeline.kinds import KINDS
from rankshift.pipeline.planning.image_networks import legacy_network, network_inputs
from rankshift.pipeline.planning.planner import Planner, chosen_folds
from rankshift.pipeline.planning.selection import pool_key
from rankshift.pipeline.provenance import common_tags, version_tags
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study_plan import build_manifests
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say, warn
from rankshift.readers.hashes import hash_references
from rankshift.tracking.address import sqlite_file, tracking_uri
from rankshift.tracking.description import RunDescription
from rankshift.tracking.runs import LiveRun, live_run
from rankshift.training.backbones.hub import is_hub_name
from rankshift.training.fit.job import TRAINING_VERSION, Job, SequenceHead
from rankshift.training.study_code.sources import recipe_code
from rankshift.training.tuning.search import best_recipe, run_trials


@dataclass(frozen=True)
class TrialTask:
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
        run_trials(self.job, self.tuning, self.folder, self.workspace.cache, self._observe)

    def _observe(self, number: int, values: dict[str, Any]) -> AbstractContextManager[LiveRun]:
        search = self.search
        key, name = short_hash([search.key, number]), f"{self.name}/trial-{number}"
        recipe = self.job.recipe.shown(self.job.train.of_findings)
        params = {**search.params, **recipe, **values, "trial": number}
        tags = {**search.tags, "kind": "trial", "mlflow.parentRunId": self.parent or ""}
        trial = RunDescription(search.study, key, name, params, tags)
        return live_run(self.tracking if self.parent else None, trial)


def tune_model(
    workspace: Workspace, name: str, folds: Sequence[str], kind: str, scheduler: str | None
) -> Path:
    """Tunes the model `name` on `folds`, or else on all of its folds. Returns the file written.

    `kind` and `scheduler` choose the executor, as for `run_study`.
    """
    params, jobs = _jobs(workspace, name, folds)
    settings, uri = params.settings, tracking_uri(workspace.home)
    tuning = settings.tuning
    file = workspace.root / "tuned" / f"{name}.yaml"
    with open_executor(kind, scheduler, settings.cluster, workspace) as executor:
        live = executor.on_this_machine or sqlite_file(uri) is None
        if not live:
            warn("trials on other machines are not logged to a SQLite store; use an MLflow server")
        for fold, (job, pool) in jobs.items():
            job, search, folder = _search_for(params, workspace, name, fold, job)
            with FileLock(workspace.lock_file(search.key)), live_run(uri, search) as run:
                parent = run.run_id if live else None
                task = TrialTask(job.name, workspace, job, tuning, folder, search, parent, uri)
                count = min(executor.workers, tuning.trials)
                if failures := executor.run([task] * count):
                    raise StageError(*(f"{n}: {reason}" for n, reason in failures.items()))
                recipe, value, number = best_recipe(job, tuning, folder)
                values = recipe.model_dump(include=set(tuning.space))
                best = {f"best.{key}": str(chosen) for key, chosen in values.items()}
                run.log({"objective": value}, best | {"best.trial": str(number)})
            say(f"{job.name}: trial {number} is best, {tuning.metric} {value:.4f}, with {values}")
            _save(file, fold, values, pool)
    return file


def _jobs(
    workspace: Workspace, name: str, folds: Sequence[str]
) -> tuple[Params, dict[str, tuple[Job, str]]]:
    """Only the folds' training images are opened: no other is even hashed."""
    faults = Faults()
    params = load_params(workspace.root, faults)
    settings = params.settings
    tunable = [model for model in settings.models if settings.takes(model, "recipe")]
    if name not in tunable:
        hint = suggest(name, tunable)
        raise InputError(f"params.yaml has no image model '{name}' with a recipe\n  {hint}")
    model, key = settings.models[name], settings.source_of(name)
    source = settings.sources[key]
    datasets = {*source.dataset, *settings.sources[source.split_like or key].dataset}
    manifests = build_manifests(workspace, params, datasets, faults, read_media=False)
    planner = Planner(workspace, params, manifests, faults, KINDS)
    recipe_name = settings.recipe_of(name)
    recipe = settings.recipes[recipe_name] if recipe_name else Recipe()
    with faults.collect():
        planner.check_network(name)
    with faults.collect(), planner.at("recipes", recipe_name or ""):
        code = recipe_code(recipe, workspace.root, settings.tuning)
    faults.raise_any()
    selector, network = planner.selector, planner.network_of(name)
    available = chosen_folds(params, name, selector.folds(key))
    for fold in set(folds) - set(available):
        raise InputError(f"{name} has no fold '{fold}'\n  {suggest(fold, available)}")

    def hashed(rows: pd.DataFrame) -> Items:
        hashes = hash_references(Items(rows, selector.roots).files, workspace.cache)
        return selector.labelled_by_content(rows.assign(hash=hashes))

    seed, where = (model.seeds or settings.seeds)[0], params.document.where("tuning", "validation")
    jobs = {}
    for fold in folds or available:
        pool = selector.training_pool(key, fold, model.labels)
        if (pool["group"] == "").any():
            warn(f"{key} has items without a group, so validation may share patients with training")
        split = split_off_validation(pool, settings.tuning.validation, settings.tuning.seed, where)
        train, validation = (hashed(cap_per_class(r, source.cap, source.seed)) for r in split)
        classes = tuple(sorted({*train.labels, *validation.labels}))
        title = f"{name}/fold-{fold}"
        job = Job(title, network, recipe, seed, classes, train.examples, validation.examples, code)
        jobs[fold] = job, pool_key(pool)
    return params, jobs


def _search_for(
    params: Params, workspace: Workspace, name: str, fold: str, job: Job
) -> tuple[Job, RunDescription, Path]:
    """The job, run and folder of a search. One that an earlier release began goes on as it was."""
    assert not isinstance(job.network, SequenceHead)
    legacy = legacy_network(job.network, params.settings.models[name])
    for candidate in (replace(job, network=legacy or job.network), job):
        search = _describe(params, workspace, name, fold, candidate)
        if (folder := workspace.state / "tuning" / f"{name}-{fold}-{search.key}").exists():
            break
    return candidate, search, folder


def _describe(
    params: Params, workspace: Workspace, name: str, fold: str, job: Job
) -> RunDescription:
    settings = params.settings
    model = settings.models[name]
    assert job.validation is not None and not isinstance(job.network, SequenceHead)
    store, weights = CellStore(workspace), job.network.weights
    # Only where there is any, so that earlier searches keep their keys.
    content: list[object] = [function.fingerprint for function in job.code]
    if model.code or model.state_key or is_hub_name(model.backbone or ""):
        content.append(network_inputs(job.network, store))
    key = short_hash(
        [
            TRAINING_VERSION,
            name,
            fold,
            model.model_dump(include={"backbone", "pretrained", "size"}),
            weights and store.hash_of(weights),
            job.recipe.model_dump(exclude_defaults=True),
            job.seed,
            [examples.content for examples in (job.train, job.validation)],
            settings.tuning.model_dump(exclude={"trials"}),
            *content,
        ]
    )
    tags = common_tags(settings.study.synthetic, workspace) | version_tags(workspace.home)
    space = json.dumps(settings.tuning.model_dump()["space"])
    tags |= {"kind": "tuning", "rankshift.lock": key, "space": space}
    logged = {
        "model": name,
        "backbone": model.backbone or model.code,
        "fold": fold,
        "seed": job.seed,
    }
    return RunDescription(settings.study.name, key, f"{job.name}/tuning", logged, tags)


def _save(file: Path, fold: str, values: dict[str, Any], pool: str) -> None:
    before = read_tuned(file, str(file)) if file.exists() else None
    content = {
        "format": TUNED_FORMAT,
        "folds": (before.folds if before else {}) | {fold: values},
        "tuned_on": (before.tuned_on if before else {}) | {fold: pool},
    }
    write_text(file, yaml.safe_dump(json.loads(json.dumps(content)), sort_keys=False))
