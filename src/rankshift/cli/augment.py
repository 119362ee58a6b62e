from pathlib import Path

import click


@click.command("augment")
@click.argument("model")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
def command(model: str, out: Path) -> None:
    """Save a sheet of a model's training frames, as its recipe augments them.

    \b
    Example:
      rankshift augment resnet-augmented --out sheet.png
    """
    from rankshift.pipeline.commands.preview import save_augmented
    from rankshift.pipeline.workspace import Workspace

    save_augmented(Workspace.here(), model, out)
    click.echo(f"Saved {out}")
