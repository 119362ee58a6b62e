"""Brings a study's own MLflow database to the schema of the installed MLflow."""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from filelock import FileLock
from mlflow import __version__ as mlflow_version
from mlflow.store.db.utils import _get_latest_schema_revision

from rankshift.errors import StageError
from rankshift.files import atomic
from rankshift.progress import say
from rankshift.tracking.address import SQLITE

_latest_revision = cache(_get_latest_schema_revision)


def migrate_if_outdated(database: Path) -> None:
    """MLflow would refuse it, or migrate it in place, where a kill leaves nothing that opens."""
    if database.parent.name != "mlruns":  # it may serve other programs, so its owner must decide
        return
    if _is_outdated(database):
        with FileLock(database.with_name(f".{database.name}.lock")):
            if _is_outdated(database):  # unless another process was faster
                _migrate(database)


def _is_outdated(database: Path) -> bool:
    try:
        with closing(sqlite3.connect(database)) as connection:
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.Error:  # MLflow says what is wrong with it
        return False
    return row is not None and row[0] != _latest_revision()


def _migrate(database: Path) -> None:
    from alembic.util import CommandError
    from mlflow.db import upgrade

    backup = database.with_name(f"{database.name}.before-{mlflow_version}")
    with tempfile.TemporaryDirectory() as folder:
        _copy(database, upgraded := Path(folder, database.name))
        try:
            upgrade.main([SQLITE + upgraded.as_posix()], standalone_mode=False)
        except CommandError:
            raise StageError(
                f"{database} was written by a newer MLflow than {mlflow_version}\n"
                "  Upgrade it: pip install --upgrade mlflow"
            ) from None
        with atomic(backup) as partial:
            _copy(database, partial)
        _copy(upgraded, database)
    say(f"upgraded {database} for MLflow {mlflow_version}; the old one is kept as {backup.name}")


def _copy(source: Path, destination: Path) -> None:
    """In one transaction, which connections that are open already see."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(destination)) as new:
        old.backup(new)
