"""Parquet. Its numbers stay numbers, so a file of scores is never turned into text."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import Column, RawTable, as_text, column_of


def read_parquet(path: Path) -> RawTable:
    try:
        with path.open("rb") as stream:
            metadata = pq.read_metadata(stream)
            limits.check_shape(path, metadata.num_rows, metadata.num_columns)
            row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            _check_unpacked(path, sum(part.total_byte_size for part in row_groups))
            # Kept as dictionaries until measured: one long text can stand for millions of cells.
            leaves = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
            table = pq.ParquetFile(stream, read_dictionary=leaves).read(use_threads=False)
        _check_unpacked(path, sum(map(_unpacked_size, table.columns)))
        columns = [_plain(column) for column in table.columns]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path} is a damaged or cut-off Parquet file ({error})\n  Write or copy it again."
        ) from None
    return RawTable(table.column_names, columns, np.arange(table.num_rows) + 1)


def _check_unpacked(path: Path, size: int) -> None:
    limits.check_bytes(path, size, 2 * limits.MAX_BYTES, "unpacks to")


def _unpacked_size(column: Column) -> int:
    if not pa.types.is_dictionary(column.type):
        return column.nbytes
    return sum(
        pc.sum(pc.binary_length(as_text(_plain(chunk.dictionary))).take(chunk.indices)).as_py() or 0
        for chunk in column.chunks
    )


def _plain(column: Column) -> Column:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_floating(kind):
        numbers = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(numbers), None, numbers)
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False").fill_null("")
    if pa.types.is_nested(kind) or pa.types.is_temporal(kind):
        return column_of(column.to_pylist())
    return column.cast(pa.string()).fill_null("")
