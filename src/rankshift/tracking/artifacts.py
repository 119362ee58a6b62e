"""An artifact repository next to a SQLite store, which still works after the folder is moved.

MLflow writes absolute paths into its database. Addresses of the form `rankshift:/...` hold none:
MLflow finds this class through an entry point, and it looks next to the database that is in use.
"""

import os
from pathlib import Path
from urllib.parse import unquote, urlparse

import mlflow
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from rankshift.tracking.address import sqlite_file


def local_path(artifact_uri: str, tracking_uri: str | None) -> Path:
    """The folder that a `rankshift:/...` URI stands for."""
    # An MLflow server names its store to its workers in this variable only.
    store = tracking_uri or os.environ.get("_MLFLOW_SERVER_FILE_STORE") or mlflow.get_tracking_uri()
    if (database := sqlite_file(store)) is None:
        # A client of `rankshift ui`, which has the files but can't serve them to it.
        raise MlflowException(
            "This run's files lie beside a SQLite store. "
            "Set MLFLOW_TRACKING_URI to sqlite:///STUDY/mlruns/mlflow.db to read them."
        )
    root = database.resolve().parent / "artifacts"
    path = Path(os.path.normpath(root / unquote(urlparse(artifact_uri).path).lstrip("/")))
    if not path.is_relative_to(root):
        raise MlflowException(f"{artifact_uri} points outside the store.")
    return path


class MovableArtifacts(LocalArtifactRepository):
    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        folder = local_path(artifact_uri, tracking_uri)
        super().__init__(folder.as_uri(), tracking_uri, registry_uri)
