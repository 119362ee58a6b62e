"""Data frames as tables, so that they pass the same checks as files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rankshift.errors import InputError
from rankshift.options import TableSource
from rankshift.readers.tables import Table, read_table
from rankshift.readers.tables.cells import cell_text, column_of
from rankshift.readers.tables.names import is_item_name


def is_same_source(first: TableSource, second: TableSource | None) -> bool:
    if isinstance(first, Path | str) and isinstance(second, Path | str):
        return Path(first).resolve() == Path(second).resolve()
    return first is second


def load_table(source: TableSource | Table, name: str) -> Table:
    """A file or data frame as a table. Messages call a frame `name`, and count its rows from 1."""
    if isinstance(source, Table):
        return source
    if isinstance(source, Path | str):
        return read_table(Path(source))
    if not isinstance(source, pd.DataFrame) or source.empty:
        raise InputError(
            f"{name} is empty, or no data frame\n  Give a data frame or a file's path."
        )
    names = [cell_text(column) for column in source.columns]
    if len(set(names)) < len(names):
        raise InputError(f"{name}: several columns have the same name\n  Rename or remove one.")
    columns = {name: source.iloc[:, position] for position, name in enumerate(names)}
    index = source.index
    if index.nlevels == 1 and (index.name or not pd.api.types.is_numeric_dtype(index)):
        index_name = cell_text(index.name) or "item"
        if index.name or not any(map(is_item_name, names)):
            columns = {index_name: index.to_series()} | columns
    cells = {
        name: pa.array(column.to_numpy(np.float64, na_value=np.nan), from_pandas=True)
        if pd.api.types.is_float_dtype(column)
        else column_of([cell_text(value) for value in column.astype(object).where(column.notna())])
        for name, column in columns.items()
    }
    return Table(Path(name), cells, np.arange(len(source)) + 1)
