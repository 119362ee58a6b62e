"""Skips registration, and its import of MLflow, when its inputs and outputs are unchanged."""

import os
from pathlib import Path

from rankshift.files import content_hash, file_hash, read_json, write_json, write_text
from rankshift.pipeline.workspace import Workspace
from rankshift.tracking.address import sqlite_file, tracking_uri


def save_registration(workspace: Workspace) -> None:
    """Records that the store is up to date with the study as it is now."""
    if (state := _state(workspace)) is not None:
        text = (workspace.root / "registry.json").read_text(encoding="utf-8")
        write_json(workspace.state / "registered.json", {"state": state, "registry": text})


def restore_registration(workspace: Workspace) -> bool:
    """If the saved state still holds, puts back `registry.json`, which DVC has removed."""
    try:
        saved = read_json(workspace.state / "registered.json")
        if saved["state"] != _state(workspace) or not (workspace.state / "store").exists():
            return False
    except (OSError, ValueError, KeyError):
        return False
    write_text(workspace.root / "registry.json", saved["registry"])
    return True


def _state(workspace: Workspace) -> str | None:
    """None for a server, whose changes can't be seen from here."""
    if (database := sqlite_file(tracking_uri(workspace.home))) is None:
        return None
    root = workspace.root
    files = sorted(map(str, database.parent.glob(f"{database.name}*")))
    for folder in (database.parent / "artifacts", root / "checkpoints", root / "predictions"):
        files += sorted(
            f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names
        )
    statuses = [(file, Path(file).stat()) for file in files]
    return content_hash(
        [
            [(file, s.st_ino, s.st_size, s.st_mtime_ns) for file, s in statuses],
            [file_hash(root / name) for name in ("plan/cells.json", "audit/leaked.json")],
            workspace.experiment,
        ]
    )
