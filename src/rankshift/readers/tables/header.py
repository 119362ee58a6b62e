"""Finding the header row below any titles and notes."""

from collections.abc import Sequence

from rankshift.readers.tables.cells import BLANKS
from rankshift.readers.tables.names import is_item_name

ROWS_TO_FIND_HEADER = 200


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The index of the header among the first rows, past any titles, notes and blank rows."""
    filled = [[index for index, cell in enumerate(row) if cell.strip(BLANKS)] for row in rows]
    non_blank = [index for index, cells in enumerate(filled) if cells]
    if not non_blank:
        return None
    # The later half, as a short table may have more notes than rows.
    later = [filled[index] for index in non_blank[len(non_blank) // 2 :]]
    last_column = sorted(cells[-1] for cells in later)[len(later) // 2]
    usual_count = sorted(map(len, later))[len(later) // 2]
    for index in non_blank[:-1]:
        cells = filled[index]
        first = rows[index][cells[0]].strip(BLANKS)
        if cells[-1] >= last_column:
            is_note = first.endswith(":") and not rows[index][cells[-1]].endswith(":")
            # NumPy writes the header itself after a #.
            may_be_header = len(cells) == usual_count or is_item_name(first)
            header_follows = any(map(is_item_name, rows[index + 1]))
            is_note |= first.startswith("# ") and (header_follows or not may_be_header)
        else:
            is_note = (
                len(cells) <= max(1, usual_count // 2)
                or not filled[index + 1]
                or first.startswith("#")
                or first.endswith(":")
            )
        # Headings that span several columns, above the row that names each.
        is_note |= (
            cells[0] == 0
            and len(filled[index + 1]) > len(cells)
            and any(map(is_item_name, rows[index + 1]))
            and not any(map(is_item_name, rows[index]))
        )
        if not is_note:
            return index
    return non_blank[-1]


def title_warnings(where: object, rows: Sequence[Sequence[str]], header: int) -> list[str]:
    if any(cell.strip(BLANKS) for row in rows[:header] for cell in row):
        return [f"{where}: took row {header + 1} as the header, and skipped the text above it"]
    return []
