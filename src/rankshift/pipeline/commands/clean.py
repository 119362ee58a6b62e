"""`rankshift clean`: the cells and caches that nothing refers to."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rankshift.pipeline.planning.plan import plan_study
from rankshift.pipeline.store import Store, remove
from rankshift.pipeline.workspace import Workspace
from rankshift.readers.array_cache import unused_cache_files


@dataclass(frozen=True)
class Leftover:
    kind: str
    path: Path
    size: int


def find_leftovers(workspace: Workspace) -> list[Leftover]:
    """Whatever the study as it stands in params.yaml has no use for, and nobody is working on."""
    study, store = plan_study(workspace), Store(workspace)
    fingerprints = {cell.fingerprint for cell in study.cells}
    records = [store.record(fingerprint) for fingerprint in fingerprints]
    checkpoints = {record["checkpoint"] for record in records if record}
    hashes = {value for manifest in study.manifests.values() for value in manifest.frame["hash"]}
    used_sizes = (
        {record["outcome"]["size"] for record in records if record} if all(records) else None
    )

    def unreferenced(folder: Path, wanted: set[str]) -> list[Path]:
        return [
            p
            for p in sorted(folder.glob("*"))
            if p.name not in wanted and not workspace.is_held(p.name)
        ]

    found = {
        "cell": unreferenced(store.cells, fingerprints),
        "unfinished cell": unreferenced(store.unfinished, fingerprints),
        "predictions": unreferenced(store.scored, checkpoints),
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
        for kind, paths in found.items()
        for path in paths
    ]


def sizes(leftovers: list[Leftover]) -> tuple[int, int]:
    """The bytes that deleting frees, and those that stay because MLflow links to them too."""
    files = [status for leftover in leftovers for status in _files(leftover.path)]
    names = Counter(status.st_ino for status in files)
    unique = {status.st_ino: status for status in files}.values()
    freed = sum(status.st_size for status in unique if names[status.st_ino] == status.st_nlink)
    return freed, sum(status.st_size for status in unique) - freed


def delete(leftovers: list[Leftover]) -> None:
    for leftover in leftovers:
        remove(leftover.path)


def _files(path: Path) -> list[os.stat_result]:
    return [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
