"""The plan stage: checks the study, and writes what the other stages depend on."""

import time

from rankshift.output import check_disposable
from rankshift.pipeline.planning.labelling_files import rescue_saved_files, restore_requests
from rankshift.pipeline.stages.snapshot import take_snapshot
from rankshift.pipeline.store import CellStore, remove
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.study_plan import plan_study, write_plan
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn
from rankshift.tracking.address import tracking_uri


def plan_stage(workspace: Workspace) -> PlannedStudy:
    tracking_uri(workspace.home)  # a bad address should stop the study now, not after training
    started = time.time_ns()
    study = plan_study(workspace)
    for warning in study.warnings:
        warn(warning)
    rescue_saved_files(workspace, study.settings)
    check_disposable(workspace.reports)
    restore_requests(study.settings, workspace)
    write_plan(study, workspace)
    take_snapshot(study, workspace, started)
    store = CellStore(workspace)
    for cell in [cell for cell in study.cells if cell.is_outdated(store)]:
        remove(workspace.checkpoints(cell.model, cell.name))  # or it would be imported again
        remove(store.cells_dir / cell.fingerprint)
    if study.settings.leaks.action == "fail":
        from rankshift.pipeline.stages.audit import stop_on_leaks

        stop_on_leaks(study, workspace)
    return study
