"""A folder per class, alone or under a folder per split."""

import unicodedata

import pandas as pd

from rankshift.datasets.adapters.contents import contents_of
from rankshift.datasets.adapters.listing import Listing, Request, side_of
from rankshift.errors import InputError
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.images import IMAGE_SUFFIXES


def read(request: Request) -> Listing:
    contents, _ = contents_of(request)
    media = request.dataset.media
    suffixes = CLIP_SUFFIXES if media == "clip" else IMAGE_SUFFIXES
    paths = contents.media(suffixes)
    if not any("/" in path for path in paths):
        raise InputError(
            f"{request.path} has no folders with {media}s ({', '.join(suffixes)})\n"
            f"  Put each class's {media}s in a folder named after it."
        )
    warnings = []
    parts = [unicodedata.normalize("NFC", path).split("/") for path in paths]
    while _is_wrapped(parts):
        warnings.append(f"took the folders inside '{parts[0][0]}' as the classes or splits")
        parts = [own[1:] for own in parts]
    has_splits = _has_splits(parts)
    rows = []
    for path, (*folders, name) in zip(paths, parts, strict=True):
        item = "/".join([*folders, name])
        split = folders.pop(0) if has_splits and folders else ""
        rows.append(
            (item, path, split, folders[0].strip() if folders else "", "/".join(folders[1:]))
        )
    frame = pd.DataFrame(rows, columns=["item", "path", "split", "label", "folder"])
    if others := sorted(set(contents.media(("",))) - set(paths)):
        warnings.append(
            f"left out {len(others):,} file(s) that are no {media}s: '{others[0]}', ..."
        )
    extra = frame[["folder"]] if (frame["folder"] != "").any() else pd.DataFrame()
    return Listing(frame.drop(columns="folder"), extra, warnings=warnings)


def _is_wrapped(parts: list[list[str]]) -> bool:
    """Whether all lies in one more folder, as after unpacking an archive."""
    top = parts[0][0]
    return side_of(top) is None and all(len(own) > 2 and own[0] == top for own in parts)


def _has_splits(parts: list[list[str]]) -> bool:
    tops = {own[0] for own in parts if len(own) > 1}
    sides = {top for top in tops if side_of(top)}
    inner = {own[1] for own in parts if len(own) > 2 and own[0] in sides}
    # One such name is a class, as 'train' beside 'car', unless the others hold its classes too.
    shared = any(len(own) > 2 and own[0] not in sides and own[1] in inner for own in parts)
    return bool(inner) and (len(sides) >= min(2, len(tops)) or shared)
