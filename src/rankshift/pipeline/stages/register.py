"""The register stage: makes MLflow agree with the files, and lists this study's cells."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from rankshift.errors import StageError
from rankshift.files import atomic, content_hash, read_json, write_json
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.provenance import describe_run, variant_tag
from rankshift.pipeline.scoring import (
    ScoredCell,
    describe_scoring,
    predicted_entries,
    truth_table,
)
from rankshift.pipeline.stages.run_metrics import (
    class_scores,
    class_scores_hash,
    own_scores,
    threshold_free_scores,
)
from rankshift.pipeline.stages.skipping import PUBLISHED, database_state, save_registration
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say
from rankshift.tracking import registry
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import Connection, connect
from rankshift.tracking.description import RunDescription
from rankshift.tracking.registry import Version
from rankshift.tracking.runs import correct_run, end_abandoned, show_metrics
from rankshift.training.fit.job import Epoch

REGISTRY_FORMAT = 1
SCORES_TAG = "rankshift.scores"  # a version's: the hash of the scores that its run should show


def register_stage(study: PlannedStudy, workspace: Workspace, failed: Collection[str]) -> None:
    """Leaves out the `failed` models."""
    plan = read_json(workspace.root / "plan" / "cells.json")
    uri, database = tracking_uri(workspace.home), database_state(workspace)
    with FileLock(workspace.lock_file("registry")), connect(uri, plan["study"]) as mlflow:
        (workspace.state / PUBLISHED).unlink(missing_ok=True)
        leaks = read_json(workspace.root / "audit" / "leaked.json")
        registrar = Registrar(workspace, mlflow, leaks, study)
        cells = [registrar.ensure(cell) for cell in plan["cells"] if cell["model"] not in failed]
        if not (failed or workspace.experiment):
            registrar.delete_lost_versions()
        running = end_abandoned(mlflow, workspace.identity(), partial(_is_locked, workspace))
    # No version numbers: the list is the same for any store, so dvc.lock is too.
    registered = {"format": REGISTRY_FORMAT, "study": plan["study"], "cells": cells}
    write_json(workspace.root / "registry.json", registered)
    if not (running or failed or workspace.experiment):
        save_registration(workspace, database)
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
        study: PlannedStudy,
    ) -> None:
        self.workspace, self.mlflow, self.study = workspace, mlflow, study
        self.cells = {(cell.model, cell.name): cell for cell in study.cells}
        self.store = CellStore(workspace)
        self.store.import_dvc_outputs()
        found = registry.find_versions(mlflow, f"name = '{mlflow.study}'")
        self.runs = registry.version_runs(mlflow, found)
        # Of duplicates, the first counts.
        self.versions = {v.identity: v for v in reversed(found) if v.run_id in self.runs}
        self.lost = [version for version in found if version.run_id not in self.runs]
        self.leaks = leaks
        self.leaks_hash = content_hash(self.leaks)
        self.added = 0
        self.written: set[str] = set()

    def ensure(self, planned: Mapping[str, Any]) -> dict[str, Any]:
        """Takes an entry of `plan/cells.json`, and returns its entry of `registry.json`."""
        record = self.store.record(planned["fingerprint"])
        if record is None:
            raise StageError(
                f"{planned['model']}/{planned['name']} has no intact checkpoint\n"
                "  Run `dvc pull`, or `rankshift run` to train it."
            )
        cell = self.cells[planned["model"], planned["name"]]
        described = describe_run(self.study, cell, self.workspace)
        version = self._version(described, record)
        run = self.runs[version.run_id]
        registry.revive_run(self.mlflow, run)
        checkpoint = record["checkpoint"]
        scoring = content_hash([planned["scoring"], self.leaks_hash])[:24]

        registry.update_mlmodel(self.mlflow, version, self.store.checkpoint(record["fingerprint"]))
        intact = True
        if folder := self.mlflow.local_folder(version.artifacts):
            for file in self._model_files(record).values():
                self._relink(file, folder, version)
            intact = self._has_files(folder, scoring, checkpoint)
        # A variant shares runs with the study, and they keep showing the study's scores.
        shown = version.tags.get("rankshift.scoring")
        show_scores = self.workspace.experiment is None or shown in (None, scoring)
        known = f"rankshift.scoring.{scoring}" in version.tags
        of_findings, logged = self.study.settings.has_findings, class_scores_hash(run.data.metrics)
        has_scores = of_findings or version.tags.get(SCORES_TAG) == logged
        tags: dict[str, str | None] = {f"rankshift.scoring.{scoring}": "true"}
        if not intact or not known or (show_scores and not (shown == scoring and has_scores)):
            scored = self._add_scoring(cell, record, version, scoring)
            if show_scores and not of_findings:
                scores = own_scores(scored)
                show_metrics(self.mlflow, run, scores, class_scores(run.data.metrics))
                tags[SCORES_TAG] = class_scores_hash(scores)
            elif shown is None and self.workspace.experiment:  # `publish` leaves out a variant
                show_metrics(self.mlflow, run, threshold_free_scores(scored))
            tags |= {"rankshift.scoring": scoring} if show_scores else {}
        if self.workspace.experiment is None or shown is None:
            identifying = {"rankshift.cell": described.key, "rankshift.checkpoint": checkpoint}
            described = replace(described, tags={**described.tags, **identifying})
            correct_run(self.mlflow, run, described)
            tags |= registry.cell_tags(described)
        for key, value in tags.items():
            registry.tag_version(self.mlflow, version, key, value)
        if name := self.workspace.experiment:
            tag = variant_tag(name)
            registry.tag_version(self.mlflow, version, f"rankshift.{tag}", scoring)
            registry.tag_version(self.mlflow, version, tag, "true")
            self.mlflow.client.set_tag(version.run_id, tag, "true")
        entry = {key: planned[key] for key in ("model", "name", "repeat", "key")}
        return entry | {"checkpoint": checkpoint, "scoring": scoring}

    def delete_lost_versions(self) -> None:
        """Those that the study no longer needs, and whose files `mlflow gc` has removed."""
        for version in self.lost:
            registry.replace_version(self.mlflow, version, None)
            say(f"deleted {version.uri}, whose run and files were gone")

    def _version(self, cell: RunDescription, record: Mapping[str, Any]) -> Version:
        identity = (cell.key, record["checkpoint"])
        if (version := self.versions.get(identity)) is None:
            version = self.versions[identity] = self._add_version(cell, record)
            self.runs[version.run_id] = self.mlflow.client.get_run(version.run_id)
        for lost in [lost for lost in self.lost if lost.identity == identity]:
            registry.replace_version(self.mlflow, lost, version)
            self.lost.remove(lost)
            say(f"{version.uri} replaces {lost.uri}, whose run and files were gone")
        return version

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

    def _add_version(self, cell: RunDescription, record: Mapping[str, Any]) -> Version:
        outcome = record["outcome"]
        self.added += 1
        return registry.add_version(
            self.mlflow,
            cell,
            self._model_files(record),
            record["checkpoint"],
            [Epoch(**epoch) for epoch in outcome["history"]],
            {key: outcome[key] for key in ("parameters", "kept_epoch", "seconds") if outcome[key]},
            record["environment"]
            | {key: str(outcome[key]) for key in ("device", "precision") if outcome[key]},
        )

    def _add_scoring(
        self, cell: Cell, record: Mapping[str, Any], version: Version, name: str
    ) -> ScoredCell:
        """Puts all that the analysis reads on the version's run."""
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
        self.mlflow.upload(version.artifacts, files)
        return ScoredCell(document | {"repeat": False}, files.__getitem__, cell.title)
