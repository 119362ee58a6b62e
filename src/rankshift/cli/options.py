"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click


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
