"""What `dvc.yaml` calls. Each stage imports only what it needs, as DVC starts many."""

import os

import click

from rankshift.files import file_hash
from rankshift.pipeline.workspace import PLANNED, Workspace


@click.group("stage", hidden=True)
def command() -> None:
    """The stages of dvc.yaml."""


@command.command()
def plan() -> None:
    workspace = Workspace.here()
    params = workspace.root / "params.yaml"
    if PLANNED not in os.environ or os.environ[PLANNED] != file_hash(params):
        from rankshift.pipeline.stages.plan import plan_stage

        plan_stage(workspace)


@command.command()
def audit() -> None:
    from rankshift.pipeline.planning.plan_files import planned_study
    from rankshift.pipeline.stages.audit import audit_stage

    workspace = Workspace.here()
    audit_stage(planned_study(workspace), workspace)


@command.command()
@click.argument("model")
def train(model: str) -> None:
    from rankshift.pipeline.stages.outputs import train_stage

    train_stage(Workspace.here(), model)


@command.command()
@click.argument("model")
def predict(model: str) -> None:
    from rankshift.pipeline.stages.outputs import predict_stage

    predict_stage(Workspace.here(), model)


@command.command()
def register() -> None:
    from rankshift.pipeline.stages.register_cache import restore_registration

    if not restore_registration(workspace := Workspace.here()):
        from rankshift.pipeline.stages.register import register_stage

        register_stage(workspace)


@command.command()
def analyze() -> None:
    from rankshift.pipeline.stages.analyze import analyze_stage

    analyze_stage(Workspace.here())


@command.command()
def publish() -> None:
    from rankshift.pipeline.stages.publish import publish_stage

    publish_stage(Workspace.here())
