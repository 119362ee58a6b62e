"""`rankshift run`: computes the cells in one go, then runs `dvc repro`, which finds them stored."""

import os
from collections.abc import Mapping

from rankshift.errors import RankshiftError, StageError
from rankshift.files import file_hash
from rankshift.pipeline.commands.repro import check_is_study, repro
from rankshift.pipeline.execution.cell_task import cell_task
from rankshift.pipeline.execution.executors import open_executor
from rankshift.pipeline.stages.plan import plan_stage
from rankshift.pipeline.store import CellStore
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import PLANNED, Workspace
from rankshift.progress import say
from rankshift.tracking.address import sqlite_file, tracking_uri
from rankshift.tracking.process_settings import temporary_environment


def run_study(workspace: Workspace, executor: str, scheduler: str | None) -> None:
    """Brings the study up to date. `executor` is "local" or "dask", with an optional scheduler.

    If cells fail, it writes a partial report and raises StageError.
    """
    if (workspace.root / "params.yaml").exists():
        check_is_study(workspace.root)
    with workspace.run_lock(), temporary_environment({}):
        study = plan_stage(workspace)
        params = file_hash(workspace.root / "params.yaml")
        if failures := _compute(study, workspace, executor, scheduler):
            _write_partial_report(study, workspace, failures)
        os.environ[PLANNED] = params
        repro(workspace)
    say(f"The study is up to date: {workspace.reports / 'report.html'}")


def _compute(
    study: Study, workspace: Workspace, kind: str, scheduler: str | None
) -> dict[str, str]:
    store, uri = CellStore(workspace), tracking_uri(workspace.home)
    pending = [
        c for c in study.cells if not store.is_complete(c.fingerprint, c.prediction_files.values())
    ]
    if not pending:
        return {}
    say(f"{len(pending)} of {len(study.cells)} cells need work")
    failures: dict[str, str] = {}
    with open_executor(kind, scheduler, study.settings.cluster, workspace) as executor:
        # SQLite's locks don't hold across machines; `register` then logs the curves afterwards.
        log_live = executor.on_this_machine or sqlite_file(uri) is None
        for heads in (False, True):
            tasks = []
            for cell in [cell for cell in pending if isinstance(cell.base, Cell) == heads]:
                if isinstance(cell.base, Cell) and store.record(cell.base.fingerprint) is None:
                    failures[cell.title] = f"its encoder {cell.base.title} failed"
                else:
                    tasks.append(cell_task(study, cell, workspace, uri if log_live else None))
            failures |= executor.run(tasks)
    return failures


def _write_partial_report(study: Study, workspace: Workspace, failures: Mapping[str, str]) -> None:
    """DVC would stop before the analysis, so the stages run here, without the failed models."""
    from rankshift.pipeline.stages.order import run_stages

    faults = [f"the cell {name} failed: {reason}" for name, reason in failures.items()]
    left_out: dict[str, str] = {}
    for cell in study.cells:
        if cell.title in failures:
            reason = f"the cell {cell.title} failed: {failures[cell.title].splitlines()[0]}"
            left_out[cell.model] = "; ".join(filter(None, [left_out.get(cell.model), reason]))
    if left_out.keys() == study.settings.ranked.keys():
        raise StageError(*faults, "every model has a failed cell, so no new report was written")
    try:
        run_stages(study, workspace, left_out)
    except (RankshiftError, OSError) as error:
        raise StageError(*faults, f"the partial report failed too: {error}") from None
    raise StageError(*faults)
