import click

from rankshift.cli.options import executor_options


@click.command("run")
@executor_options
@click.option("--verbose", is_flag=True, help="Show DVC's messages too.")
def command(executor: str | None, scheduler: str | None, verbose: bool) -> None:
    """Run the study in this folder.

    It ends as `dvc repro` would, but trains in one warm process or on a cluster, and a failed
    cell doesn't stop the others.

    \b
    Example:
      rankshift run --executor dask
    """
    from rankshift.pipeline.commands.run import run_study
    from rankshift.pipeline.execution.executors import chosen_executor
    from rankshift.pipeline.workspace import Workspace

    run_study(Workspace.here(), chosen_executor(executor, scheduler), scheduler, verbose)
