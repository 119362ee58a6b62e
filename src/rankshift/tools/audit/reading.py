"""Tables and folders of images, as splits to audit."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rankshift.columns.groups import Grouping
from rankshift.columns.items import no_item_column, read_items, truth_item_column
from rankshift.columns.options import ColumnOptions
from rankshift.columns.tags import TagReader
from rankshift.columns.truth import read_labels, usual_label_columns
from rankshift.config.params import BUILT_IN_SPACES
from rankshift.datasets.spaces import load_space
from rankshift.errors import Faults, InputError, option
from rankshift.inputs.tags import read_tags
from rankshift.progress import say, warn
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.frames import dicom_frames, list_frames
from rankshift.readers.hashes import hash_references
from rankshift.readers.images import IMAGE_SUFFIXES, folder_holding
from rankshift.readers.references import file_of
from rankshift.readers.spelling import unified
from rankshift.readers.tables import base_names, read_table
from rankshift.tools.audit.items import Split
from rankshift.tools.audit.locating import IMAGE_FOLDER, locate
from rankshift.tools.audit.options import AuditOptions

SPLIT_NAME = re.compile(
    r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?|holdout|fold|split)([ _-]?(set|\d+))?",
    re.IGNORECASE,
)


def read_splits(options: AuditOptions, cache: Path) -> list[Split]:
    """Lists the items of each split, in the order given, with hashes that `cache` keeps."""
    grouping, frames, faults = Grouping.of(options), {}, Faults()
    tags = TagReader()
    for name, path in options.splits.items():
        with faults.collect():
            if path.is_dir():
                frames[name] = _folder(path, grouping, tags, cache)
            else:
                frames[name] = _table(name, path, options.images.get(name), grouping, tags)
    faults.raise_any()

    every = pd.concat(frames)
    grouping.check_pattern_matches(every["item"].map(file_of), "the splits")
    if (
        options.group
        and not every["group"].any()
        and all(map(Path.is_dir, options.splits.values()))
    ):
        raise InputError(
            f"{option('--group')}: folders have no columns, and no DICOM file has that tag\n"
            f"  Use {option('--group-pattern')}, or tables."
        )
    respelled: list[str] = []
    groups = unified(every["group"], "the splits", "group", respelled)
    for warning in respelled:
        warn(warning)
    _check_dataset_column(list(frames.values()))
    for name, frame in frames.items():
        frame["group"] = groups[name]
        paths = frame["path"].tolist()
        present = [path for path in dict.fromkeys(paths) if path]
        hashes = dict(zip(present, hash_references(present, cache), strict=True))
        frame["hash"] = [hashes.get(path, "") for path in paths]
        cines = {file for file, frames in dicom_frames(present, cache).items() if frames > 1}
        are_clips = (p.lower().endswith(CLIP_SUFFIXES) or p in cines for p in paths)
        frame["media"] = ["clip" if is_clip else "image" for is_clip in are_clips]
        frame["label"] = _common_spelling(frame["label"])
    return [Split(name, frame) for name, frame in frames.items()]


def _folder(folder: Path, grouping: Grouping, tags: TagReader, cache: Path) -> pd.DataFrame:
    folder = folder.absolute()
    paths = list_frames(folder, cache)
    if not paths:
        raise InputError(
            f"{folder} holds no image ({', '.join(IMAGE_SUFFIXES)}, DICOM)\n"
            "  Give a folder of images, or a table."
        )
    depth = len(folder.parts)
    # A name that isn't UTF-8 could not be written to the results as it is.
    items = ["/".join(p.parts[depth:]).encode(errors="backslashreplace").decode() for p in paths]
    columns = {"item": items, "path": [*map(str, paths)], "label": [*map(_folder_label, items)]}
    frame = pd.DataFrame(columns | {"group": "", "dataset": ""}, dtype=object)
    cells = _tag_cells(frame, [grouping.column, grouping.within], grouping, tags, folder)
    if grouping.within and grouping.within not in cells:
        raise InputError(
            f"{option('--group-within', grouping.within)}: the folder {folder} has no columns, and "
            "no DICOM files with that tag\n  Give a table for every split."
        )
    own = grouping if grouping.column in cells else replace(grouping, column=None)
    frame["group"] = own.read(frame["item"].map(file_of), cells.__getitem__, folder, [])
    return frame


def _tag_cells(
    frame: pd.DataFrame, names: list[str | None], grouping: Grouping, tags: TagReader, where: Path
) -> dict[str, pd.Series]:
    files, notes = dict(zip(frame["item"], frame["path"], strict=True)), list[str]()
    asked = [name for name in names if name]
    cells = read_tags(frame["item"], files, asked, tags, where, notes, grouping.missing)
    for note in notes:
        warn(note)
    return cells


def _folder_label(item: str) -> str:
    """The first folder that is not merely called 'train', 'images' or the like."""
    folders = (name for name in item.split("/")[:-1] if not SPLIT_NAME.fullmatch(name))
    return next((name for name in folders if not IMAGE_FOLDER.fullmatch(name)), "")


def _table(
    name: str, path: Path, images: Path | None, grouping: Grouping, tags: TagReader
) -> pd.DataFrame:
    table = read_table(path)
    for warning in table.warnings:
        warn(warning)
    if (item_column := truth_item_column(table)) is None:
        raise no_item_column(table, "Call that column 'item', 'path' or 'filename'.")
    items = read_items(table, item_column)
    frame = pd.DataFrame({"item": items, "label": "", "group": "", "dataset": ""})
    files = table.text(column) if (column := table.find("path")) else frame["item"]
    frame["path"] = locate(path, files.tolist(), images)
    absent = [None if table.find(c or "") else c for c in (grouping.column, grouping.within)]
    cells = _tag_cells(frame, absent, grouping, tags, path)
    # The audit has its own words for a group that names nobody.
    frame["group"] = grouping.read(
        items, lambda c: cells[c] if c in cells else table.text(c), path, []
    )
    if dataset := table.find("dataset"):
        frame["dataset"] = table.text(dataset)
    try:
        options = ColumnOptions(missing=tuple(grouping.missing))
        frame["label"] = read_labels(table, options).values if usual_label_columns(table) else ""
    except InputError as error:
        warn(f"{str(error).splitlines()[0]}. The audit goes on without this table's labels.")

    paths = frame["path"][frame["path"] != ""]
    if len(paths):
        say(f"{path}: found the files of {len(paths):,} of {len(frame):,} rows ({paths.iloc[0]})")
        return frame
    fix = f"If you have them, add --images {shlex.quote(name)} FOLDER."
    if folder := folder_holding(base_names(files), path.absolute().parents[:2]):
        fix = f"Files of these names are nearby. Try --images {shlex.join([name, str(folder)])}"
    if images:
        cause = f"{images} holds none of the files in {path}, such as '{files.iloc[0]}'"
        raise InputError(f"{cause}\n  {fix if folder else 'Correct the folder after --images.'}")
    warn(
        f"{path}: none of its image files was found, such as '{files.iloc[0]}', so only names and "
        f"groups are compared\n  {fix}"
    )
    return frame


def _check_dataset_column(frames: Sequence[pd.DataFrame]) -> None:
    """A column 'dataset' keeps groups apart only if every row has one, and it names no splits."""
    names = {name for frame in frames for name in frame["dataset"].unique()}
    if "" in names or any(map(SPLIT_NAME.fullmatch, names)):
        for frame in frames:
            frame["dataset"] = ""


def _common_spelling(labels: pd.Series) -> pd.Series:
    """Two names of one class in a built-in label space are no conflict."""
    for space in map(load_space, BUILT_IN_SPACES):
        labels = labels.map({label: space.translate(label) or label for label in labels.unique()})
    return labels
