"""Splits a table that no page is wide enough for, so that no column is ever cut off."""

from collections.abc import Sequence

from rankshift.report.blocks import SortableCell

# In widths of the table's font size. A screen of 1280 px and a sheet of A4 both hold as many.
PAGE_WIDTH = 66.0
CELL_PADDING = 1.2
LONG_WORD = 22  # characters, beyond which a word may be broken anywhere
INTERVAL_SIZE = 0.88  # of the font


def column_sets(
    header: Sequence[str], rows: Sequence[Sequence[SortableCell]], numeric: Sequence[bool]
) -> list[list[int]]:
    """The columns of each part. All parts repeat the text columns that the table starts with."""
    widths = [
        CELL_PADDING
        + max(
            [_longest_word(f"{title}↕") * 1.15, *(_narrowest(row[n], numeric[n]) for row in rows)]
        )
        for n, title in enumerate(header)
    ]
    keys = list(range(min(next((n for n, is_number in enumerate(numeric) if is_number), 1), 3)))
    room = PAGE_WIDTH - sum(widths[n] for n in keys)
    parts: list[list[int]] = [[]]
    for column in range(len(keys), len(header)):
        if parts[-1] and sum(widths[n] for n in (*parts[-1], column)) > room:
            parts.append([])
        parts[-1].append(column)
    return [[*keys, *part] for part in parts]


def has_long_word(text: str) -> bool:
    return any(len(word) > LONG_WORD for word in text.split())


def _narrowest(cell: SortableCell, is_number: bool) -> float:
    """A number's interval may move below it, but never breaks."""
    value, bracket, interval = cell.text.partition(" (")
    width = _longest_word(cell.text)
    if is_number and bracket:
        width = max(_longest_word(value), INTERVAL_SIZE * _width(f"({interval}"))
    return width * (1.15 if cell.bold else 1)


def _longest_word(text: str) -> float:
    return max((_width(word[:LONG_WORD]) for word in text.split()), default=0)


def _width(text: str) -> float:
    """As in DejaVu Sans, which is wider than the other usual fonts."""
    return sum(
        0.38
        if c in " .,()-:;'iljtfr"
        else 0.64
        if c.isascii() and c not in "mw%" and not c.isupper()
        else 0.9
        for c in text
    )
