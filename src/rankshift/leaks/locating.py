"""Finding the files that a table names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from rankshift.files import file_hash
from rankshift.leaks.items import base_name
from rankshift.readers.images import walk

IMAGE_FOLDER = re.compile(r"(.*[ _-])?(images|imgs|frames|sequences)", re.IGNORECASE)


def locate(table: Path, names: Sequence[str], given: Path | None) -> list[str]:
    """The absolute path of each file, or "" if it is absent or could be one of several.

    A name is tried as a path first, and then looked up in the `given` folder, or else in folders
    of images near the table. No other folder is searched: a namesake there is not the same file.
    """
    home = table.absolute().parent
    names = [name.replace("\\", "/") for name in names]
    # A bare name one folder up belongs to something else more often than to this table.
    roots = [str(given.absolute())] if given else [str(home), str(home.parent)]
    paths = [_first_file(roots if "/" in name else roots[:1], name) for name in names]
    if all(paths):
        return paths

    by_name = defaultdict(list)
    for folder in [given.absolute()] if given else _image_folders(home, table.stem):
        for parent, _, files in walk(folder):
            for file in files:
                by_name[normalize("NFC", file)].append(Path(parent, file))
    uses = Counter(map(base_name, set(names)))
    for place, name in enumerate(names):
        if not paths[place]:
            # Where the user names the folder, a base name that the table has once is enough.
            alone = given is not None and uses[base_name(name)] == 1
            paths[place] = _only_file(by_name.get(base_name(name), []), name, alone)
    return paths


def _first_file(roots: Sequence[str], name: str) -> str:
    # Plain strings, since a Path for each of a million rows takes seconds.
    spellings = (name, normalize("NFD", name))  # macOS stores accents apart from their letters
    paths = (os.path.join(root, text) for root in roots for text in spellings)  # noqa: PTH118
    return next(filter(os.path.isfile, paths), "")


def _image_folders(home: Path, stem: str) -> list[Path]:
    if (home / stem).is_dir():
        return [home / stem]
    for place in (home, home.parent):
        named = [child for child in place.glob("*") if IMAGE_FOLDER.fullmatch(child.name)]
        folders = [child for child in named if child.is_dir()]
        # Several, such as train_images and test_images, belong to different tables.
        if own := [child for child in folders if child.name.startswith(stem)]:
            return own
        if folders:
            return folders if len(folders) == 1 else []
    return []


def _only_file(namesakes: Sequence[Path], name: str, alone: bool) -> str:
    found = [path for path in namesakes if normalize("NFC", path.as_posix()).endswith("/" + name)]
    if alone and not found:
        found = list(namesakes)
    if len(found) == 1 or len({file_hash(path) for path in found}) == 1:
        return str(found[0])
    return ""
