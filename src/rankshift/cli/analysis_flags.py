"""The flags that say how to analyse, which `compare` and `analyze` share."""

from collections.abc import Callable

import click

_FLAGS = (
    click.option(
        "--margin",
        type=float,
        default=0.02,
        show_default=True,
        metavar="D",
        help="How far behind the best a choice may be and still hold.",
    ),
    click.option(
        "--rule",
        default="worst_regret",
        show_default=True,
        metavar="NAME",
        help="By which a model is recommended; or mean_score, or mean_rank.",
    ),
    click.option(
        "--class-mix", metavar="TARGET|balanced", help="Also score every target at this class mix."
    ),
)


def analysis_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags. Each is named like its field of `Options`."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
