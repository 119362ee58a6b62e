import click

from rankshift.cli.options import executor_options
from rankshift.training.runtime.device_choice import DEVICE_NAMES, using_device


@click.command("run")
@executor_options
@click.option(
    "--device",
    type=click.Choice(DEVICE_NAMES),
    help="What cells train and predict on. [default: RANKSHIFT_DEVICE, or auto]",
)
@click.option("--verbose", is_flag=True, help="Show DVC's messages too.")
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 3 unless the recommended model is shown to reach `analysis.good_enough`.",
)
def command(
    executor: str | None, scheduler: str | None, device: str | None, verbose: bool, exit_code: bool
) -> None:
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

    with using_device(device):
        kind = chosen_executor(executor, scheduler)
        run_study(Workspace.here(), kind, scheduler, verbose, exit_code)
