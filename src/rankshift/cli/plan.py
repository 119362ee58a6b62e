from datetime import timedelta

import click

from rankshift.cli.options import in_bytes
from rankshift.errors import comma_list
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

    from rankshift.columns.marks import marks_of
    from rankshift.pipeline.commands.preview import preview
    from rankshift.pipeline.workspace import Workspace

    plan = preview(Workspace.here(), estimate=not no_estimate)
    for warning in plan.study.warnings:
        warn(warning)
    info = plan.study.settings.study
    table = Table("model", "cells", "work", box=None)
    if plan.seconds:
        table.add_column("time")
    for model, actions in plan.actions.items():
        time = str(timedelta(seconds=round(plan.seconds[model]))) if model in plan.seconds else ""
        for action, count in actions.items():
            table.add_row(model, str(count), action, *filter(None, [time]))
            time = ""  # only on a model's first row
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    title = info.title or info.name
    console.print(f"{title} (synthetic data)" if info.synthetic else title, table)
    for part in plan.study.parts:
        labelled = part.items.frame[(part.items.frame["label"] != "") | part.unlabelled]
        groups = labelled.loc[labelled["group"] != "", ["dataset", "group"]].drop_duplicates()
        kind = "unlabelled items" if part.unlabelled else "items"
        click.echo(f"target {part.title}: {len(labelled):,} {kind} in {len(groups):,} known groups")
        if part.items.findings:
            present = (marks_of(labelled) == 1).sum(axis=0)
            counts = (f"{name} {n:,}" for name, n in zip(part.items.findings, present, strict=True))
            click.echo(f"  with {comma_list(counts, 30)}")
    if plan.seconds:
        total = timedelta(seconds=round(sum(plan.seconds.values())))
        click.echo(
            f"About {total} on this machine, without decoding and early stopping. "
            f"Disk: {in_bytes(plan.checkpoint_bytes)} of checkpoints and up to "
            f"{in_bytes(plan.cache_bytes)} of frames; {in_bytes(plan.free_bytes)} is free."
        )
