import click

from rankshift.cli.tools import command_for
from rankshift.tools.apply.options import ApplyOptions


def _run(options: ApplyOptions) -> None:
    from rankshift.tools.apply.tool import run

    click.echo(f"Wrote {len(run(options)):,} decisions to {options.out}")


command = command_for("apply", ApplyOptions, _run)
