import click

from rankshift.cli.options import in_bytes


@click.command("clean")
@click.option("--delete", "deleting", is_flag=True, help="Remove what is listed.")
def command(deleting: bool) -> None:
    """List the cells and caches that the study no longer refers to.

    MLflow's versions and DVC's cache are never touched.

    \b
    Example:
      rankshift clean --delete
    """
    from rankshift.pipeline.commands.clean import find_leftovers, sizes
    from rankshift.pipeline.store import remove
    from rankshift.pipeline.workspace import Workspace

    workspace = Workspace.here()
    with workspace.run_lock():
        leftovers = find_leftovers(workspace)
        freed, kept = sizes(leftovers)
        for leftover in leftovers:
            path = leftover.path.relative_to(workspace.home)
            click.echo(f"{in_bytes(leftover.size):>10}  {leftover.kind:<16} {path}")
            if deleting:
                remove(leftover.path)
    if not leftovers:
        click.echo("Nothing is left over.")
    else:
        click.echo(f"{'Freed' if deleting else 'Add --delete to free'} {in_bytes(freed)}.")
    if kept:
        click.echo(f"MLflow holds {in_bytes(kept)} more: delete those runs, and use `mlflow gc`.")
