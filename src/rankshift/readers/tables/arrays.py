"""NumPy's .npy and .npz files. Pickles can run code, and are never loaded."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankshift.errors import InputError
from rankshift.readers.tables import limits
from rankshift.readers.tables.cells import Column, RawTable, column_of
from rankshift.readers.tables.names import column_key

CLASS_LISTS = ("classes", "classnames", "labelnames", "categories", "columns")


def is_array_archive(path: Path) -> bool:
    """Tells .npz from xlsx, which are both zip files."""
    if not zipfile.is_zipfile(path):
        return path.suffix.lower() == ".npz"
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def read_arrays(path: Path) -> RawTable:
    """A value per item makes a column, and a row per item the columns `name[0]` and so on."""
    try:
        arrays = _load(path)
    except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                f"{path} holds Python objects, which could run code and are not loaded\n"
                "  Save text with np.array(names, dtype=str), and scores as one array of numbers."
            ) from None
        raise InputError(
            f"{path} is a damaged or cut-off NumPy file ({error})\n  Write or copy it again."
        ) from None
    lists = [name for name in arrays if column_key(name) in CLASS_LISTS]
    widths = {array.shape[1] for array in arrays.values() if array.ndim == 2}
    lists = [name for name in lists if arrays[name].ndim == 1 and len(arrays[name]) in widths]
    classes = [_text(name) for name in arrays.pop(lists[0]).tolist()] if lists else []
    count = max((len(array) for array in arrays.values() if array.ndim in (1, 2)), default=0)
    fitting = {n: a for n, a in arrays.items() if a.ndim in (1, 2) and len(a) == count and a.size}
    shapes = ", ".join(f"'{name}' {array.shape}" for name, array in arrays.items())
    if not fitting or any(a.ndim == 2 and count == a.shape[1] != len(a) for a in arrays.values()):
        raise InputError(
            f"{path} holds no table, but {shapes or 'nothing'}\n"
            "  Save the scores with a row per item and a column per class."
        )
    limits.check_shape(path, count, sum(array.size // count for array in fitting.values()))
    columns = dict(_columns(fitting, classes))
    warnings = []
    if others := [f"'{name}' {a.shape}" for name, a in arrays.items() if name not in fitting]:
        warnings.append(f"{path}: skipped what has no row per item: {', '.join(others)}")
    rows = np.arange(count) + 1
    return RawTable(list(columns), list(columns.values()), rows, warnings, keep_blank_rows=True)


def _load(path: Path) -> dict[str, np.ndarray]:
    if not zipfile.is_zipfile(path):
        # Mapped, so that a header that claims more than the file holds asks for no memory.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        return {name: array[name] for name in array.dtype.names or ()} or {"values": array}
    with np.load(path, allow_pickle=False) as archive:
        size = sum(member.file_size for member in archive.zip.infolist())
        limits.check_bytes(path, size, limits.MAX_BYTES, "unpacks to")
        return {name: archive[name] for name in archive.files}


def _columns(arrays: Mapping[str, np.ndarray], classes: list[str]) -> Iterator[tuple[str, Column]]:
    for name, array in arrays.items():
        if array.ndim == 1 or array.shape[1] == 1:
            yield name, _column(array.ravel())
            continue
        suffixes = classes if len(classes) == array.shape[1] else range(array.shape[1])
        for suffix, values in zip(suffixes, array.T, strict=True):
            yield f"{name}[{suffix}]", _column(values)


def _column(values: np.ndarray) -> Column:
    if values.dtype.kind == "f":
        return pa.array(values.astype(np.float64), from_pandas=True)
    return column_of([_text(value) for value in values.tolist()])


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
