"""The stored form of one cell's scores for one set of items."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rankshift.errors import InputError
from rankshift.files import atomic, check_format

PREDICTIONS_FORMAT = 1


@dataclass(frozen=True)
class StoredPredictions:
    """`scores` has shape (items, classes). `support` counts the training items per class."""

    items: tuple[str, ...]
    classes: tuple[str, ...]
    support: tuple[int, ...]
    scores: NDArray[np.float64]

    def write(self, path: Path) -> None:
        metadata = {"format": PREDICTIONS_FORMAT, "classes": self.classes, "support": self.support}
        key = "item"
        while key in self.classes:
            key += "_"
        table = pa.table(
            [pa.array(self.items), *map(pa.array, self.scores.T)],
            names=[key, *self.classes],
            metadata={"rankshift": json.dumps(metadata, sort_keys=True)},
        )
        with atomic(path) as partial:
            pq.write_table(table, partial, write_page_checksum=True)


def read_predictions(path: Path) -> StoredPredictions:
    """Reads a file that `StoredPredictions.write` wrote."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
        metadata = json.loads(table.schema.metadata[b"rankshift"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not a whole file of predictions\n  Run its study again to restore it."
        ) from None
    check_format(metadata["format"], PREDICTIONS_FORMAT, path)
    return StoredPredictions(
        items=tuple(table.column(0).to_pylist()),
        classes=tuple(metadata["classes"]),
        support=tuple(metadata["support"]),
        scores=np.column_stack([column.to_numpy() for column in table.columns[1:]]),
    )
