"""A study's experiment in an MLflow store."""

import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db.db_types import DATABASE_ENGINES
from sqlalchemy import Engine, event
from sqlalchemy.exc import SQLAlchemyError

from rankshift.errors import StageError
from rankshift.files import check_format, link, write_text
from rankshift.process_settings import quiet_logger, temporary_environment
from rankshift.progress import say
from rankshift.tracking.address import SCHEME, SQLITE, redact, split_login, sqlite_file
from rankshift.tracking.artifacts import local_path
from rankshift.tracking.migration import ensure_current_schema

TRACKING_FORMAT = 1
CLIENT_DEFAULTS = {
    # MLflow's default is to wait minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@contextmanager
def connect(uri: str, study: str = "") -> Iterator["Connection"]:
    """Yields a connection to the store at `uri`, for use in this block only."""
    with client_settings(uri), store_errors(uri):
        yield Connection(uri, study)


@contextmanager
def client_settings(uri: str) -> Iterator[None]:
    """MLflow's client reads its login and its settings from the environment, on each request."""
    variables = CLIENT_DEFAULTS | os.environ | split_login(uri)[1]
    with temporary_environment(variables), quiet_logger("mlflow"), quiet_logger("alembic"):
        yield


@contextmanager
def store_errors(uri: str) -> Iterator[None]:
    """Turns the store's failures into a StageError that shows no login."""
    try:
        yield
    except (MlflowException, SQLAlchemyError, ConnectionError) as error:
        cause = redact(str(error)).strip().splitlines()[0][:300]
        raise StageError(
            f"the MLflow store at {redact(uri)} failed: {cause}\n"
            "  No cell is lost. Run again once the store is back, and it is filled in."
        ) from None


@contextmanager
def exist_ok() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def search_all(search: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    results = page = search(*arguments, **options)
    while page.token:
        page = search(*arguments, page_token=page.token, **options)
        results = [*results, *page]
    return results


def create_database(path: Path) -> None:
    """Built under another name, since MLflow can't open a half-migrated file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():
            return
        if path.parent.name == "mlruns":
            write_text(path.with_name(".gitignore"), "*\n!.gitignore\n")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".new") as folder:
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            partial = Path(folder) / path.name
            with _synced_once(partial):
                SqlAlchemyStore(SQLITE + partial.as_posix(), f"{SCHEME}:/").engine.dispose()
            partial.replace(path)


@contextmanager
def _synced_once(database: Path) -> Iterator[None]:
    """For a file that nobody reads yet. MLflow's migrations would wait for the disk 1,000 times."""

    def stop_syncing(connection: Any) -> None:
        if connection.engine.url.database == database.as_posix():
            pragmas = "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY"
            connection.connection.driver_connection.executescript(pragmas)

    event.listen(Engine, "engine_connect", stop_syncing)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", stop_syncing)
    with database.open("rb+") as stream:
        os.fsync(stream.fileno())


class Connection:
    """A client of one store, and the study's experiment in it. Get one from `connect`."""

    def __init__(self, uri: str, study: str) -> None:
        self.uri, self.study = split_login(uri)[0], study
        self.database = sqlite_file(uri)
        if self.database is not None and not self.database.exists():
            create_database(self.database)
        if self.uri.partition(":")[0].partition("+")[0] in DATABASE_ENGINES:
            ensure_current_schema(self.uri, may_create=bool(study))
        self.client = MlflowClient(self.uri, self.uri)

    @cached_property
    def experiment(self) -> Any:
        """The study's MLflow experiment, which is created or restored if need be."""
        experiment = self.client.get_experiment_by_name(self.study)
        if experiment is None:
            tags = {"rankshift.format": str(TRACKING_FORMAT), "rankshift.store": uuid.uuid4().hex}
            tags["mlflow.experimentKind"] = "custom_model_development"
            location = f"{SCHEME}:/{self.study}" if self.database else None
            with exist_ok():
                self.client.create_experiment(self.study, location, tags)
            experiment = self.client.get_experiment_by_name(self.study)
        assert experiment is not None
        where = f"the MLflow experiment {self.study}"
        check_format(int(experiment.tags.get("rankshift.format", 1)), TRACKING_FORMAT, where)
        if experiment.lifecycle_stage != "active":
            with suppress(MlflowException):  # another worker was faster
                self.client.restore_experiment(experiment.experiment_id)
                say(f"restored {where}, which was deleted")
        return experiment

    def runs(self, condition: str, view: int = ViewType.ACTIVE_ONLY) -> list[Run]:
        """Oldest first. `condition` holds only hashes and fixed words, never users' text."""
        experiments, order = [self.experiment.experiment_id], ["attributes.start_time ASC"]
        return search_all(self.client.search_runs, experiments, condition, view, order_by=order)

    def new_run(self, name: str, tags: Mapping[str, str]) -> Run:
        return self.client.create_run(self.experiment.experiment_id, tags=dict(tags), run_name=name)

    def log(
        self,
        run: Run,
        metrics: Mapping[int, Mapping[str, float]] | None = None,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Logs one batch. `metrics` maps each step to its values by name."""
        if not (any((metrics or {}).values()) or params or tags):
            return
        now = int(time.time() * 1000)
        self.client.log_batch(
            run.info.run_id,
            metrics=[
                Metric(name, float(value), now, step)
                for step, values in (metrics or {}).items()
                for name, value in values.items()
            ],
            params=[Param(name, str(value)) for name, value in (params or {}).items()],
            tags=[RunTag(name, value) for name, value in (tags or {}).items()],
        )

    def log_to_model(self, run_id: str, model_id: str, scores: Mapping[str, float]) -> None:
        """Shows scores that a run has on an entry of the Models tab too."""
        now = int(time.time() * 1000)
        metrics = [Metric(name, value, now, 0, model_id) for name, value in scores.items()]
        self.client.log_batch(run_id, metrics=metrics)

    def local_folder(self, artifact_uri: str) -> Path | None:
        """The folder of these artifacts, or None if a server holds them."""
        return local_path(artifact_uri, self.uri) if artifact_uri.startswith(SCHEME) else None

    def upload(self, artifact_uri: str, files: Mapping[str, Path], hard_link: bool = True) -> None:
        """Stores files by artifact name. Don't hard-link those that users may edit."""
        with tempfile.TemporaryDirectory() as staging:
            folder = self.local_folder(artifact_uri) if hard_link else None
            for name, file in files.items():
                link(file, (folder or Path(staging)) / name)
            if folder is None:
                get_artifact_repository(artifact_uri, self.uri).log_artifacts(staging)

    def download(self, artifact_uri: str, name: str, scratch: Path) -> Path:
        """An artifact's path: in a local store, or else that of a copy under `scratch`."""
        repository = get_artifact_repository(artifact_uri, self.uri)
        destination = None if self.local_folder(artifact_uri) else tempfile.mkdtemp(dir=scratch)
        return Path(repository.download_artifacts(name, destination))
