"""What `dvc.yaml` calls."""

import click

from rankshift.pipeline.stages.answer_file import print_stored_answer
from rankshift.pipeline.stages.dispatch import STAGES, STAGES_OF_A_MODEL, run_stage
from rankshift.pipeline.workspace import Workspace


@click.group("stage", hidden=True)
def command() -> None:
    """The stages of dvc.yaml."""


@click.pass_context
def _run(context: click.Context, model: str = "") -> None:
    workspace, name = Workspace.here(), str(context.command.name)
    run_stage(name, workspace, model)
    if name == "analyze":
        print_stored_answer(workspace.reports)


for _name in STAGES:
    command.add_command(click.Command(_name, callback=_run))
for _name in STAGES_OF_A_MODEL:
    command.add_command(click.Command(_name, callback=_run, params=[click.Argument(["model"])]))
