"""Running the stages in this process, in the order that the template of `dvc.yaml` states."""

from collections.abc import Mapping
from importlib import resources

import yaml

from rankshift.pipeline.stages.dispatch import run_stage
from rankshift.pipeline.study import PlannedStudy
from rankshift.pipeline.workspace import Workspace


def run_stages(study: PlannedStudy, workspace: Workspace, failed: Mapping[str, str]) -> None:
    """Runs all stages after `plan`, which gave `study`, without DVC.

    `failed` has the reason for each model that is left out.
    """
    template = resources.files("rankshift.pipeline") / "templates" / "stages.yaml"
    for entry in yaml.safe_load(template.read_text(encoding="utf-8"))["stages"].values():
        name = entry.get("do", entry)["cmd"].split()[2]  # rankshift stage NAME
        models = getattr(study.settings, entry["foreach"].strip("${}")) if "do" in entry else [""]
        for model in models:
            if model not in failed:
                run_stage(name, workspace, model, study, failed)
