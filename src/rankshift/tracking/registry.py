"""A study is one registered model, and each cell a tagged version of it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException

from rankshift.analysis.decision_rule import RULE_FILE
from rankshift.errors import InputError
from rankshift.files import check_format, content_hash, write_json
from rankshift.installation import InstallSource
from rankshift.tracking.connection import TRACKING_FORMAT, Connection, exist_ok, search_all
from rankshift.tracking.description import RunDescription
from rankshift.tracking.flavour import DATA, DECISION_TAG, source_for, write_mlmodel
from rankshift.tracking.runs import NOW, logged_epochs, open_run
from rankshift.training.fit.job import Epoch

MODEL_FOLDER = "model"
GENERATED = (
    "Scores, as of the study's last run:"  # in a description, rankshift rewrites all after it
)
SOURCE_TAG = "rankshift.installed_from"  # a hash of what its requirements name
SCORE_TAG = "score."  # before an alias
SEARCHABLE = ("model", "model_kind", "backbone", "recipe", "source", "fold", "seed")
IDENTIFYING = {"rankshift.cell", "rankshift.checkpoint", "rankshift.format"}


@dataclass(frozen=True)
class Version:
    """One version of a study's registered model."""

    study: str
    number: str
    run_id: str
    artifacts: str  # the address of its run's files
    tags: Mapping[str, str]
    description: str = ""

    @property
    def identity(self) -> tuple[str, str]:
        return self.tags["rankshift.cell"], self.tags["rankshift.checkpoint"]

    @property
    def uri(self) -> str:
        return f"models:/{self.study}/{self.number}"


def find_versions(store: Connection, condition: str) -> list[Version]:
    """rankshift's versions that meet an MLflow filter, oldest first."""
    try:
        matches = search_all(store.client.search_model_versions, condition, max_results=1000)
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise InputError(
            f"MLflow refuses the filter {condition}: {error.message}\n"
            "  Write it as: name = 'STUDY' and tags.backbone LIKE 'resnet%'"
        ) from None
    versions = [
        Version(
            v.name,
            str(v.version),
            v.run_id,
            v.source.removesuffix(f"/{MODEL_FOLDER}"),
            v.tags,
            v.description or "",
        )
        for v in matches
        if v.tags.keys() >= IDENTIFYING
    ]
    for version in versions:
        check_format(int(version.tags["rankshift.format"]), TRACKING_FORMAT, version.uri)
    return sorted(versions, key=lambda version: (version.study, int(version.number)))


def study_versions(store: Connection) -> dict[tuple[str, str], Version]:
    """The study's versions by (cell key, checkpoint hash). Of duplicates, the first counts."""
    versions = find_versions(store, f"name = '{store.study}'")
    return {version.identity: version for version in reversed(versions)}


def find_run(store: Connection, run_id: str) -> Run | None:
    """None once `mlflow gc` has removed it."""
    try:
        return store.client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def version_runs(store: Connection, versions: Sequence[Version]) -> dict[str, Run]:
    """The versions' runs by ID, deleted ones included, as far as they still exist."""
    experiments, condition = [store.experiment.experiment_id], "tags.`rankshift.cell` != ''"
    found = search_all(store.client.search_runs, experiments, condition, ViewType.ALL)
    runs = {run.info.run_id: run for run in found}
    for run_id in {version.run_id for version in versions} - runs.keys():
        if run := find_run(store, run_id):
            runs[run_id] = run
    return runs


def current_params(store: Connection, run_id: str) -> dict[str, str]:
    """With the present value of any that is outdated. Nothing, if the run is gone."""
    if (run := find_run(store, run_id)) is None:
        return {}
    return {name: run.data.tags.get(NOW + name, value) for name, value in run.data.params.items()}


def revive_run(store: Connection, run: Run) -> None:
    if run.info.lifecycle_stage != "active":
        store.client.restore_run(run.info.run_id)
    if run.info.status != "FINISHED":
        store.client.set_terminated(run.info.run_id, "FINISHED", run.info.end_time)


def replace_version(store: Connection, lost: Version, successor: Version | None) -> None:
    """Deletes a version whose run is gone. Its successor gets what users had given to it."""
    if successor is not None:
        derived = {*successor.tags, *SEARCHABLE, "synthetic", "dvc.experiment"}
        for key, value in lost.tags.items():
            if key not in derived and not key.startswith(("rankshift.", "variant.")):
                tag_version(store, successor, key, value)
        describe_version(store, successor, successor.description or lost.description)
        for alias in store.client.get_model_version(lost.study, lost.number).aliases:
            set_alias(store, alias, successor)
    store.client.delete_model_version(lost.study, lost.number)


def cell_tags(cell: RunDescription) -> dict[str, str | None]:
    """The tags of a version that follow from the settings. None stands for no such tag."""
    tags = {key: str(cell.params[key]) if key in cell.params else None for key in SEARCHABLE}
    final = "true" if cell.tags["kind"] == "final" else None
    return tags | {"final": final, "synthetic": cell.tags.get("synthetic")}


