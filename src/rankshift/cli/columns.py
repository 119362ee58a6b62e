"""The flags that say what columns are, which `compare`, `raters` and `coverage` share."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from rankshift.columns.options import SCORE_KINDS, ColumnOptions, comma_separated

_FLAGS = (
    click.option("--item-column", metavar="NAME", help="The column that names the items."),
    click.option("--label-column", metavar="NAME", help="The column of true labels or ratings."),
    click.option(
        "--prediction-column",
        metavar="NAME",
        help="The predictions' one column, of labels or of the positive class's score. For one "
        "of two sets of class scores, a pattern such as 'prob_*'.",
    ),
    click.option("--rest-class", metavar="NAME", help="The class of one-hot rows with no mark."),
    click.option(
        "--missing", metavar="TEXT", multiple=True, help="Text that means no label or no group."
    ),
    click.option(
        "--positive",
        metavar="CLASS",
        multiple=True,
        help="A class that counts as positive. A single score column is its score.",
    ),
    click.option("--negative", metavar="CLASS", multiple=True, help="Or one that is negative."),
    click.option(
        "--class-order",
        metavar="A,B,...",
        callback=lambda _context, _option, text: comma_separated(text),
        help="The classes that predictions number 0, 1, ...",
    ),
    click.option(
        "--by-position", is_flag=True, help="Match the rows of a file without items, in order."
    ),
    click.option(
        "--scores",
        type=click.Choice(SCORE_KINDS),
        help="What the scores are.  [default: told from each file]",
    ),
)


def column_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them to the command as one argument, `columns`."""

    @wraps(command)
    def with_columns(**arguments: Any) -> None:
        columns = ColumnOptions(**{f.name: arguments.pop(f.name) for f in fields(ColumnOptions)})
        columns.check()
        command(columns=columns, **arguments)

    decorated: Callable[..., None] = with_columns
    for flag in reversed(_FLAGS):
        decorated = flag(decorated)
    return decorated


def print_layouts(layouts: Mapping[str, str]) -> None:
    click.echo("Columns:")
    for files, layout in layouts.items():
        click.echo(f"  {files}: {layout}")
    click.echo()
