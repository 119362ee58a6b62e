"""Checks a database's schema before MLflow opens it, and upgrades only a study's own.

MLflow would migrate any older database in place. Its owner's MLflow could then no longer open it,
and after a kill nothing could.
"""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from alembic.migration import MigrationContext
from filelock import FileLock
from mlflow import __version__ as mlflow_version
from mlflow.store.db.utils import _get_latest_schema_revision
from sqlalchemy import NullPool, create_engine, inspect, text

from rankshift.errors import InputError, StageError
from rankshift.files import atomic
from rankshift.progress import say
from rankshift.tracking.address import SQLITE, is_own_store, redact

_latest_revision = cache(_get_latest_schema_revision)


def ensure_current_schema(uri: str, may_create: bool) -> None:
    """With `may_create`, a database without MLflow's tables passes, and MLflow will add them."""
    if _revision(uri) == _latest_revision():
        return
    with create_engine(uri, poolclass=NullPool).connect() as connection:
        has_tables = inspect(connection).has_table("experiment_tags")
        ours = text("SELECT 1 FROM experiment_tags WHERE key = 'rankshift.format'")
        is_own = has_tables and is_own_store(uri) and connection.scalar(ours)
    if is_own:
        database = Path(uri.removeprefix(SQLITE))
        with FileLock(database.with_name(f".{database.name}.lock")):
            if _revision(uri) != _latest_revision():  # unless another process was faster
                _migrate(database)
    elif has_tables or _revision(uri):
        raise InputError(
            f"{redact(uri)} was written by another version of MLflow than {mlflow_version}. It is "
            "not this study's own store, so it is left as it is\n"
            "  Reach it through its MLflow server, or have its owner run `mlflow db upgrade`."
        )
    elif not may_create:
        raise InputError(f"{redact(uri)} holds no MLflow store\n  Check MLFLOW_TRACKING_URI.")


def _revision(uri: str) -> str | None:
    waiting = {"timeout": 60} if uri.startswith(SQLITE) else {}  # for other cells that are logging
    with create_engine(uri, poolclass=NullPool, connect_args=waiting).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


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
