"""How large a table may be. Each limit is checked before the memory is asked for."""

from pathlib import Path

from rankshift.errors import InputError

MEGABYTE = 1_000_000
MAX_BYTES = 1_000 * MEGABYTE
MAX_CELLS = 150_000_000
MAX_COLUMNS = 25_000
# Workbooks and JSON become one Python object per cell, which costs several times as much.
MAX_OBJECT_BYTES = 500 * MEGABYTE
MAX_OBJECT_CELLS = 20_000_000


def check_bytes(path: Path, size: int, limit: int, state: str = "holds") -> None:
    if size > limit:
        raise InputError(
            f"{path} {state} more than the limit of {limit // MEGABYTE:,} MB\n"
            "  Remove the columns that aren't needed, or save it as Parquet."
        )


def check_shape(path: Path, rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if columns > MAX_COLUMNS or rows * columns > limit:
        raise InputError(
            f"{path} spans {rows:,} rows and {columns:,} columns, past the limit of {limit:,} "
            f"cells or {MAX_COLUMNS:,} columns\n"
            "  Remove stray cells, and the columns that aren't needed."
        )
