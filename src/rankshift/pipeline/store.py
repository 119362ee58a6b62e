"""Finished cells and their predictions, kept by fingerprint outside DVC's outputs.

The stages only hard-link them into `checkpoints/` and `predictions/`. So a stage can resume,
variants share cells, and cells can be computed anywhere.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rankshift.errors import StageError
from rankshift.files import check_format, link, read_json, write_json
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn
from rankshift.readers.hashes import HashCache

RECORD_FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"
RECORD = "training.json"
INDEX = "index.json"


class CellStore:
    """Checks each file against its SHA-256 whenever it is asked for.

    Checkpoints run to many GB, so hashes are cached, unless `cache_hashes` is off.
    """

    def __init__(self, workspace: Workspace, cache_hashes: bool = True) -> None:
        self.workspace = workspace
        self.cells_dir = workspace.state / "cells"
        self.unfinished_dir = workspace.state / "unfinished"
        self.predictions_dir = workspace.state / "predictions"
        self.backbones_dir = workspace.state / "backbones"  # frozen ones, which probes refer to
        self.finals_dir = workspace.state / "finals"
        self.hash_of = HashCache(workspace.cache if cache_hashes else None).hash_by_inode

    def checkpoint(self, fingerprint: str) -> Path:
        return self.cells_dir / fingerprint / CHECKPOINT

    def record(self, fingerprint: str) -> dict[str, Any] | None:
        """A cell's `training.json`, or None unless it is finished and its checkpoint is intact."""
        record = self._verified_record(self.cells_dir / fingerprint)
        backbones = record.get("backbones", {}) if record else {}
        intact = all(self._has_hash(self.backbones_dir / n, h) for n, h in backbones.items())
        return record if intact else None

    def finished(self, fingerprint: str) -> dict[str, Any]:
        """The record of a cell that must be there."""
        if (record := self.record(fingerprint)) is None:
            raise StageError(f"{self.checkpoint(fingerprint)} has vanished\n  Run again.")
        return record

    def backbones(self, record: Mapping[str, Any]) -> dict[str, Path]:
        """The files that a cell's checkpoint needs, by name."""
        return {name: self.backbones_dir / name for name in record.get("backbones", ())}

    def discard_damaged_backbones(self, fingerprint: str) -> None:
        """So that fitting the cell again writes them again."""
        record = _read_metadata(self.cells_dir / fingerprint / RECORD, "backbones")
        for name, digest in record["backbones"].items() if record else ():
            if not self._has_hash(self.backbones_dir / name, digest):
                remove(self.backbones_dir / name)

    def finish(
        self, fingerprint: str, details: Mapping[str, Any], backbones: Collection[str] = ()
    ) -> None:
        """Writes the record, which marks a cell whose checkpoint is written as finished."""
        checkpoint = self.hash_of(self.checkpoint(fingerprint))
        record: dict[str, Any] = {
            "format": RECORD_FORMAT,
            "fingerprint": fingerprint,
            "checkpoint": checkpoint,
        }
        if backbones:
            record["backbones"] = {n: self.hash_of(self.backbones_dir / n) for n in backbones}
        write_json(self.cells_dir / fingerprint / RECORD, record | dict(details))
        shutil.rmtree(self.unfinished_dir / fingerprint, ignore_errors=True)

    def keep_final(self, model: str, fingerprints: Collection[str]) -> None:
        """Notes the cells of a model's latest final version, which params.yaml doesn't name."""
        content = {"format": RECORD_FORMAT, "cells": sorted(set(fingerprints))}
        write_json(self.finals_dir / f"{model}.json", content)

    def final_fingerprints(self) -> set[str]:
        files = self.finals_dir.glob("[!.]*.json")
        return {fingerprint for file in files for fingerprint in read_json(file)["cells"]}

    def predictions(self, checkpoint: str, items: str) -> Path | None:
        """The intact predictions of a checkpoint hash for an items key. File names hold a hash."""
        for path in sorted((self.predictions_dir / checkpoint).glob(f"{items}.*.parquet")):
            if path.name == self._predictions_name(items, path):
                return path
        return None

    @contextmanager
    def new_predictions(self, checkpoint: str, items: str) -> Iterator[Path]:
        partial = self.predictions_dir / checkpoint / f".{items}.parquet"
        yield partial
        partial.replace(partial.with_name(self._predictions_name(items, partial)))

    def is_complete(self, fingerprint: str, item_sets: Collection[str]) -> bool:
        record = self.record(fingerprint)
        return record is not None and all(
            self.predictions(record["checkpoint"], items) for items in item_sets
        )

    def import_dvc_outputs(self) -> None:
        """Links the outputs that DVC has put in the workspace, as `dvc pull` does, into the store.

        This also restores the hard links that DVC has replaced by copies.
        """
        for folder in sorted(self.workspace.root.glob("checkpoints/*/*/")):
            if record := self._verified_record(folder):
                for name in (CHECKPOINT, RECORD):
                    link(folder / name, self.cells_dir / record["fingerprint"] / name)
                for name, digest in record.get("backbones", {}).items():
                    output, stored = folder.parent / name, self.backbones_dir / name
                    if self._has_hash(output, digest):
                        link(
                            *(stored, output)
                            if self._has_hash(stored, digest)
                            else (output, stored)
                        )
            elif (folder / RECORD).exists():
                warn(
                    f"{folder.relative_to(self.workspace.root)} is damaged, and will be made "
                    "again. To restore it instead, stop now and run `dvc checkout --force`."
                )
        for folder in sorted(self.workspace.root.glob("predictions/*/*/")):
            index = _read_metadata(folder / INDEX, "files") or {"files": {}}
            for name, entry in index["files"].items():
                if self._has_hash(folder / name, entry["sha256"]):
                    stored = self._predictions_name(entry["items"], folder / name)
                    link(folder / name, self.predictions_dir / index["checkpoint"] / stored)

    def link_checkpoint(self, fingerprint: str, folder: Path) -> None:
        for name in (CHECKPOINT, RECORD):
            link(self.cells_dir / fingerprint / name, folder / name)
        prune(folder, {CHECKPOINT, RECORD})

    def link_predictions(self, checkpoint: str, files: Mapping[str, str], folder: Path) -> None:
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

    def _verified_record(self, folder: Path) -> dict[str, Any] | None:
        record = _read_metadata(folder / RECORD, "fingerprint")
        return (
            record if record and self._has_hash(folder / CHECKPOINT, record["checkpoint"]) else None
        )

    def _has_hash(self, file: Path, digest: str) -> bool:
        return file.is_file() and self.hash_of(file) == digest


def _read_metadata(path: Path, required_key: str) -> dict[str, Any] | None:
    try:
        content = read_json(path)
        check_format(content["format"], RECORD_FORMAT, path)
        # These become folder names, and the file may have come from someone else's remote.
        names = [content["checkpoint"], content.get("fingerprint", "0")]
        names += [entry["items"] for entry in content.get("files", {}).values()]
        names += [name.removesuffix(".safetensors") for name in content.get("backbones", ())]
        return content if required_key in content and all(map(str.isalnum, names)) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def prune(folder: Path, keep: Collection[str]) -> None:
    """Removes every entry of `folder` whose name is not in `keep`."""
    for path in folder.iterdir():
        if path.name not in keep:
            remove(path)


def remove(path: Path) -> None:
    """Deletes a file, a symbolic link or a whole folder."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
