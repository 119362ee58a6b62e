"""Finished cells and their predictions, kept by fingerprint outside DVC's outputs.

The stages only hard-link them into `checkpoints/` and `predictions/`. So a stage can resume,
variants share cells, and cells can be computed anywhere.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rankshift.files import check_format, file_hash, link, read_json, write_json, write_text
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn

RECORD_FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"
RECORD = "training.json"
INDEX = "index.json"


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.cells = workspace.state / "cells"
        self.unfinished = workspace.state / "unfinished"
        self.scored = workspace.state / "predictions"

    def hash_of(self, path: Path) -> str:
        """Remembered until the file changes, since a study's checkpoints run to many GB."""
        status = path.stat()
        name = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
        memo = self.workspace.cache / "verified" / name
        if memo.exists() and len(known := memo.read_text(errors="replace")) == 64:
            return known
        found = file_hash(path)
        write_text(memo, found)
        return found

    def checkpoint(self, fingerprint: str) -> Path:
        return self.cells / fingerprint / CHECKPOINT

    def record(self, fingerprint: str) -> dict[str, Any] | None:
        """What is known of a cell's training, if it is finished and whole."""
        return self._whole(self.cells / fingerprint)

    def finish(self, fingerprint: str, facts: Mapping[str, Any]) -> None:
        """The record comes last: a checkpoint without one never passes for finished."""
        checkpoint = self.hash_of(self.checkpoint(fingerprint))
        record = {"format": RECORD_FORMAT, "fingerprint": fingerprint, "checkpoint": checkpoint}
        write_json(self.cells / fingerprint / RECORD, record | dict(facts))
        shutil.rmtree(self.unfinished / fingerprint, ignore_errors=True)

    def predictions(self, checkpoint: str, items: str) -> Path | None:
        """A file is named after its items and its own hash, so damage shows."""
        for path in sorted((self.scored / checkpoint).glob(f"{items}.*.parquet")):
            if path.name == self._predictions_name(items, path):
                return path
        return None

    @contextmanager
    def new_predictions(self, checkpoint: str, items: str) -> Iterator[Path]:
        draft = self.scored / checkpoint / f".{items}.parquet"
        yield draft
        draft.replace(draft.with_name(self._predictions_name(items, draft)))

    def is_complete(self, fingerprint: str, item_sets: Collection[str]) -> bool:
        record = self.record(fingerprint)
        return record is not None and all(
            self.predictions(record["checkpoint"], items) for items in item_sets
        )

    def harvest(self) -> None:
        """Takes in the outputs that DVC has put in the workspace, as `dvc pull` does.

        This also makes them one file again where DVC has replaced a link by a copy.
        """
        for folder in sorted(self.workspace.root.glob("checkpoints/*/*/")):
            if record := self._whole(folder):
                for name in (CHECKPOINT, RECORD):
                    link(folder / name, self.cells / record["fingerprint"] / name)
            elif (folder / RECORD).exists():
                warn(
                    f"{folder.relative_to(self.workspace.root)} is damaged, and will be made "
                    "again. To restore it instead, stop now and run `dvc checkout --force`."
                )
        for folder in sorted(self.workspace.root.glob("predictions/*/*/")):
            index = _read(folder / INDEX, "files") or {"files": {}}
            for name, entry in index["files"].items():
                if (folder / name).is_file() and self.hash_of(folder / name) == entry["sha256"]:
                    stored = self._predictions_name(entry["items"], folder / name)
                    link(folder / name, self.scored / index["checkpoint"] / stored)

    def place_checkpoint(self, fingerprint: str, folder: Path) -> None:
        for name in (CHECKPOINT, RECORD):
            link(self.cells / fingerprint / name, folder / name)
        prune(folder, {CHECKPOINT, RECORD})

    def place_predictions(self, checkpoint: str, files: Mapping[str, str], folder: Path) -> None:
        """`files` has the key of a set of items by file name."""
        entries = {}
        for name, items in files.items():
            stored = self.predictions(checkpoint, items)
            assert stored is not None
            link(stored, folder / name)
            entries[name] = {"items": items, "sha256": self.hash_of(stored)}
        index = {"format": RECORD_FORMAT, "checkpoint": checkpoint, "files": entries}
        write_json(folder / INDEX, index)
        prune(folder, {INDEX, *files})

    def _predictions_name(self, items: str, path: Path) -> str:
        return f"{items}.{self.hash_of(path)[:16]}.parquet"

    def _whole(self, folder: Path) -> dict[str, Any] | None:
        record = _read(folder / RECORD, "fingerprint")
        if record is None or not (folder / CHECKPOINT).is_file():
            return None
        return record if self.hash_of(folder / CHECKPOINT) == record["checkpoint"] else None


def _read(path: Path, expected: str) -> dict[str, Any] | None:
    try:
        content = read_json(path)
        check_format(content["format"], RECORD_FORMAT, path)
        # These become folder names, and the file may have come from someone else's remote.
        names = [content["checkpoint"], content.get("fingerprint", "0")]
        names += [entry["items"] for entry in content.get("files", {}).values()]
        return content if expected in content and all(map(str.isalnum, names)) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def prune(folder: Path, keep: Collection[str]) -> None:
    for path in folder.iterdir():
        if path.name not in keep:
            remove(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
