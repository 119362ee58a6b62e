import click

from rankshift.cli.options import executor_options


@click.command("tune")
@click.argument("model")
@click.option("--fold", "folds", metavar="NAME", multiple=True, help="[default: each of its folds]")
@executor_options
def command(
    model: str, folds: tuple[str, ...], executor: str | None, scheduler: str | None
) -> None:
    """Search `tuning.space` for a model's recipe, without reading a target.

    A search that was stopped goes on where it was.

    \b
    Example:
      rankshift tune resnet18
    """
    from rankshift.pipeline.commands.tune import tune_model
    from rankshift.pipeline.execution.executors import chosen_executor
    from rankshift.pipeline.workspace import Workspace

    workspace = Workspace.here()
    file = tune_model(workspace, model, folds, chosen_executor(executor, scheduler), scheduler)
    click.echo(
        f"To use the result, add `tuned: {file.relative_to(workspace.root).as_posix()}` to a "
        f"recipe that only {model} uses, and commit that file."
    )
