"""`rankshift clean`: the cells and caches that nothing refers to."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study_plan import plan_study
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.array_cache import unused_cache_files


@dataclass(frozen=True)
class Leftover:
    """A file or folder that may be deleted, with its size in bytes."""

    kind: str
    path: Path
    size: int


def find_leftovers(workspace: Workspace) -> list[Leftover]:
    """The stored files that params.yaml no longer refers to, and that no process has locked."""
    study, store = plan_study(workspace), CellStore(workspace)
    fingerprints = {cell.fingerprint for cell in study.cells} | store.final_fingerprints()
    records = [store.record(fingerprint) for fingerprint in fingerprints]
    checkpoints = {record["checkpoint"] for record in records if record}
    backbones = {name for record in records if record for name in store.backbones(record)}
    hashes = {value for manifest in study.manifests.values() for value in manifest.frame["hash"]}
    # Until every cell is trained, the image sizes in use are not all known.
    used_sizes = {r["outcome"]["size"] for r in records if r} if all(records) else None

    def unreferenced(folder: Path, in_use: set[str]) -> list[Path]:
        unused = [path for path in sorted(folder.glob("*")) if path.name not in in_use]
        return [path for path in unused if not workspace.is_locked(path.name)]

    by_kind = {
        "cell": unreferenced(store.cells_dir, fingerprints),
        "unfinished cell": unreferenced(store.unfinished_dir, fingerprints),
        "predictions": unreferenced(store.predictions_dir, checkpoints),
        # Until then, nor are the backbones.
        "backbone": unreferenced(store.backbones_dir, backbones) if all(records) else [],
        "output": [
            path
            for folder in ("checkpoints", "predictions")
            for path in sorted((workspace.root / folder).glob("*/"))
            if path.name not in study.settings.ranked
        ],
        "cache": unused_cache_files(workspace.cache, hashes, used_sizes),
    }
    return [
        Leftover(kind, path, sum(s.st_size for s in _files(path)))
        for kind, paths in by_kind.items()
        for path in paths
    ]


def sizes(leftovers: list[Leftover]) -> tuple[int, int]:
    """The bytes that deleting frees, and those that stay because MLflow links to them too."""
    files = [status for leftover in leftovers for status in _files(leftover.path)]
    links = Counter(status.st_ino for status in files)
    unique = {status.st_ino: status for status in files}.values()
    freed = sum(status.st_size for status in unique if links[status.st_ino] == status.st_nlink)
    return freed, sum(status.st_size for status in unique) - freed


def _files(path: Path) -> list[os.stat_result]:
    return [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
