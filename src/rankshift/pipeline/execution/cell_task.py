"""Computing cells: each is fitted, then predicts. A step is skipped if its result is stored."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from filelock import FileLock

from rankshift.errors import StageError
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.execution.task import Executor
from rankshift.pipeline.provenance import describe_run, version_tags
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say
from rankshift.tracking.address import sqlite_file, tracking_uri
from rankshift.tracking.description import RunDescription
from rankshift.tracking.placeholder import is_placeholder
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.runtime.device_choice import using_device, wanted_device


@dataclass(frozen=True)
class CellTask:
    """Self-contained, so that it can be pickled and run by another process or machine."""

    cell: Cell
    workspace: Workspace
    run: RunDescription
    tracking: str | None  # the MLflow store to log to during training, if any
    device: str | None = None  # the one that the run asks for; otherwise the worker's choice

    @property
    def name(self) -> str:
        return self.cell.title

    def __call__(self) -> None:
        # The cache is a SQLite file, which workers on several machines must not share.
        store, cell = CellStore(self.workspace, cache_hashes=False), self.cell
        # Variants that run at once share cells: the second waits, then finds the cell finished.
        with FileLock(self.workspace.lock_file(cell.fingerprint)), using_device(self.device):
            if store.record(cell.fingerprint) is None:
                self._fit(store)
            checkpoint = store.finished(cell.fingerprint)["checkpoint"]
            for part in cell.predicted_parts:
                if store.predictions(checkpoint, key := cell.prediction_key(part)) is None:
                    predictions = cell.predict(store, part)
                    with store.new_predictions(checkpoint, key) as path:
                        predictions.write(path)

    def _fit(self, store: CellStore) -> None:
        from rankshift.tracking.runs import live_run

        cell, checkpoint = self.cell, store.checkpoint(self.cell.fingerprint)
        say(f"{cell.verbs[1]} {self.name}")
        with live_run(self.tracking, self.run) as run:
            tags = version_tags(self.workspace.home)
            run.log({}, tags)
            needs = [need.fingerprint for need in cell.with_needs[:-1]]
            hashes = {need: store.finished(need)["checkpoint"] for need in needs}
            store.discard_damaged_backbones(cell.fingerprint)
            outcome = cell.fit(store, checkpoint, run.epoch)
            details = {"ingredients": cell.fingerprint_inputs, "environment": tags}
            details |= {"outcome": asdict(outcome)} | ({"needs": hashes} if hashes else {})
            backbones = () if is_placeholder(checkpoint) else read_card(checkpoint).backbone_files
            store.finish(cell.fingerprint, details, backbones)
            run.discard_if_duplicate(store.hash_of(checkpoint))


def pending_cells(cells: Iterable[Cell], store: CellStore) -> list[Cell]:
    """Those of the cells, and of the cells that they rest on, that need work."""

    def is_pending(cell: Cell) -> bool:
        return not store.is_complete(cell.fingerprint, cell.prediction_files.values())

    needed = dict.fromkeys(need for cell in filter(is_pending, cells) for need in cell.with_needs)
    return list(filter(is_pending, needed))


def compute_cells(
    study: PlannedStudy, pending: list[Cell], executor: Executor, workspace: Workspace
) -> dict[str, str]:
    """Computes each cell after those that it needs. Gives each failure's reason, by title."""
    device = None if wanted_device() == "auto" else wanted_device()
    if device not in (None, "cpu") and executor.on_this_machine:
        from rankshift.training.runtime.devices import find_device

        find_device()  # fails once, and not in every cell
    uri = tracking_uri(workspace.home)
    # SQLite's locks don't hold across machines; `register` then logs the curves afterwards.
    live = uri if executor.on_this_machine or sqlite_file(uri) is None else None
    failures: dict[str, str] = {}
    while pending:
        waiting, tasks = set(pending), []
        ready = [cell for cell in pending if waiting.isdisjoint(cell.needs)]
        for cell in ready:
            if failed := [need.title for need in cell.needs if need.title in failures]:
                failures[cell.title] = f"it needs {failed[0]}, which failed"
            else:
                run = describe_run(study, cell, workspace)
                tasks.append(CellTask(cell, workspace, run, live, device))
        failures |= executor.run(tasks)
        pending = [cell for cell in pending if not waiting.isdisjoint(cell.needs)]
    return failures


def failure_of(failures: dict[str, str], *more: str) -> StageError:
    faults = [f"the cell {name} failed: {reason}" for name, reason in failures.items()]
    return StageError(*faults, *more)
