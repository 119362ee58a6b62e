"""One stage by its name in `dvc.yaml`. Each imports only what it needs, as DVC starts many."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rankshift.pipeline.stages.labelling_pages import update_pages
from rankshift.pipeline.stages.snapshot import check_inputs, end_snapshot, unchanged_inputs
from rankshift.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from rankshift.pipeline.study import PlannedStudy

STAGES = ("plan", "audit", "register", "analyze", "publish")
STAGES_OF_A_MODEL = ("train", "predict")


def run_stage(
    name: str,
    workspace: Workspace,
    model: str = "",
    study: PlannedStudy | None = None,
    failed: Mapping[str, str] | None = None,
) -> None:
    """`study` is given if this process has planned it already.

    `failed` has the reason for each model that is left out.
    """

    def planned() -> PlannedStudy:
        from rankshift.pipeline.study_plan import planned_study

        return study or planned_study(workspace)

    match name:
        case "plan" if study:
            check_inputs(workspace)
        case "plan":
            from rankshift.pipeline.stages.plan import plan_stage

            plan_stage(workspace)
        case "audit":
            from rankshift.pipeline.stages.audit import audit_stage

            with unchanged_inputs(workspace):
                audit_stage(planned(), workspace)
        case "train" | "predict":
            from rankshift.pipeline.stages.train_and_predict import predict_stage, train_stage

            (train_stage if name == "train" else predict_stage)(workspace, model)
        case "register":
            from rankshift.pipeline.stages.skipping import restore_registration

            if any(workspace.reports.glob("unlabelled/*/")):  # saved while the models trained
                from rankshift.pipeline.planning.labelling_files import rescue_saved_files

                rescue_saved_files(workspace)
            if failed or not restore_registration(workspace):
                from rankshift.pipeline.stages.register import register_stage

                check_inputs(workspace)
                register_stage(planned(), workspace, failed or ())
        case "analyze":
            from rankshift.pipeline.stages.analyze import analyze_stage

            with unchanged_inputs(workspace):
                analyze_stage(workspace, failed, planned())
        case "publish":
            from rankshift.pipeline.stages.skipping import publish_if_changed

            update_pages(workspace, planned)
            publish_if_changed(workspace)
            end_snapshot(workspace)
        case _:
            raise ValueError(f"there is no stage {name}")
