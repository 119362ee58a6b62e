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
    from rankshift.pipeline.commands.clean import delete, find_leftovers, sizes
    from rankshift.pipeline.workspace import Workspace

    workspace = Workspace.here()
    with workspace.exclusively():
        leftovers = find_leftovers(workspace)
        for found in leftovers:
            path = found.path.relative_to(workspace.home)
            click.echo(f"{in_bytes(found.size):>10}  {found.kind:<16} {path}")
        freed, kept = sizes(leftovers)
        if deleting:
            delete(leftovers)
    if not leftovers:
        click.echo("Nothing is left over.")
    else:
        click.echo(f"{'Freed' if deleting else 'Add --delete to free'} {in_bytes(freed)}.")
    if kept:
        click.echo(f"MLflow holds {in_bytes(kept)} more: delete those runs, and use `mlflow gc`.")
