"""A dataset's groups and further columns from the tags of its DICOM files."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from rankshift.columns.tags import FileTags, TagReader, identifies, tag_named
from rankshift.datasets.adapters.listing import Listing, Request
from rankshift.errors import InputError
from rankshift.readers.frames import dicom_frames
from rankshift.readers.references import file_of, frame_reference, split_reference
from rankshift.readers.tables.names import column_key

QUOTED_FILE = re.compile(r"'[^']*[/.0-9][^']*'")


def with_tags(
    listing: Listing, request: Request, wanted: Sequence[str], reader: TagReader
) -> Listing:
    """Adds the dataset's `group` and `group_within`, and the `wanted` columns, where they are
    tags and no columns. With pseudonyms as groups, a file named after its patient gets an alias."""
    dataset, frame = request.dataset, listing.frame
    if frame.empty or dataset.format not in ("table", "folders"):
        return listing
    columns = set(map(column_key, [*frame.columns, *listing.extra.columns, "dataset"]))
    group = dataset.group if "group" not in frame else None
    asked = dict.fromkeys(filter(None, [group, dataset.group_within, *wanted]))
    names = [name for name in asked if column_key(name) not in columns]
    is_ungrouped = not (dataset.group or dataset.group_pattern or "group" in frame)
    if not names and not is_ungrouped:
        return listing
    files = [f"{request.root}{os.sep}{file_of(path)}" for path in frame["path"].tolist()]
    if not (dicom := dicom_frames(files, request.cache)):
        return listing
    warnings = list(listing.warnings)
    if is_ungrouped and not any(warning.startswith("no `group`") for warning in warnings):
        warnings.append(
            "no `group` is set, so each file counts as independent. To keep a patient's DICOM "
            "files together, set `group: PatientID`"
        )
    if not (keywords := {name: keyword for name in names if (keyword := tag_named(name))}):
        return replace(listing, warnings=warnings)

    items = zip(files, frame["item"].tolist(), strict=True)
    named = {file: file_of(item) for file, item in items if file in dicom}
    found = reader.read(named, sorted(set(keywords.values())), dataset.missing)
    tags = [found.get(file, FileTags({})) for file in files]
    extra = listing.extra.reindex(frame.index)
    for name, keyword in keywords.items():
        values = pd.Series([own.values.get(keyword, "") for own in tags], frame.index, str)
        if (values != "").any() or not found:  # Unreadable files are named later.
            extra[name] = values
        elif name in (group, dataset.group_within):
            raise InputError(
                f"{request.path}: none of its {len(found):,} DICOM files has a value for {keyword}"
                "\n  Name another tag, or a column."
            )
    if group in keywords:
        frame = frame.assign(group=extra[group])
        if identifies(keywords[group]) and any(own.alias for own in tags):
            frame, warnings = _under_aliases(frame, tags, warnings)
    return replace(listing, frame=frame, extra=extra, warnings=warnings)


def _under_aliases(
    frame: pd.DataFrame, tags: Sequence[FileTags], warnings: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    items = [
        frame_reference(own.alias, split_reference(item)[1]) if own.alias else item
        for item, own in zip(frame["item"].tolist(), tags, strict=True)
    ]
    note = (
        f"{len({own.alias for own in tags} - {''}):,} file(s) are named after their patient, so "
        "their items have aliases. The study's folder manifests/ has each item's path"
    )
    return frame.assign(item=items), [*(QUOTED_FILE.sub("a file", w) for w in warnings), note]
