"""Finds the image file of each of a target's items."""

from collections import defaultdict
from pathlib import Path

from rankshift.analysis.evidence import Target
from rankshift.errors import InputError, option
from rankshift.predictions.matching import loose_path
from rankshift.readers.images import list_images


def find_images(target: Target, folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The files below `folder` by item, and a warning if some have none.

    An item's file is the one whose path ends most like its name, if only one does.
    """
    if not folder.is_dir():
        raise InputError(f"{option('--images')}: {folder} is not a folder\n  Check the path.")
    by_ending = defaultdict(list)
    for path in list_images(folder):
        steps = loose_path(path.as_posix())
        for start in range(len(steps)):
            by_ending[steps[start:]].append(path)
    items = sorted({item for part in target.parts.values() for item in part["item"]})
    files = {}
    for item in items:
        steps = loose_path(item)
        endings = (steps[start:] for start in range(len(steps)))
        if len(paths := next((by_ending[end] for end in endings if end in by_ending), [])) == 1:
            files[item] = paths[0]
    missing = [item for item in items if item not in files]
    if not files:
        raise InputError(
            f"{option('--images')}: {folder} has no image named like an item of {target.name}\n"
            f"  Give the folder that holds {missing[0]}."
        )
    warning = (
        f"{folder} has no image, or several, for {len(missing):,} of the {len(items):,} items of "
        f"{target.name}. They are scored, but not shown."
    )
    return files, [warning] if missing else []
