"""Options that several commands share."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from rankshift.errors import InputError


def refuse_repeated_flags(command: click.Command, args: list[str], parent: click.Context) -> None:
    """Of a flag for one value, click would take the last."""
    context = click.Context(command, parent, resilient_parsing=True)
    _, rest, given = command.make_parser(context).parse_args(list(args))
    for flag, times in Counter(given).items():
        if times > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
            raise InputError(
                f"{' or '.join(flag.opts)} is given {times} times, and takes one value\n  Keep one."
            )
    inner = isinstance(command, click.Group) and rest and command.get_command(context, rest[0])
    if inner:
        refuse_repeated_flags(inner, rest[1:], context)


def executor_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --executor and --scheduler to a command."""
    executor = click.option(
        "--executor",
        type=click.Choice(["local", "dask"]),
        help="Where the work runs. [default: local, or dask with --scheduler]",
    )
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="An existing Dask scheduler.")
    return executor(scheduler(command))


def in_bytes(size: float) -> str:
    """A number of bytes as text, in MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
