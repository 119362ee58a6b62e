"""The register stage: adds to MLflow whatever it lacks, and lists this study's cells."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from rankshift.analysis.run import score_cells
from rankshift.errors import StageError
from rankshift.files import atomic, content_hash, read_json, write_json, write_text
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.planning.plan_files import planned_study
from rankshift.pipeline.provenance import describe_run, variant_tag
from rankshift.pipeline.scoring import (
    ScoredCell,
    describe_scoring,
    predicted_entries,
    to_evidence,
    truth_table,
)
from rankshift.pipeline.stages.register_cache import save_registration
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say
from rankshift.tracking import registry
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.registry import Version
from rankshift.tracking.runs import end_abandoned
from rankshift.training.job import Epoch

REGISTRY_FORMAT = 1


def register_stage(workspace: Workspace, failed: Collection[str] = ()) -> None:
    """Leaves out the `failed` models."""
    plan = read_json(workspace.root / "plan" / "cells.json")
    uri = tracking_uri(workspace.home)
    with FileLock(workspace.lock_file("registry")), connect(uri, plan["study"]) as mlflow:
        leaks = read_json(workspace.root / "audit" / "leaked.json")
        registrar = Registrar(workspace, mlflow, leaks, partial(planned_study, workspace))
        cells = [registrar.ensure(cell) for cell in plan["cells"] if cell["model"] not in failed]
        running = end_abandoned(mlflow, workspace.identity(), partial(_is_locked, workspace))
        experiment = mlflow.experiment
    # No version numbers: the list is the same for any store, so dvc.lock is too.
    registered = {"format": REGISTRY_FORMAT, "study": plan["study"], "cells": cells}
    write_json(workspace.root / "registry.json", registered)
    newest = max((int(version.number) for version in registrar.versions.values()), default=0)
    state = [experiment.experiment_id, experiment.creation_time, newest]
    write_text(workspace.state / "store", content_hash(state))
    if not (registrar.added or running or failed or workspace.experiment):
        save_registration(workspace)
    if registrar.added:
        say(f"registered {registrar.added} cells as versions of the model {plan['study']}")


def _is_locked(workspace: Workspace, name: str) -> bool:
    # The name comes from a run's tag. This process holds the registry's lock.
    return name.isalnum() and name != "registry" and workspace.is_locked(name)


class Registrar:
    """`leaks` is the content of `audit/leaked.json`."""

    def __init__(
        self,
        workspace: Workspace,
        mlflow: Connection,
        leaks: Mapping[str, Any],
        load_study: Callable[[], PlannedStudy],
    ) -> None:
        self.workspace, self.mlflow, self._load_study = workspace, mlflow, load_study
        self.store = CellStore(workspace)
        self.store.import_dvc_outputs()
        self.versions = registry.study_versions(mlflow)
        self.leaks = leaks
        self.leaks_hash = content_hash(self.leaks)
        self.added = 0
        self.written: set[str] = set()

    @cached_property
    def study(self) -> PlannedStudy:
        """Loaded only when something is missing: it costs more than the rest of this stage."""
        return self._load_study()

    def ensure(self, planned: Mapping[str, Any]) -> dict[str, Any]:
        """Takes an entry of `plan/cells.json`, and returns its entry of `registry.json`."""
        record = self.store.record(planned["fingerprint"])
        if record is None:
            raise StageError(
                f"{planned['model']}/{planned['name']} has no intact checkpoint\n"
                "  Run `dvc pull`, or `rankshift run` to train it."
            )
        identity = (planned["key"], record["checkpoint"])
        if identity not in self.versions:
            self.versions[identity] = self._add_version(self._cell(planned), record)
        version = self.versions[identity]
        scoring = content_hash([planned["scoring"], self.leaks_hash])[:24]

        intact = True
        if folder := self.mlflow.local_folder(version.artifacts):
            files = self._model_files(record)
            if not (folder / registry.MODEL_FOLDER / "MLmodel").exists():
                registry.upload_model(self.mlflow, version.artifacts, files)
            for file in files.values():
                self._relink(file, folder, version)
            intact = self._has_files(folder, scoring, record["checkpoint"])
        # A variant shares runs with the study, and they keep showing the study's scores.
        shown = version.tags.get("rankshift.scoring")
        show_scores = self.workspace.experiment is None or shown in (None, scoring)
        known = f"rankshift.scoring.{scoring}" in version.tags
        if not intact or not known or (show_scores and shown != scoring):
            self._add_scoring(self._cell(planned), record, version, scoring, show_scores)
        if show_scores:
            registry.tag_version(self.mlflow, version, "rankshift.scoring", scoring)
        if name := self.workspace.experiment:
            tag = variant_tag(name)
            registry.tag_version(self.mlflow, version, f"rankshift.{tag}", scoring)
            registry.tag_version(self.mlflow, version, tag, "true")
            self.mlflow.client.set_tag(version.run_id, tag, "true")
        entry = {key: planned[key] for key in ("model", "name", "repeat", "key")}
        return entry | {"checkpoint": record["checkpoint"], "scoring": scoring}

    def _model_files(self, record: Mapping[str, Any]) -> dict[str, Path]:
        checkpoint = self.store.checkpoint(record["fingerprint"])
        return {checkpoint.name: checkpoint, **self.store.backbones(record)}

    def _relink(self, file: Path, artifacts: Path, version: Version) -> None:
        """Hard-links MLflow's copy to the stored file. On another disk, an intact copy stays."""
        name = f"{registry.MODEL_FOLDER}/{file.name}"
        if (copy := artifacts / name).exists() and copy.samefile(file):
            return
        other_disk = copy.exists() and copy.stat().st_dev != file.stat().st_dev
        if not other_disk or self.store.hash_of(copy) != self.store.hash_of(file):
            self.mlflow.upload(version.artifacts, {name: file})

    def _has_files(self, folder: Path, scoring: str, checkpoint: str) -> bool:
        try:
            return all(
                self.store.hash_of(folder / entry["truth"]) == entry["truth_sha256"]
                and (stored := self.store.predictions(checkpoint, entry["items"])) is not None
                and self.store.hash_of(folder / entry["predictions"]) == self.store.hash_of(stored)
                for entry in predicted_entries(read_json(folder / "scoring" / f"{scoring}.json"))
            )
        except (FileNotFoundError, ValueError):
            return False

    def _cell(self, planned: Mapping[str, Any]) -> Cell:
        key = (planned["model"], planned["name"])
        return next(cell for cell in self.study.cells if (cell.model, cell.name) == key)

    def _add_version(self, cell: Cell, record: Mapping[str, Any]) -> Version:
        outcome = record["outcome"]
        self.added += 1
        (self.workspace.state / "published").unlink(missing_ok=True)  # aliases may be gone too
        return registry.add_version(
            self.mlflow,
            describe_run(self.study, cell, self.workspace),
            self._model_files(record),
            record["checkpoint"],
            [Epoch(**epoch) for epoch in outcome["history"]],
            {key: outcome[key] for key in ("parameters", "kept_epoch", "seconds") if outcome[key]},
            record["environment"]
            | {key: str(outcome[key]) for key in ("device", "precision") if outcome[key]},
        )

    def _add_scoring(
        self, cell: Cell, record: Mapping[str, Any], version: Version, name: str, show_scores: bool
    ) -> None:
        document = describe_scoring(self.study, cell)
        document["parameters"] = record["outcome"]["parameters"] or None
        files: dict[str, Path] = {}
        folder = self.workspace.cache / "scoring"
        for part, entry in zip(cell.predicted_parts, predicted_entries(document), strict=True):
            key = content_hash([entry["columns"], part.title, self.leaks_hash])[:24]
            entry["truth"] = f"truth/{part.title}.{key}.parquet"
            entry["predictions"] = f"predictions/{part.title}.{entry['items']}.parquet"
            files[entry["truth"]] = folder / entry["truth"]
            if entry["truth"] not in self.written:
                self.written.add(entry["truth"])
                truth = truth_table(self.study, part, self.leaks["items"].get(part.title, ()))
                with atomic(files[entry["truth"]]) as temporary:
                    truth.to_parquet(temporary, write_page_checksum=True)
            entry["truth_sha256"] = self.store.hash_of(files[entry["truth"]])
            stored = self.store.predictions(record["checkpoint"], entry["items"])
            if stored is None:
                raise StageError(
                    f"{cell.title} has no predictions for {part.title}\n  Run `rankshift run`."
                )
            files[entry["predictions"]] = stored
        files[f"scoring/{name}.json"] = folder / "document.json"
        write_json(folder / "document.json", document)

        single = ScoredCell(document | {"repeat": False}, files.__getitem__, cell.title)
        table = score_cells(to_evidence([single]))
        means = table.groupby(["target", "space", "metric"])["value"].mean()
        scores = {"/".join(key): value for key, value in means.items() if math.isfinite(value)}
        run = describe_run(self.study, cell, self.workspace)
        registry.add_scores(self.mlflow, version, run, scores if show_scores else {}, files)
        registry.tag_version(self.mlflow, version, f"rankshift.scoring.{name}", "true")
