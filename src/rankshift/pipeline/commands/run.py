"""`rankshift run`: computes the cells in one go, then lets `dvc repro` adopt them."""

import os
from collections.abc import Mapping
from dataclasses import replace

from rankshift.errors import RankshiftError, StageError
from rankshift.files import file_hash
from rankshift.pipeline.commands.repro import check_is_study, repro
from rankshift.pipeline.execution.cell_work import work_for
from rankshift.pipeline.execution.executors import open_executor
from rankshift.pipeline.stages.plan import plan_stage
from rankshift.pipeline.store import Store
from rankshift.pipeline.study import Cell, Study
from rankshift.pipeline.workspace import PLANNED, Workspace
from rankshift.progress import say
from rankshift.tracking.address import sqlite_file, tracking_uri


def run_study(workspace: Workspace, executor: str, scheduler: str | None) -> None:
    if (workspace.root / "params.yaml").exists():
        check_is_study(workspace.root)
    with workspace.exclusively():
        study = plan_stage(workspace)
        params = file_hash(workspace.root / "params.yaml")
        if failures := _compute(study, workspace, executor, scheduler):
            _end_partly(study, workspace, failures)
        os.environ[PLANNED] = params
        repro(workspace)
    say(f"The study is up to date: {workspace.reports / 'report.html'}")


def _compute(
    study: Study, workspace: Workspace, kind: str, scheduler: str | None
) -> dict[str, str]:
    store = Store(workspace)
    pending = [
        cell
        for cell in study.cells
        if not store.is_complete(cell.fingerprint, cell.prediction_files.values())
    ]
    if not pending:
        return {}
    say(f"{len(pending)} of {len(study.cells)} cells need work")
    failures: dict[str, str] = {}
    with open_executor(kind, scheduler, study.settings.cluster, workspace) as executor:
        # SQLite's locks don't hold across machines; `register` then logs the curves afterwards.
        live = executor.on_this_machine or sqlite_file(tracking_uri(workspace.home)) is None
        for heads in (False, True):
            works = []
            for cell in pending:
                if isinstance(cell.basis, Cell) != heads:
                    continue
                if isinstance(cell.basis, Cell) and store.record(cell.basis.fingerprint) is None:
                    failures[cell.title] = f"its encoder {cell.basis.title} failed"
                    continue
                work = work_for(study, cell, workspace)
                works.append(work if live else replace(work, tracking=None))
            failures |= executor.run(works)
    return failures


def _end_partly(study: Study, workspace: Workspace, failures: Mapping[str, str]) -> None:
    """DVC would skip the analysis, so its stages are called here, on the models that are whole."""
    from rankshift.pipeline.stages.analyze import analyze_stage
    from rankshift.pipeline.stages.audit import audit_stage
    from rankshift.pipeline.stages.outputs import predict_stage, train_stage
    from rankshift.pipeline.stages.publish import publish_stage
    from rankshift.pipeline.stages.register import register_stage

    faults = [f"the cell {name} failed: {reason}" for name, reason in failures.items()]
    left_out: dict[str, str] = {}
    for cell in study.cells:
        if cell.title in failures:
            reason = f"the cell {cell.title} failed: {failures[cell.title].splitlines()[0]}"
            left_out[cell.model] = "; ".join(filter(None, [left_out.get(cell.model), reason]))
    whole = [model for model in study.settings.ranked if model not in left_out]
    if not whole:
        raise StageError(*faults, "no model is whole, so no new report was written")
    try:
        for model in whole:
            train_stage(workspace, model)
            predict_stage(workspace, model)
        audit_stage(study, workspace)
        register_stage(workspace, left_out)
        analyze_stage(workspace, left_out)
        publish_stage(workspace)
    except (RankshiftError, OSError) as error:
        raise StageError(*faults, f"the partial report failed too: {error}") from None
    raise StageError(*faults)
