"""Columns that a table lacks, from the tags of its items' DICOM files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from rankshift.columns.items import truth_item_column
from rankshift.columns.tags import TagReader, tag_named
from rankshift.inputs.images import match_images
from rankshift.readers.dicom import is_dicom
from rankshift.readers.references import file_of
from rankshift.readers.tables import Table


def with_tag_columns(
    table: Table,
    names: Sequence[str],
    images: Path | None,
    reader: TagReader,
    item_column: str | None = None,
    missing: Sequence[str] = (),
) -> Table:
    """With each of `names` that is a tag and no column, read from the files below `images`."""
    absent = [name for name in names if not table.find(name)]
    if images is None or not images.is_dir() or not any(map(tag_named, absent)):
        return table
    if (column := (item_column and table.find(item_column)) or truth_item_column(table)) is None:
        return table
    items, notes = table.text(column), list[str]()
    files = match_images(items.unique().tolist(), images)
    values = read_tags(items, files, absent, reader, table.path, notes, missing)
    cells = {name: pa.array(texts.tolist(), pa.string()) for name, texts in values.items()}
    return replace(table, cells={**table.cells, **cells}, warnings=(*table.warnings, *notes))


def read_tags(
    items: pd.Series,
    files: Mapping[str, Path | str],
    names: Sequence[str],
    reader: TagReader,
    where: object,
    notes: list[str],
    missing: Sequence[str] = (),
) -> dict[str, pd.Series]:
    """For each of `names` that is a tag, each item's value or pseudonym. `files` is by item.

    A tag that no file has gives no column. Adds to `notes`.
    """
    named = {file_of(file): file_of(item) for item, file in files.items() if file}
    if not names or not any(map(is_dicom, named)):
        return {}
    if not (keywords := {name: keyword for name in names if (keyword := tag_named(name))}):
        return {}
    found = reader.read(named, sorted(set(keywords.values())), missing)
    tags = [found.get(file_of(files.get(item, ""))) for item in items.tolist()]
    columns = {}
    for name, keyword in keywords.items():
        values = pd.Series([own.values[keyword] if own else "" for own in tags], items.index, str)
        if blank := int((values == "").sum()):
            notes.append(
                f"{where}: {blank:,} of {len(values):,} items have no readable DICOM file with a "
                f"value for {keyword}"
            )
        if blank < len(values):
            columns[name] = values.rename(name)
    if exposed := sum(bool(own.alias) for own in found.values()):
        notes.append(
            f"{where}: {exposed:,} file(s) are named after their patient, and results list items "
            "by name. Rename them before you share the results"
        )
    return columns
