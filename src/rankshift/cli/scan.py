from pathlib import Path

import click

from rankshift.cli.tools import command_for
from rankshift.errors import InputError
from rankshift.pipeline.commands.scan.options import ScanOptions
from rankshift.progress import say


def _run(options: ScanOptions) -> None:
    from rankshift.pipeline.commands.scan.command import scan
    from rankshift.pipeline.commands.scan.tables import PAGE
    from rankshift.report.next_steps import first_steps
    from rankshift.report.terminal import to_lines

    found = scan(Path.cwd(), options)
    steps = found.tables.next_steps
    (listed,) = first_steps(steps, for_page=False, most=len(steps))
    click.echo("\n".join(to_lines([*found.answer, listed])))
    say(f"Wrote {options.out / PAGE}")
    if found.faults:
        raise InputError(*found.faults)


command = command_for("scan", ScanOptions, _run)
