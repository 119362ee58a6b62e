from datetime import timedelta

import click

from rankshift.cli.options import in_bytes
from rankshift.progress import warn


@click.command("plan")
@click.option("--no-estimate", is_flag=True, help="Don't time a few steps of each model.")
def command(no_estimate: bool) -> None:
    """Check the study, and show what a run would do and why.

    \b
    Example:
      rankshift plan
    """
    from rich.console import Console
    from rich.table import Table

    from rankshift.pipeline.commands.preview import preview
    from rankshift.pipeline.workspace import Workspace

    found = preview(Workspace.here(), estimate=not no_estimate)
    for warning in found.study.warnings:
        warn(warning)
    about = found.study.settings.study
    table = Table("model", "cells", "work", *["time"] * bool(found.seconds), box=None)
    for model, actions in found.actions.items():
        time = (
            [str(timedelta(seconds=round(found.seconds[model])))] if model in found.seconds else []
        )
        for place, (action, count) in enumerate(actions.items()):
            table.add_row(model, str(count), action, *time[place:])
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print((about.title or about.name) + " (synthetic data)" * about.synthetic, table)
    for part in found.study.parts:
        labelled = part.items.frame[part.items.frame["label"] != ""]
        groups = labelled.loc[labelled["group"] != "", ["dataset", "group"]].drop_duplicates()
        click.echo(f"target {part.title}: {len(labelled):,} items in {len(groups):,} known groups")
    if found.seconds:
        total = timedelta(seconds=round(sum(found.seconds.values())))
        click.echo(
            f"About {total} on this machine, without decoding and early stopping. "
            f"Disk: {in_bytes(found.checkpoint_bytes)} of checkpoints and up to "
            f"{in_bytes(found.cache_bytes)} of frames; {in_bytes(found.free_bytes)} is free."
        )
