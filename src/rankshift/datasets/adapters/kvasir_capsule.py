"""Kvasir-Capsule with its two official folds (Smedsrud et al. 2021)."""

import pandas as pd

from rankshift.config.data import Fold
from rankshift.datasets.adapters.contents import Contents, contents_of, folder_of, letters
from rankshift.datasets.adapters.listing import Listing, Request
from rankshift.errors import InputError, suggest
from rankshift.readers.images import IMAGE_SUFFIXES
from rankshift.readers.tables import base_names, groups_from_pattern, read_table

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
BY_LETTERS = {letters(name): own for own, others in CLASSES.items() for name in (own, *others)}
VIDEO = r"^(.+)_[0-9]+\.[A-Za-z]+$"
FOLDS = {
    "0": Fold(train=("split_0",), test=("split_1",)),
    "1": Fold(train=("split_1",), test=("split_0",)),
}


def read(request: Request) -> Listing:
    labels, media = contents_of(request)
    warnings: list[str] = []
    frame = pd.concat(
        [_read_fold(labels, split, warnings) for split in ("split_0", "split_1")], ignore_index=True
    )
    names = frame.pop("name")
    frame["item"] = frame["split"] + "/" + frame["label"] + "/" + names
    frame["group"] = groups_from_pattern(names, VIDEO)
    frame["path"] = [
        _locate(media, name, label)
        for name, label in zip(names.tolist(), frame["label"].tolist(), strict=True)
    ]

    listed = set(names.str.lower().tolist())
    if unused := sum(name.endswith(IMAGE_SUFFIXES) for name in media.parents.keys() - listed):
        warnings.append(f"left out {unused:,} frame(s) that are in neither official fold")
    if (packed := media.media((".tar.gz", ".zip"))) and not listed <= media.parents.keys():
        warnings.append(f"frames are missing, and '{packed[0]}' may still have to be unpacked")
    if shared := (frame.groupby("group")["split"].nunique() > 1).sum():
        warnings.append(f"{shared} of {frame['group'].nunique()} videos are in both official folds")
    return Listing(frame, folds=FOLDS, warnings=warnings)


def _read_fold(contents: Contents, split: str, warnings: list[str]) -> pd.DataFrame:
    path = contents.table(rf"{split}\.csv")
    if path is None:
        raise InputError(
            f"{contents.folder} has no {split}.csv at any depth\n"
            "  Run `rankshift data get kvasir-capsule`, or copy the folder official_splits from "
            "github.com/simula/kvasir-capsule into it."
        )
    table = read_table(path)
    warnings += table.warnings
    written = table.labels("label")
    labels = written.map({label: BY_LETTERS.get(letters(label), "") for label in written.unique()})
    if (unknown := written[labels == ""]).size:
        raise InputError(
            f"{path}, row {unknown.index[0]}: '{unknown.iloc[0]}' is no class of Kvasir-Capsule\n"
            f"  {suggest(unknown.iloc[0], CLASSES)}"
        )
    return pd.DataFrame({"name": base_names(table.items()), "label": labels, "split": split})


def _locate(media: Contents, name: str, label: str) -> str:
    """A name stands for one frame, so any copy will do if its class's folder has none."""
    copies = media.named(name)
    if len(copies) > 1:
        copies = [
            own for own in copies if BY_LETTERS.get(letters(folder_of(own))) == label
        ] or copies
    return copies[0] if copies else f"labelled_images/{label}/{name}"
