"""Predicting in a child process, while this one prepares the stages that follow.

Importing torch takes one core for seconds, and so do the audit and the import of MLflow.
"""

import pickle
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rankshift.files import write_text
from rankshift.pipeline.cell import Cell
from rankshift.pipeline.execution.cell_task import compute_cells, pending_cells
from rankshift.pipeline.execution.child import run_in_child
from rankshift.pipeline.execution.task import Task
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress

POLL_SECONDS = 0.1


def suits_the_background(pending: Sequence[Cell], store: CellStore) -> bool:
    """Whether only predictions are missing, and this process has yet to pay for torch."""
    is_fitted = all(store.record(cell.fingerprint) for cell in pending)
    return bool(pending) and is_fitted and "torch" not in sys.modules


@contextmanager
def predicting(study: PlannedStudy, pending: list[Cell], workspace: Workspace) -> Iterator[None]:
    """Predicts during the block, and waits at its end. A cell that fails just stays pending."""
    token, store = workspace.state / "predicting", CellStore(workspace)
    write_text(token, "")
    with ThreadPoolExecutor(1) as thread:
        try:
            task = pickle.dumps(_Predictions(study, pending, workspace))
            child = thread.submit(run_in_child, task, {}, token)
            yield
            with progress("cells", len(pending)) as advance:
                for cell in pending:
                    while not child.done() and pending_cells([cell], store):
                        time.sleep(POLL_SECONDS)
                    advance(1)
        finally:
            token.unlink(missing_ok=True)  # which stops the child


@dataclass(frozen=True)
class _Predictions:
    """The child's task, and the executor of its cells."""

    study: PlannedStudy
    cells: list[Cell]
    workspace: Workspace
    name = "predictions"
    workers = 1
    on_this_machine = True

    def __call__(self) -> None:
        with suppress(Exception):  # the parent tries what is left, and reports the error
            compute_cells(self.study, self.cells, self, self.workspace)

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        for task in tasks:
            task()
        return {}
