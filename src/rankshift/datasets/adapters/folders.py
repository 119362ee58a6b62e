"""A folder per class, alone or under a folder per split."""

import unicodedata
from dataclasses import replace

import pandas as pd

from rankshift.datasets.adapters.contents import index_files
from rankshift.datasets.adapters.listing import Listing, Request, subset_of
from rankshift.errors import InputError
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.frames import dicom_frames
from rankshift.readers.images import IMAGE_SUFFIXES
from rankshift.readers.video import VIDEO_SUFFIXES


def read(request: Request) -> Listing:
    contents, _ = index_files(request)
    media = request.dataset.media
    suffixes = {"image": IMAGE_SUFFIXES, "clip": CLIP_SUFFIXES, "video": VIDEO_SUFFIXES}[media]
    paths, warnings = contents.media(suffixes), list[str]()
    others = sorted(set(contents.media(("",))) - set(paths))
    counts = dicom_frames([str(contents.folder / path) for path in others], request.cache)
    dicom = [path for path in others if counts.get(str(contents.folder / path))]
    # Beside other images, DICOM files are usually their originals.
    if dicom and paths and not request.dataset.dicom:
        warnings.append(
            f"left out {len(dicom):,} DICOM file(s), as there are other {media}s. To use both, set "
            "`dicom: true`"
        )
    else:
        paths = sorted([*paths, *dicom])
    if request.unlabelled and paths:
        return replace(_plain_folder(paths), warnings=warnings)
    if not any("/" in path for path in paths):
        raise InputError(
            f"{request.path} has no folders with {media}s ({', '.join(suffixes)}, DICOM)\n"
            f"  Put each class's {media}s in a folder named after it. If they have no labels, set "
            "`unlabelled: true` on the target."
        )
    parts = [unicodedata.normalize("NFC", path).split("/") for path in paths]
    while _is_wrapped(parts):
        warnings.append(f"took the folders inside '{parts[0][0]}' as the classes or splits")
        parts = [path_parts[1:] for path_parts in parts]
    has_splits = _has_splits(parts)
    rows = []
    for path, (*folders, name) in zip(paths, parts, strict=True):
        item = "/".join([*folders, name])
        split = folders.pop(0) if has_splits and folders else ""
        label = folders[0].strip() if folders else ""
        rows.append((item, path, split, label, "/".join(folders[1:])))
    frame = pd.DataFrame(rows, columns=["item", "path", "split", "label", "folder"])
    if others := sorted(set(others) - set(dicom)):
        warnings.append(
            f"left out {len(others):,} file(s) that are no {media}s: '{others[0]}', ..."
        )
    extra = frame[["folder"]] if (frame["folder"] != "").any() else pd.DataFrame()
    return Listing(frame.drop(columns="folder"), extra, warnings=warnings)


def _plain_folder(paths: list[str]) -> Listing:
    """The column `folder` has each file's folder, which may be its patient or video."""
    items = [unicodedata.normalize("NFC", path) for path in paths]
    folders = [item.rpartition("/")[0] for item in items]
    return Listing(pd.DataFrame({"item": items, "path": paths}), pd.DataFrame({"folder": folders}))


def _is_wrapped(parts: list[list[str]]) -> bool:
    """Whether everything lies in one more folder, as after unpacking an archive."""
    top = parts[0][0]
    return subset_of(top) is None and all(len(path) > 2 and path[0] == top for path in parts)


def _has_splits(parts: list[list[str]]) -> bool:
    tops = {path[0] for path in parts if len(path) > 1}
    splits = {top for top in tops if subset_of(top)}
    classes = {path[1] for path in parts if len(path) > 2 and path[0] in splits}
    # One such name is a class, as 'train' beside 'car', unless the others hold its classes too.
    shared = any(len(path) > 2 and path[0] not in splits and path[1] in classes for path in parts)
    return bool(classes) and (len(splits) >= min(2, len(tops)) or shared)
