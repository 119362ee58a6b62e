"""Finding the files that a table names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from rankshift.files import file_hash
from rankshift.readers.images import walk
from rankshift.readers.references import frame_reference, split_reference
from rankshift.tools.audit.items import base_name

IMAGE_FOLDER = re.compile(r"(.*[ _-])?(images|imgs|frames|sequences)", re.IGNORECASE)


def locate(table: Path, names: Sequence[str], given: Path | None) -> list[str]:
    """The absolute path of each file, or "" if it is absent or could be one of several.

    A name is tried as a path first, and then looked up in the `given` folder, or else in folders
    of images near the table. No other folder is searched: a namesake there is not the same file.
    """
    references = list(map(split_reference, names))
    files = _locate_files(table, [file for file, _ in references], given)
    return [f and frame_reference(f, n) for f, (_, n) in zip(files, references, strict=True)]


def _locate_files(table: Path, names: Sequence[str], given: Path | None) -> list[str]:
    table_folder = table.absolute().parent
    names = [name.replace("\\", "/") for name in names]
    # A bare name one folder up belongs to something else more often than to this table.
    roots = [str(given.absolute())] if given else [str(table_folder), str(table_folder.parent)]
    paths = [_first_file(roots if "/" in name else roots[:1], name) for name in names]
    if all(paths):
        return paths

    by_name = defaultdict(list)
    for folder in [given.absolute()] if given else _image_folders(table_folder, table.stem):
        for parent, _, files in walk(folder):
            for file in files:
                by_name[normalize("NFC", file)].append(Path(parent, file))
    name_counts = Counter(map(base_name, set(names)))
    for index, name in enumerate(names):
        if not paths[index]:
            # Where the user names the folder, a base name that the table has once is enough.
            is_unique = given is not None and name_counts[base_name(name)] == 1
            paths[index] = _only_file(by_name.get(base_name(name), []), name, is_unique)
    return paths


def _first_file(roots: Sequence[str], name: str) -> str:
    # Plain strings, since a Path for each of a million rows takes seconds.
    spellings = (name, normalize("NFD", name))  # macOS stores accents apart from their letters
    paths = (os.path.join(root, text) for root in roots for text in spellings)  # noqa: PTH118
    return next(filter(os.path.isfile, paths), "")


def _image_folders(table_folder: Path, stem: str) -> list[Path]:
    if (table_folder / stem).is_dir():
        return [table_folder / stem]
    for parent in (table_folder, table_folder.parent):
        named = [child for child in parent.glob("*") if IMAGE_FOLDER.fullmatch(child.name)]
        folders = [child for child in named if child.is_dir()]
        # Several, such as train_images and test_images, belong to different tables.
        if of_table := [child for child in folders if child.name.startswith(stem)]:
            return of_table
        if folders:
            return folders if len(folders) == 1 else []
    return []


def _only_file(namesakes: Sequence[Path], name: str, is_unique: bool) -> str:
    matches = [path for path in namesakes if normalize("NFC", path.as_posix()).endswith("/" + name)]
    if is_unique and not matches:
        matches = list(namesakes)
    is_one_file = len(matches) == 1 or len({file_hash(path) for path in matches}) == 1
    return str(matches[0]) if is_one_file else ""
