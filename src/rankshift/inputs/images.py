"""Finding each item's image below a folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rankshift.predictions.matching import loose_path
from rankshift.readers.images import is_picture_name, list_images, walk
from rankshift.readers.references import FRAME_MARK, frame_reference, split_reference
from rankshift.readers.video import VIDEO_SUFFIXES


def match_images(items: Sequence[str], folder: Path) -> dict[str, Path]:
    """An item's file is the one whose path ends most like its name, if only one does."""
    paths = list_images(folder)
    if any(FRAME_MARK in item for item in items):
        every = (Path(parent, name) for parent, _, names in walk(folder) for name in names)
        paths += [path for path in every if path.suffix.lower() in VIDEO_SUFFIXES]
    by_ending = defaultdict(list)
    for path in paths:
        steps = loose_path(path.as_posix())
        for start in range(len(steps)):
            by_ending[steps[start:]].append(path)
    files = {}
    for item in items:
        name, number = split_reference(item)
        steps = loose_path(name)
        endings = (steps[start:] for start in range(len(steps)))
        alike = next((by_ending[end] for end in endings if end in by_ending), [])
        if len(alike) > 1:
            # A picture may lie beside the DICOM file that it was made from.
            is_picture = number is None and (is_picture_name(name) or not Path(name).suffix)
            alike = [path for path in alike if is_picture_name(path.name) == is_picture]
        if len(alike) == 1:
            files[item] = Path(frame_reference(alike[0], number))
    return files
