"""Running the stages in this process, in the order that the template of `dvc.yaml` states."""

from collections.abc import Callable, Mapping
from importlib import resources

import yaml

from rankshift.pipeline.stages.analyze import analyze_stage
from rankshift.pipeline.stages.audit import audit_stage
from rankshift.pipeline.stages.outputs import predict_stage, train_stage
from rankshift.pipeline.stages.publish import publish_stage
from rankshift.pipeline.stages.register import register_stage
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace


def run_stages(study: PlannedStudy, workspace: Workspace, failed: Mapping[str, str]) -> None:
    """Runs all stages after `plan`, which gave `study`, without DVC.

    `failed` has the reason for each model that is left out.
    """
    stages: dict[str, Callable[..., object]] = {
        "plan": lambda: None,
        "audit": lambda: audit_stage(study, workspace),
        "train": lambda model: train_stage(workspace, model),
        "predict": lambda model: predict_stage(workspace, model),
        "register": lambda: register_stage(workspace, failed),
        "analyze": lambda: analyze_stage(workspace, failed),
        "publish": lambda: publish_stage(workspace),
    }
    template = resources.files("rankshift.pipeline") / "templates" / "stages.yaml"
    for entry in yaml.safe_load(template.read_text(encoding="utf-8"))["stages"].values():
        stage = stages[entry.get("do", entry)["cmd"].split()[2]]  # rankshift stage NAME
        if "foreach" not in entry:
            stage()
            continue
        for model in getattr(study.settings, entry["foreach"].strip("${}")):
            if model not in failed:
                stage(model)
