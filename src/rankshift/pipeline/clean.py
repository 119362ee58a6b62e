"""`rankshift clean`: the cells and caches that nothing refers to."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rankshift.pipeline.planning import plan_study
from rankshift.pipeline.store import Store, remove
from rankshift.pipeline.workspace import Workspace
from rankshift.training.caches import unused


@dataclass(frozen=True)
class Leftover:
    kind: str
    path: Path
    size: int  # what removing it frees: a file that MLflow or a checkout also links to stays


def find_leftovers(workspace: Workspace) -> list[Leftover]:
    """Whatever the study as it stands in params.yaml has no use for, and nobody is working on."""
    study, store = plan_study(workspace), Store(workspace)
    fingerprints = {cell.fingerprint for cell in study.cells}
    records = [store.record(fingerprint) for fingerprint in fingerprints]
    checkpoints = {record["checkpoint"] for record in records if record}
    hashes = {value for manifest in study.manifests.values() for value in manifest.frame["hash"]}
    sizes = {record["outcome"]["size"] for record in records if record} if all(records) else None

    def unreferenced(folder: Path, wanted: set[str]) -> list[Path]:
        return [p for p in sorted(folder.glob("*")) if p.name not in wanted and _idle(workspace, p)]

    found = {
        "cell": unreferenced(store.cells, fingerprints),
        "unfinished cell": unreferenced(store.unfinished, fingerprints),
        "predictions": unreferenced(store.scored, checkpoints),
        "cache": unused(workspace.cache, hashes, sizes),
    }
    return [Leftover(kind, path, _freed(path)) for kind, paths in found.items() for path in paths]


def delete(leftovers: list[Leftover]) -> None:
    for leftover in leftovers:
        remove(leftover.path)


def _idle(workspace: Workspace, path: Path) -> bool:
    try:
        with FileLock(workspace.lock(path.name), timeout=0):
            return True
    except Timeout:
        return False


def _freed(path: Path) -> int:
    files = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(status.st_size for status in files if status.st_nlink == 1)
