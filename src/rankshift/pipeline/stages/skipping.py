"""Skips `register` and `publish`, and their import of MLflow, when nothing of theirs changed."""

import os
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from rankshift import __version__
from rankshift.files import content_hash, file_hash, read_json, write_json, write_text
from rankshift.pipeline.workspace import Workspace
from rankshift.tracking.address import sqlite_file, tracking_uri

PUBLISHED = "published"  # in the state folder, while `publish` has nothing to do


def database_state(workspace: Workspace) -> str | None:
    """None for a server, whose changes can't be seen from here.

    `register` takes it before it looks at the store, so that a change in between is seen next time.
    """
    if (database := sqlite_file(tracking_uri(workspace.home))) is None:
        return None
    return _files_state(map(str, database.parent.glob(f"{database.name}*")))


def save_registration(workspace: Workspace, database: str | None) -> None:
    """Records that a store in the state `database` is up to date with the study as it is now."""
    if database is not None:
        text = (workspace.root / "registry.json").read_text(encoding="utf-8")
        saved = {"state": _state(workspace, database), "registry": text}
        write_json(workspace.state / "registered.json", saved)


def restore_registration(workspace: Workspace) -> bool:
    """If the saved state still holds, puts back `registry.json`, which DVC has removed."""
    try:
        saved = read_json(workspace.state / "registered.json")
        database = database_state(workspace)
        if database is None or saved["state"] != _state(workspace, database):
            return False
    except (OSError, ValueError, KeyError):
        return False
    write_text(workspace.root / "registry.json", saved["registry"])
    return True


def publish_if_changed(workspace: Workspace) -> None:
    registered = read_json(workspace.root / "registry.json")
    settings = read_json(workspace.root / "plan" / "analysis.json")
    tables = {path.name: file_hash(path) for path in workspace.reports.glob("*.csv")}
    key = content_hash([registered, settings, tables, workspace.experiment])[:24]
    # `register` removes the stamp unless it finds the store unchanged.
    stamp = workspace.state / PUBLISHED
    if stamp.exists() and stamp.read_text(encoding="utf-8") == key:
        return
    from rankshift.pipeline.stages.publish import publish

    with FileLock(workspace.lock_file("registry")):
        stamp.unlink(missing_ok=True)
        publish(workspace, registered, key, settings["settings"]["study"]["synthetic"])
        write_text(stamp, key)


def _state(workspace: Workspace, database: str) -> str:
    root, store = workspace.root, sqlite_file(tracking_uri(workspace.home))
    assert store is not None
    folders = (store.parent / "artifacts", root / "checkpoints", root / "predictions")
    walks = (step for folder in folders for step in os.walk(folder))
    files = _files_state(f"{parent}/{name}" for parent, _, names in walks for name in names)
    inputs = ("plan/cells.json", "plan/analysis.json", "audit/leaked.json")
    hashes = [file_hash(root / name) for name in inputs]
    return content_hash([database, files, hashes, workspace.experiment, __version__])


def _files_state(files: Iterable[str]) -> str:
    statuses = []
    for file in sorted(files):
        try:
            status = Path(file).stat()
        except FileNotFoundError:  # another variant's journal or partial file
            continue
        statuses.append((file, status.st_ino, status.st_size, status.st_mtime_ns))
    return content_hash(statuses)
