"""The plan stage: checks the study, and writes what the other stages depend on."""

from rankshift.pipeline.planning.plan import plan_study
from rankshift.pipeline.planning.plan_files import write_plan
from rankshift.pipeline.study import Study
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import warn
from rankshift.tracking.address import tracking_uri


def plan_stage(workspace: Workspace) -> Study:
    tracking_uri(workspace.home)  # a bad address should stop the study now, not after training
    study = plan_study(workspace)
    for warning in study.warnings:
        warn(warning)
    write_plan(study, workspace)
    if study.settings.leaks.action == "fail":
        from rankshift.pipeline.stages.audit import stop_on_leaks

        stop_on_leaks(study, workspace)
    return study
