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

PREDICTIONS_FORMAT = 2
FINDINGS_FORMAT = 3  # only for scores of findings, which an earlier release would misread


@dataclass(frozen=True)
class StoredPredictions:
    """`scores` and `logits` have shape (items, classes). `support` counts the training items
    per class. Only predictions without it may be bare labels, or have logits."""

    items: tuple[str, ...]
    classes: tuple[str, ...]
    support: tuple[int, ...] | None
    scores: NDArray[np.float64]
    labels_only: bool = False  # `scores` is one-hot
    logits: NDArray[np.float64] | None = None
    of_findings: bool = False  # each class is a finding, with a score of its own

    def write(self, path: Path) -> None:
        metadata = {"format": PREDICTIONS_FORMAT, "classes": self.classes, "support": self.support}
        metadata["labels_only"] = self.labels_only
        if self.of_findings:
            metadata |= {"format": FINDINGS_FORMAT, "of_findings": True}
        key = "item"
        while key in self.classes:
            key += "_"
        names, columns = [key, *self.classes], [self.items, *self.scores.T]
        if self.logits is not None:
            names += [f"logit({name})" for name in self.classes]
            columns += list(self.logits.T)
        table = pa.table(
            list(map(pa.array, columns)),
            names=names,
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
    check_format(metadata["format"], FINDINGS_FORMAT, path)
    numbers, count = [column.to_numpy() for column in table.columns[1:]], len(metadata["classes"])
    return StoredPredictions(
        items=tuple(table.column(0).to_pylist()),
        classes=tuple(metadata["classes"]),
        support=None if metadata["support"] is None else tuple(metadata["support"]),
        scores=np.column_stack(numbers[:count]),
        labels_only=metadata.get("labels_only", False),
        logits=np.column_stack(numbers[count:]) if numbers[count:] else None,
        of_findings=metadata.get("of_findings", False),
    )