def add_version(
    store: Connection,
    cell: RunDescription,
    files: Mapping[str, Path],
    checkpoint_hash: str,
    history: Sequence[Epoch],
    metrics: Mapping[str, float],
    tags: Mapping[str, str],
) -> Version:
    """Completes the cell's run, then registers it. After an interruption, call it again.

    `files` has the checkpoint, as DATA, and the files that it needs.
    """
    run = open_run(store, cell, checkpoint_hash)
    logged = logged_epochs(store, run)
    curves = {epoch.number: epoch.metrics for epoch in history if epoch.number not in logged}
    checkpoint_tag = {"rankshift.checkpoint": checkpoint_hash}
    store.log(run, curves | {0: metrics}, tags={**tags, **checkpoint_tag})
    store.upload(run.info.artifact_uri, {f"{MODEL_FOLDER}/{n}": file for n, file in files.items()})
    source_tag = {SOURCE_TAG: _upload_mlmodel(store, run.info.artifact_uri, files[DATA])}
    store.client.set_terminated(run.info.run_id, "FINISHED", run.info.end_time)
    with exist_ok():
        store.client.create_registered_model(store.study, description="The cells of a study.")
    version_tags = {key: value for key, value in cell_tags(cell).items() if value} | checkpoint_tag
    version_tags |= {"rankshift.cell": cell.key, "rankshift.format": str(TRACKING_FORMAT)}
    version_tags |= {k: v for k, v in cell.tags.items() if k == "dvc.experiment"} | source_tag
    run_id, artifacts = run.info.run_id, run.info.artifact_uri
    source = f"{artifacts}/{MODEL_FOLDER}"
    for found in store.client.search_model_versions(f"run_id = '{run_id}'"):
        if found.name == store.study and not found.tags.keys() >= IDENTIFYING:  # it lost a tag
            version = Version(store.study, str(found.version), run_id, artifacts, found.tags)
            for key, value in version_tags.items():
                tag_version(store, version, key, value)
            tags = found.tags | version_tags
            return replace(version, tags=tags, description=found.description or "")
    number = store.client.create_model_version(store.study, source, run_id, version_tags).version
    return Version(store.study, str(number), run_id, artifacts, version_tags)


def update_mlmodel(store: Connection, version: Version, checkpoint: Path) -> None:
    """Writes `MLmodel` and its environment again, if they are lost or name another source."""
    local = store.local_folder(version.artifacts)
    is_lost = local is not None and not (local / MODEL_FOLDER / "MLmodel").exists()
    if is_lost or version.tags.get(SOURCE_TAG) != _source_hash(source_for(store.uri)):
        source = _upload_mlmodel(store, version.artifacts, checkpoint)
        tag_version(store, version, SOURCE_TAG, source)


def _upload_mlmodel(store: Connection, artifacts: str, checkpoint: Path) -> str:
    """Returns the value for SOURCE_TAG."""
    with tempfile.TemporaryDirectory() as folder:
        write_mlmodel(checkpoint, source := source_for(store.uri), Path(folder))
        store.upload(artifacts, {f"{MODEL_FOLDER}/{f.name}": f for f in Path(folder).iterdir()})
    return _source_hash(source)


def _source_hash(source: InstallSource | None) -> str:
    return content_hash(source and source.url)[:24]


def set_decision(store: Connection, version: Version, rule: Mapping[str, Any] | None) -> None:
    """Stores the rule beside the version's checkpoint. None withdraws an earlier one."""
    tag, name = content_hash(rule)[:24] if rule else None, f"{MODEL_FOLDER}/{RULE_FILE}"
    local = store.local_folder(version.artifacts)
    is_lost = tag and local is not None and not (local / name).exists()
    if version.tags.get(DECISION_TAG) != tag or is_lost:
        with tempfile.TemporaryDirectory() as folder:
            write_json(file := Path(folder, RULE_FILE), rule)
            store.upload(version.artifacts, {name: file}, hard_link=False)
    tag_version(store, version, DECISION_TAG, tag)


def tag_version(store: Connection, version: Version, key: str, value: str | None) -> None:
    """Sets a tag, or deletes it if `value` is None."""
    if version.tags.get(key) == value:
        return
    if value is None:
        store.client.delete_model_version_tag(version.study, version.number, key)
    else:
        store.client.set_model_version_tag(version.study, version.number, key, value)


def describe_version(store: Connection, version: Version, description: str) -> None:
    if version.description != description:
        store.client.update_model_version(version.study, version.number, description)


def show_alias_scores(
    store: Connection, version: Version, scores: Mapping[str, float], description: str
) -> None:
    """Afterwards, its `score.` tags are exactly these, by alias. A user's description stays."""
    earlier = [
        key.removeprefix(SCORE_TAG) for key in version.tags if key.startswith(f"{SCORE_TAG}best-")
    ]
    for alias in dict.fromkeys([*earlier, *scores]):
        tag_version(
            store, version, SCORE_TAG + alias, str(scores[alias]) if alias in scores else None
        )
    kept = version.description.partition(GENERATED)[0].strip()
    if description or GENERATED in version.description:
        generated = [GENERATED, description] if description else []
        describe_version(store, version, "\n\n".join(filter(None, [kept, *generated])))


def unmark_others(store: Connection, current: Sequence[Version]) -> None:
    """Takes the tag `current` from rankshift's other versions, damaged ones and duplicates too."""
    condition = f"name = '{store.study}' and tags.current = 'true'"
    numbers = {version.number for version in current}
    for found in search_all(store.client.search_model_versions, condition, max_results=1000):
        if str(found.version) not in numbers and found.tags.keys() & IDENTIFYING:
            store.client.delete_model_version_tag(store.study, found.version, "current")


def set_alias(store: Connection, alias: str, version: Version) -> None:
    store.client.set_registered_model_alias(version.study, alias, version.number)


def set_aliases(store: Connection, aliases: Mapping[str, Version], prefix: str) -> None:
    """Afterwards, the aliases that start with `prefix` are exactly these."""
    if not aliases and not store.client.search_registered_models(f"name = '{store.study}'"):
        return
    current = store.client.get_registered_model(store.study).aliases
    for alias in current:
        if alias.startswith(prefix) and alias not in aliases:
            store.client.delete_registered_model_alias(store.study, alias)
    for alias, version in aliases.items():
        if str(current.get(alias)) != version.number:
            set_alias(store, alias, version)
