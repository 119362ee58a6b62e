"""Tables and folders of images, as splits to audit."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rankshift.columns.items import no_item_column, read_items, truth_item_column
from rankshift.columns.missing import blank_missing
from rankshift.columns.options import ColumnOptions
from rankshift.columns.truth import read_labels, usual_label_columns
from rankshift.config.params import BUILT_IN_SPACES
from rankshift.datasets.spaces import load_space
from rankshift.errors import Faults, InputError, suggest
from rankshift.progress import say, warn
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.hashes import hash_files
from rankshift.readers.images import IMAGE_SUFFIXES, list_images
from rankshift.readers.spelling import groups_within
from rankshift.readers.tables import groups_from_pattern, read_table
from rankshift.tools.audit.items import Split
from rankshift.tools.audit.locating import IMAGE_FOLDER, likely_folder, locate

SPLIT_NAME = re.compile(
    r"(train(ing)?|val(id(ation)?)?|dev|test(ing)?|holdout|fold|split)([ _-]?(set|\d+))?",
    re.IGNORECASE,
)

NamedPaths = Sequence[tuple[str, Path]]


@dataclass(frozen=True)
class Grouping:
    """Where items' groups come from."""

    column: str | None
    pattern: str | None  # or else its first capture in a base name
    within: str | None  # a column, such as the hospital, within whose values a name is unique
    missing: Sequence[str] = ()  # texts that mean no group or no label


def read_splits(
    split_paths: NamedPaths, images: NamedPaths, grouping: Grouping, cache: Path
) -> list[Split]:
    """Lists and hashes the items of each split, in the order given.

    `split_paths` pairs each split's name with its table or folder, and `images` a table's name
    with the folder of its files. `cache` is the folder of the cache of file hashes.
    """
    _check_arguments(split_paths, images, grouping)
    frames, faults = {}, Faults()
    for name, path in split_paths:
        with faults.collect():
            if path.is_dir():
                frames[name] = _folder(path, grouping)
            else:
                frames[name] = _table(name, path, dict(images).get(name), grouping)
    faults.raise_any()

    if grouping.pattern is not None and all((f["group"] == "").all() for f in frames.values()):
        raise InputError(
            f"--group-pattern '{grouping.pattern}' matches no item's base name\n"
            f"  Correct it. The first item is '{frames[split_paths[0][0]]['item'].iloc[0]}'."
        )
    _check_dataset_column(list(frames.values()))
    for frame in frames.values():
        paths = frame["path"].tolist()
        present = [path for path in dict.fromkeys(paths) if path]
        hashes = dict(zip(present, hash_files([*map(Path, present)], cache), strict=True))
        frame["hash"] = [hashes.get(path, "") for path in paths]
        frame["media"] = ["clip" if p.lower().endswith(CLIP_SUFFIXES) else "image" for p in paths]
        frame["label"] = _common_spelling(frame["label"])
    return [Split(name, frame) for name, frame in frames.items()]


def _check_arguments(split_paths: NamedPaths, images: NamedPaths, grouping: Grouping) -> None:
    group, pattern = grouping.column, grouping.pattern
    faults = Faults()
    if len(split_paths) < 2:
        faults.add("an audit compares splits, but only one is given\n  Add --split NAME PATH.")
    for option, pairs in (("--split", split_paths), ("--images", images)):
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1 or not name.strip():
                cause = "is used twice" if count > 1 else "is empty"
                faults.add(
                    f"{option}: the name '{name}' {cause}\n  Give each split a different name."
                )
        for name, path in pairs:
            if not path.exists():
                faults.add(f"{option} {name}: {path} does not exist\n  Correct the path.")
    tables = [name for name, path in split_paths if not path.is_dir()]
    for name, _ in images:
        if name not in tables:
            faults.add(f"--images: no table is named '{name}'\n  {suggest(name, tables)}")
    if group is not None and pattern is not None:
        faults.add("--group and --group-pattern both name the groups\n  Give one of them.")
    elif group is not None and not tables:
        faults.add(f"--group {group}: folders have no columns\n  Use --group-pattern, or tables.")
    if grouping.within is not None and group is None and pattern is None:
        faults.add("--group-within needs the groups' names\n  Add --group or --group-pattern.")
    if grouping.within is not None and (folders := [p for _, p in split_paths if p.is_dir()]):
        faults.add(
            f"--group-within {grouping.within}: the folder {folders[0]} has no columns\n"
            "  Give a table for every split."
        )
    if pattern is not None:
        with faults.collect():
            groups_from_pattern(pd.Series([], dtype=str), pattern)  # raises if it is invalid
    faults.raise_any()


def _folder(folder: Path, grouping: Grouping) -> pd.DataFrame:
    folder = folder.absolute()
    paths = list_images(folder)
    if not paths:
        raise InputError(
            f"{folder} holds no image ({', '.join(IMAGE_SUFFIXES)})\n"
            "  Give a folder of images, or a table."
        )
    depth = len(folder.parts)
    # A name that isn't UTF-8 could not be written to the results as it is.
    items = ["/".join(p.parts[depth:]).encode(errors="backslashreplace").decode() for p in paths]
    columns = {"item": items, "path": [*map(str, paths)], "label": [*map(_folder_label, items)]}
    frame = pd.DataFrame(columns | {"group": "", "dataset": ""}, dtype=object)
    if grouping.pattern is not None:
        groups = groups_from_pattern(frame["item"], grouping.pattern)
        frame["group"] = blank_missing(groups, grouping.missing)
    return frame


def _folder_label(item: str) -> str:
    """The first folder that is not merely called 'train', 'images' or the like."""
    folders = (name for name in item.split("/")[:-1] if not SPLIT_NAME.fullmatch(name))
    return next((name for name in folders if not IMAGE_FOLDER.fullmatch(name)), "")


def _table(name: str, path: Path, images: Path | None, grouping: Grouping) -> pd.DataFrame:
    table = read_table(path)
    for warning in table.warnings:
        warn(warning)
    if (item_column := truth_item_column(table)) is None:
        raise no_item_column(table, "Call that column 'item', 'path' or 'filename'.")
    items = read_items(table, item_column)
    frame = pd.DataFrame({"item": items, "label": "", "group": "", "dataset": ""})
    if grouping.column is not None:
        frame["group"] = table.text(grouping.column)
    elif grouping.pattern is not None:
        frame["group"] = groups_from_pattern(frame["item"], grouping.pattern)
    frame["group"] = blank_missing(frame["group"], grouping.missing)
    if grouping.within is not None:
        frame["group"] = groups_within(frame["group"], table.text(grouping.within), path)
    if dataset := table.find("dataset"):
        frame["dataset"] = table.text(dataset)
    try:
        options = ColumnOptions(missing=grouping.missing)
        frame["label"] = read_labels(table, options).values if usual_label_columns(table) else ""
    except InputError as error:
        warn(f"{str(error).splitlines()[0]}. The audit goes on without this table's labels.")

    files = table.text(column) if (column := table.find("path")) else frame["item"]
    frame["path"] = locate(path, files.tolist(), images)
    paths = frame["path"][frame["path"] != ""]
    if len(paths):
        say(f"{path}: found the files of {len(paths):,} of {len(frame):,} rows ({paths.iloc[0]})")
        return frame
    fix = f"If you have them, add --images {shlex.quote(name)} FOLDER."
    if folder := likely_folder(path, files.tolist()):
        fix = f"Files of these names are nearby. Try --images {shlex.join([name, folder])}"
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
