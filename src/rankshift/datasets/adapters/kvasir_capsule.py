"""Kvasir-Capsule with its two official folds (Smedsrud et al. 2021)."""

from functools import partial

import pandas as pd

from rankshift.columns.groups import groups_from_pattern
from rankshift.columns.items import read_items
from rankshift.config.data import Fold
from rankshift.datasets.adapters.contents import FileIndex, folder_of, index_files
from rankshift.datasets.adapters.listing import Listing, Request, letters, to_classes
from rankshift.datasets.dropped import Dropped, Step
from rankshift.errors import InputError
from rankshift.readers.images import IMAGE_SUFFIXES
from rankshift.readers.tables import base_names, read_table

# The folders' spelling, with that of the fold files where it differs by more than punctuation.
CLASSES = {
    "Ampulla of Vater": (),
    "Angiectasia": (),
    "Blood - fresh": ("Blood",),
    "Blood - hematin": (),
    "Erosion": (),
    "Erythema": ("Erythematous",),
    "Foreign body": ("Foreign Bodies",),
    "Ileocecal valve": (),
    "Lymphangiectasia": (),
    "Normal clean mucosa": ("Normal",),
    "Polyp": (),
    "Pylorus": (),
    "Reduced mucosal view": (),
    "Ulcer": (),
}
BY_LETTERS = {letters(n): name for name, aliases in CLASSES.items() for n in (name, *aliases)}
VIDEO = r"^(.+)_[0-9]+\.[A-Za-z]+$"
FOLDS = {
    "0": Fold(train=("split_0",), test=("split_1",)),
    "1": Fold(train=("split_1",), test=("split_0",)),
}


def read(request: Request) -> Listing:
    labels, media = index_files(request)
    warnings: list[str] = []
    folds = [_read_fold(labels, split, warnings) for split in ("split_0", "split_1")]
    frame = pd.concat(folds, ignore_index=True)
    names = frame.pop("name")
    frame["item"] = frame["split"] + "/" + frame["label"] + "/" + names
    frame["group"] = groups_from_pattern(names, VIDEO)
    frame["path"] = list(map(partial(_locate, media), names.tolist(), frame["label"].tolist()))

    listed = set(names.str.lower().tolist())
    if unused := [n for n in media.by_name.keys() - listed if n.endswith(IMAGE_SUFFIXES)]:
        warnings.append(f"left out {len(unused):,} frame(s) that are in neither official fold")
    videos = groups_from_pattern(pd.Series(unused, dtype=str), VIDEO)
    lost = set(videos) - {"", *frame["group"].str.lower()}
    dropped = [Dropped(Step.UNLISTED, len(unused), len(lost))]
    if (packed := media.media((".tar.gz", ".zip"))) and not listed <= media.by_name.keys():
        warnings.append(f"frames are missing, and '{packed[0]}' may still have to be unpacked")
    if shared := (frame.groupby("group")["split"].nunique() > 1).sum():
        warnings.append(f"{shared} of {frame['group'].nunique()} videos are in both official folds")
    return Listing(frame, folds=FOLDS, warnings=warnings, dropped=dropped)


def _read_fold(contents: FileIndex, split: str, warnings: list[str]) -> pd.DataFrame:
    path = contents.table(rf"{split}\.csv")
    if path is None:
        raise InputError(
            f"{contents.folder} has no {split}.csv at any depth\n"
            "  Run `rankshift data get kvasir-capsule`, or copy the folder official_splits from "
            "github.com/simula/kvasir-capsule into it."
        )
    table = read_table(path)
    warnings += table.warnings
    labels = to_classes(table.text("label"), BY_LETTERS, path, "Kvasir-Capsule")
    return pd.DataFrame({"name": base_names(read_items(table)), "label": labels, "split": split})


def _locate(media: FileIndex, name: str, label: str) -> str:
    """A name stands for one frame, so any copy will do if its class's folder has none."""
    copies = media.named(name)
    in_class = [path for path in copies if BY_LETTERS.get(letters(folder_of(path))) == label]
    return (in_class or copies or [f"labelled_images/{label}/{name}"])[0]
