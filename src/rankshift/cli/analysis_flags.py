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
    click.option(
        "--pair",
        type=(str, str),
        metavar="MODEL MODEL",
        callback=lambda _context, _option, models: models or (),
        help="Two models whose paired comparison the report shows.",
    ),
    click.option("--sensitivity", type=float, metavar="P", help="Set thresholds that reach it."),
    click.option("--specificity", type=float, metavar="P", help="Set thresholds that reach it."),
    click.option("--threshold", type=float, metavar="T", help="Or use this one.  [default: 0.5]"),
    click.option("--threshold-from", metavar="TARGET", help="Where thresholds are set."),
    click.option(
        "--per-group",
        type=click.Choice(["max", "mean"]),
        help="Also decide once per patient, by this of the items' scores.",
    ),
    click.option("--prevalence", type=float, metavar="P", help="Also give PPV and NPV at this."),
    click.option("--group-name", metavar="WORD", help="What the report calls a group: patient."),
    click.option("--item-name", metavar="WORD", help="What it calls an item.  [default: frame]"),
)


def analysis_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags. Each is named like its field of `Options`."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
