import shlex
from pathlib import Path

import click

from rankshift.cli.options import executor_options


@click.command("finalize")
@click.argument("model")
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the checkpoint, the ONNX file and the model card.",
)
@executor_options
def command(model: str, out: Path, executor: str | None, scheduler: str | None) -> None:
    """Train MODEL on all of its source, and write it out to ship.

    An ensemble or a `trained` model is packed as it is. It is scored on the targets outside its
    training data, and gets the alias `final`.

    \b
    Example:
      rankshift finalize resnet --out final
    """
    from rankshift.pipeline.commands.finalize.shipping import CARD, finalize
    from rankshift.pipeline.execution.executors import chosen_executor
    from rankshift.pipeline.workspace import Workspace
    from rankshift.report.advice import monitor_call
    from rankshift.tools.monitor.reference import REFERENCE_FILE

    shipped = finalize(
        Workspace.here(), model, out, chosen_executor(executor, scheduler), scheduler
    )
    click.echo("\n".join(shipped.scores))
    click.echo(f"The model is {shipped.uri}, and its card is {out / CARD}")
    command = "scan {} VIDEO --out scan"
    if shipped.takes_clips:
        command = "predict {} CLIPS --out scores.csv"
    click.echo(f"Next, run it on new videos: rankshift {command.format(shlex.quote(str(out)))}")
    reference = out if (out / REFERENCE_FILE).is_file() else "PREDICTIONS_OF_ITS_FIRST_MONTHS"
    click.echo(f"Once it is in use, watch it: {monitor_call(reference)}")
