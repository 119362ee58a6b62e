"""Findings that a file numbers, and `--class-order` names."""

from collections.abc import Iterable, Sequence

from rankshift.errors import InputError, option
from rankshift.readers.tables import Table


def check_numbering(
    table: Table, names: Iterable[str], order: Sequence[str], is_whole: bool = True
) -> None:
    """A name too many or too few would give the others' values to the wrong findings.

    Unless it `is_whole`, the file need not have every number.
    """
    numbers = sorted({int(name) for name in names if name.isdecimal()})
    if not (order and numbers):
        return
    if numbers[-1] >= len(order) or (is_whole and len(numbers) < len(order)):
        raise InputError(
            f"{table.path} has {len(numbers)} findings, numbered {numbers[0]} to {numbers[-1]}, "
            f"but {option('--class-order')} names those from 0 to {len(order) - 1}\n"
            "  List every finding once, in the file's order. Or put their names in the file."
        )
