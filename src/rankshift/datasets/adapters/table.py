"""A user's own table: a row per image, with named columns."""

import os
import re

import pandas as pd

from rankshift.columns.items import read_items
from rankshift.columns.missing import blank_missing, missing_warnings
from rankshift.columns.names import is_label_name
from rankshift.columns.options import ColumnOptions
from rankshift.columns.tags import tag_named
from rankshift.columns.truth import (
    FINDINGS_SEPARATOR,
    Labels,
    one_row_per_task,
    other_labels,
    read_labels,
    rival_warning,
    rows_that_differ,
)
from rankshift.datasets.adapters.listing import Listing, Request
from rankshift.datasets.adapters.paths import PATH_COLUMNS, as_on_disk, check_is_tag, relative_paths
from rankshift.datasets.dataset_marks import table_marks
from rankshift.errors import Faults, InputError
from rankshift.readers.references import frame_reference, split_reference
from rankshift.readers.spelling import name_key, without_zero_fraction
from rankshift.readers.tables import Table, read_table

PATIENT_HINTS = ("patient", "patient_id", "subject", "subject_id", "case", "case_id")
GROUP_HINTS = (*PATIENT_HINTS, "video", "video_id", "lesion_id")


def read(request: Request) -> Listing:
    dataset = request.dataset
    if request.path.is_dir():
        raise InputError(
            f"{request.path} is a folder, but `format: table` needs a table\n"
            "  Give the table's file as `path`, or use `format: folders`."
        )
    table = read_table(request.path)
    faults = Faults()
    settings = [(key, getattr(dataset, key)) for key in ("file", "frame", "label", "split")]
    # A group that is no column may be a tag, which the files are needed to tell.
    is_tag = bool(dataset.group and not table.find(dataset.group) and tag_named(dataset.group))
    settings.insert(3, ("group", None if is_tag else dataset.group))
    if request.unlabelled:
        settings.remove(("label", dataset.label))
    for key, name in (*settings, *(("raters", rater) for rater in dataset.raters)):
        try:
            if name is not None:
                table.column(name)
        except InputError as error:
            faults.add(f"the dataset's `{key}` can't be used: {error}")
    faults.raise_any()

    written = read_items(table, dataset.file or table.find(*PATH_COLUMNS))
    warnings = list(table.warnings)
    files, numbers = _files_and_frames(table, written, dataset.frame)
    paths = relative_paths(files, request.root)
    # Caps and splits follow from items' names, which must not change when the study moves.
    names = files.where(files.map(os.path.isabs), paths)
    paths = as_on_disk(paths, request.root, warnings)
    if dataset.group and is_tag:
        check_is_tag(dataset.group, table, (request.root / path for path in paths))
    frame = pd.DataFrame({"item": names + numbers, "path": paths + numbers})
    used, kept, marks = {written.name}, frame.index, None
    if request.unlabelled:
        used |= {*filter(is_label_name, table.columns), table.find(dataset.label or "label")}
    elif dataset.findings:
        roles = [dataset.group or "group", dataset.split or "split", dataset.group_within]
        taken = [c for role in (*roles, dataset.frame) if role and (c := table.find(role))]
        items = frame["item"].rename(written.name)
        marks, columns = table_marks(table, items, dataset, taken, warnings)
        frame["label"], used, kept = "", used | columns, marks.index
    elif dataset.label is not None or not dataset.raters or table.find("label"):
        options = ColumnOptions(
            label_column=dataset.label, rest_class=dataset.rest_class, missing=dataset.missing
        )
        labels = read_labels(table, options)
        frame["label"] = labels.values
        used |= set(labels.columns)
        kept = kept[one_row_per_task(table, written, labels)]
        warnings += _label_doubts(table, labels, options, [str(written.name), *dataset.raters])
    for role, named in (("split", dataset.split), ("group", dataset.group)):
        if role == "group" and dataset.group_pattern and not named:
            continue
        if column := table.find(named or role):
            frame[role] = table.text(column)
            # A column such as 'patient' stays too, so that `where` can name it.
            used |= {column} if column == table.find(role) else set()
    has_groups = "group" in frame or dataset.group_pattern or is_tag
    if not has_groups and (hint := table.find(*GROUP_HINTS)):
        warnings.append(
            f"no `group` is set, so each item counts as independent. If items with the same "
            f"'{hint}' belong together, set `group: {hint}`"
        )

    raters = {table.column(name): name for name in dataset.raters}
    extra = table.frame[[name for name in table.columns if name in raters or name not in used]]
    for rater in raters:
        extra[rater] = blank_missing(extra[rater], dataset.missing)
    if raters:
        warnings += missing_warnings(extra[list(raters)].stack(), table.path, "rating")
    extra = extra.rename(columns=raters)
    return Listing(frame.loc[kept], extra, dataset.raters, warnings=warnings, marks=marks)


def _files_and_frames(
    table: Table, written: pd.Series, column: str | None
) -> tuple[pd.Series, pd.Series]:
    """Each row's file, and what follows it in a reference to a frame, or ""."""
    pairs = list(map(split_reference, written.tolist()))
    if column is not None:
        cells = table.text(column).map(without_zero_fraction)
        if (faulty := ~cells.str.fullmatch("[0-9]{0,15}")).any():
            cause = f"column '{column}' holds '{cells[faulty].iloc[0][:60]}'"
            raise table.fault(faulty.to_numpy(), cause, "Give a frame's number, counting from 0.")
        pairs = [(f, int(cell) if cell else n) for (f, n), cell in zip(pairs, cells, strict=True)]
    files = pd.Series([file for file, _ in pairs], written.index, str)
    return files, pd.Series([frame_reference("", n) for _, n in pairs], written.index, str)


def _label_doubts(
    table: Table, labels: Labels, options: ColumnOptions, taken: list[str]
) -> list[str]:
    """The usual reading always stands, since another would train a finished study again."""
    warnings = missing_warnings(labels.values, table.path, "label")
    if labels.unmarked:
        warnings.append(
            f"{labels.unmarked:,} one-hot row(s) have no mark. If they are a class, name it with "
            "`rest_class`"
        )
    single = set(map(name_key, labels.classes))
    parts = {label: re.split(FINDINGS_SEPARATOR, label) for label in labels.classes}
    if lists := [label for label, p in parts.items() if p[1:] and {*map(name_key, p)} <= single]:
        warnings.append(
            f"'{lists[0]}' is taken as a class of its own. If an item may have several findings, "
            "set `findings: true`"
        )
    if options.rest_class and len(labels.columns) == 1:
        warnings.append("`rest_class` has no effect, as the labels aren't one-hot")
    if options.label_column is None:
        rivals = other_labels(table, options, [*taken, *labels.columns])
        warnings += [rival_warning(table, labels, r) for r in rivals if rows_that_differ(labels, r)]
    return warnings
