"""From a file of any supported format to a tidy table."""

import gzip
import re
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankshift.errors import InputError
from rankshift.readers.tables import labelling_exports, limits
from rankshift.readers.tables.arrays import is_array_archive, read_arrays
from rankshift.readers.tables.cells import Column, RawTable, as_text, cleaned, filled, is_numeric
from rankshift.readers.tables.delimited import SAMPLE_BYTES, read_delimited
from rankshift.readers.tables.names import UNNAMED, is_item_name
from rankshift.readers.tables.parquet import read_parquet
from rankshift.readers.tables.records import read_json_table
from rankshift.readers.tables.table import Table
from rankshift.readers.tables.utf8 import decoded, to_utf8
from rankshift.readers.tables.workbook import read_workbook

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq", *JSON_SUFFIXES)
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|annotations)\b")
_NUMBERED_PAIR = re.compile(r"[0-9]+(?:\.[0-9]+)?([\t,; ])(?:(?!\1).)+$", re.MULTILINE)
_JSON_START = re.compile(r'\s*(\[\s*[\[{]|\{\s*")')


def is_table(path: Path) -> bool:
    """Whether a file in a folder is meant as a table, and is no hidden or lock file."""
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(TABLE_SUFFIXES) and not name.startswith((".", "~$")) and path.is_file()


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") and path.is_file()


def read_table(path: Path, unnamed: tuple[str, str] | None = None) -> Table:
    """Reads CSV, TSV, xlsx, JSON, Parquet, NumPy arrays or CVAT's XML. The content tells which.

    `unnamed` names the columns of a text that has two and no header, the first of numbers.
    """
    path = Path(path)
    try:
        table = _tidy(path, _read_cells(path, unnamed))
        is_export = labelling_exports.is_label_studio(table)
        return labelling_exports.with_plain_cells(table) if is_export else table
    except FileNotFoundError:
        raise InputError(f"{path} does not exist\n  Check the path.") from None
    except OSError as error:
        raise InputError(
            f"{path} can't be read: {error.strerror or error}\n  Give a readable table file."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{path} holds broken text ({error})\n  Save it again as UTF-8.") from None
    except MemoryError:
        raise InputError(
            f"{path} does not fit in memory\n  Remove the columns that aren't needed."
        ) from None


def _read_cells(path: Path, unnamed: tuple[str, str] | None) -> RawTable:
    limits.check_bytes(path, path.stat().st_size, limits.MAX_BYTES)
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(4)
    else:  # A pipe can be read only once.
        start = b""
    packed = _packed_export(path) if start == b"PK\x03\x04" else None
    if start == b"PK\x03\x04" and packed is None:
        return read_arrays(path) if is_array_archive(path) else read_workbook(path)
    if start == b"\x93NUM":
        return read_arrays(path)
    if start == b"PAR1":
        return read_parquet(path)
    if start == b"\xd0\xcf\x11\xe0":
        raise InputError(
            f"{path} is an old xls workbook, or has a password\n"
            "  Save it as xlsx or CSV, without a password."
        )
    content = pa.py_buffer(packed) if packed else _content(path, start.startswith(b"\x1f\x8b"))
    content, warnings = to_utf8(content, path)
    top = decoded(content[:SAMPLE_BYTES])
    if not top.strip() and not decoded(content).strip():
        raise InputError(f"{path} is empty\n  Check that it was saved or copied whole.")
    if _XML_START.match(top) or path.suffix.lower() == ".xml":
        return labelling_exports.read_cvat(path, decoded(content).lstrip())
    if unnamed and (first_row := _NUMBERED_PAIR.match(top)):
        header = f"sep={first_row[1]}\n{first_row[1].join(unnamed)}\n"
        cells = read_delimited(path, pa.py_buffer((header + decoded(content)).encode()))
        cells.rows -= 2
    elif path.suffix.lower() in JSON_SUFFIXES or _JSON_START.match(top):
        text = decoded(content)
        del content
        cells = read_json_table(path, text)
    else:
        cells = read_delimited(path, content)
    cells.warnings[:0] = warnings
    return cells


def _packed_export(path: Path) -> bytes | None:
    """CVAT's XML, from the archive in which it comes."""
    with (
        suppress(zipfile.BadZipFile, KeyError, zlib.error, RuntimeError),
        zipfile.ZipFile(path) as z,
    ):
        member = z.getinfo(labelling_exports.CVAT_FILE)
        limits.check_bytes(path, member.file_size, limits.MAX_OBJECT_BYTES, "unpacks to")
        return z.read(member)
    return None


def _content(path: Path, compressed: bool) -> pa.Buffer:
    if path.is_file() and not compressed:
        with path.open("rb") as stream:
            # Arrow's memory is ready sooner than Python's.
            content = pa.allocate_buffer(path.stat().st_size)
            return content[: stream.readinto(content)]
    blocks, size = [], 0
    try:
        with gzip.open(path) if compressed else path.open("rb") as stream:
            while block := stream.read(1 << 24):
                size += len(block)
                limits.check_bytes(path, size, limits.MAX_OBJECT_BYTES, "unpacks to")
                blocks.append(block)
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off ({error})\n  Copy it again.") from None
    return pa.py_buffer(b"".join(blocks))


def _tidy(path: Path, cells: RawTable) -> Table:
    limits.check_shape(path, len(cells.rows), len(cells.header))
    header = cleaned(pa.array(cells.header, pa.string())).to_pylist()
    names = [" ".join(name.split()) for name in header]
    names = ["" if _NO_NAME.fullmatch(name) else name for name in names]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(
            f"{path}: more than one column is named '{repeated[0]}'\n  Rename or remove one."
        )
    has_items = any(map(is_item_name, names))
    keep = np.full(len(cells.rows), cells.keep_blank_rows)
    columns: dict[str, Column] = {}
    for position, name in enumerate(names, 1):
        # Taken out of `cells` one by one, so that no column is held twice.
        column = cleaned(cells.columns.pop(0))
        if name or (
            filled(column).any() and not (has_items and _is_counter(column, position, len(names)))
        ):
            while not name or (name in names and name != names[position - 1]):
                name = f"{name}'" if name else UNNAMED.format(position)
            columns[name] = column
            if not keep.all():  # The first column usually settles it.
                keep |= filled(column)
    if (headers := _repeated_headers(columns)) is not None:
        keep &= ~headers
        cells.warnings.append(
            f"{path}: skipped {headers.sum():,} repeat(s) of the header "
            f"(first: row {cells.rows[headers][0]})"
        )
    if not keep.any():
        raise InputError(f"{path} has no rows below its header\n  Check that it was saved whole.")
    if not keep.all():
        mask = pa.array(keep)
        columns = {name: column.filter(mask) for name, column in columns.items()}
    return Table(path, columns, cells.rows[keep], tuple(cells.warnings))


def _is_counter(column: Column, position: int, width: int) -> bool:
    """The unnamed row numbers that pandas and R put first, or last in Parquet."""
    text = as_text(column)
    digits = pc.or_(pc.ascii_is_decimal(text), pc.equal(text, ""))
    return position in (1, width) and pc.all(digits).as_py()


def _repeated_headers(columns: dict[str, Column]) -> np.ndarray | None:
    """Rows that repeat the header, as where files were joined end to end."""
    if len(columns) < 2:
        return None
    same = None
    for name, column in columns.items():
        if is_numeric(column):
            return None
        equal = pc.equal(column, name).to_numpy(zero_copy_only=False)
        same = equal if same is None else same & equal
        if not same.any():
            return None
    return same
