"""A study's experiment in an MLflow store."""

import logging
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy.exc import SQLAlchemyError

from rankshift.errors import StageError
from rankshift.files import check_format, link, write_text
from rankshift.tracking.address import SQLITE, redact, sqlite_file, without_login
from rankshift.tracking.artifacts import SCHEME, local_path

TRACKING_FORMAT = 1


@contextmanager
def store_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, ConnectionError) as error:
        cause = redact(str(error)).strip().splitlines()[0][:300]
        raise StageError(
            f"the MLflow store at {redact(uri)} failed: {cause}\n"
            "  No cell is lost. Run again once the store is back, and it is filled in."
        ) from None


def pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, page_token=token, **options)
        yield from page
        if not (token := page.token):
            return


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

            draft = Path(folder) / path.name
            SqlAlchemyStore(SQLITE + draft.as_posix(), f"{SCHEME}:/").engine.dispose()
            draft.replace(path)


class Connection:
    def __init__(self, uri: str, study: str = "") -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        logging.getLogger("alembic").setLevel(logging.ERROR)
        # MLflow's own default waits minutes for a server that is down.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        self.uri, self.study = without_login(uri), study
        self.database = sqlite_file(uri)
        if self.database is not None:
            create_database(self.database)
        self.client = MlflowClient(self.uri, self.uri)

    @cached_property
    def experiment(self) -> Any:
        found = self.client.get_experiment_by_name(self.study)
        if found is None:
            tags = {"rankshift.format": str(TRACKING_FORMAT), "rankshift.store": uuid.uuid4().hex}
            tags["mlflow.experimentKind"] = "custom_model_development"
            location = f"{SCHEME}:/{self.study}" if self.database else None
            try:
                self.client.create_experiment(self.study, location, tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            found = self.client.get_experiment_by_name(self.study)
        assert found is not None
        where = f"the MLflow experiment {self.study}"
        check_format(int(found.tags.get("rankshift.format", 1)), TRACKING_FORMAT, where)
        if found.lifecycle_stage != "active":
            raise StageError(f"{where} is deleted\n  Restore it, or change `study.name`.")
        return found

    def runs(self, condition: str) -> list[Run]:
        """Oldest first. `condition` holds only hashes and fixed words, never users' text."""
        return list(
            pages(
                self.client.search_runs,
                [self.experiment.experiment_id],
                condition,
                ViewType.ACTIVE_ONLY,
                order_by=["attributes.start_time ASC"],
            )
        )

    def new_run(self, name: str, tags: Mapping[str, str]) -> Run:
        return self.client.create_run(self.experiment.experiment_id, tags=dict(tags), run_name=name)

    def log(
        self,
        run: Run,
        metrics: Mapping[int, Mapping[str, float]] | None = None,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """`metrics` is by step."""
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

    def beside(self, artifact_uri: str) -> Path | None:
        """The folder of these artifacts, if they lie beside the SQLite file."""
        return local_path(artifact_uri, self.uri) if artifact_uri.startswith(SCHEME) else None

    def put(self, artifact_uri: str, files: Mapping[str, Path], share: bool = True) -> None:
        """Shared files are hard links in a local store. Copy those that users may edit."""
        with tempfile.TemporaryDirectory() as staging:
            folder = self.beside(artifact_uri) if share else None
            for name, file in files.items():
                link(file, (folder or Path(staging)) / name)
            if folder is None:
                get_artifact_repository(artifact_uri, self.uri).log_artifacts(staging)

    def fetch(self, artifact_uri: str, name: str, scratch: Path) -> Path:
        repository = get_artifact_repository(artifact_uri, self.uri)
        destination = None if self.beside(artifact_uri) else tempfile.mkdtemp(dir=scratch)
        return Path(repository.download_artifacts(name, destination))


def serve_ui(uri: str, host: str, port: int) -> int:
    if (database := sqlite_file(uri)) is not None:
        create_database(database)
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, which other users could read
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", host, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--default-artifact-root", f"{SCHEME}:/"]
    command += ["--uvicorn-opts", "--log-level warning"]
    return subprocess.run(command, env=environment, check=False).returncode
