"""The Capsule Vision 2024 challenge (Handa et al. 2024): training, validation and test."""

from pathlib import Path

import pandas as pd

from rankshift.columns.groups import groups_from_pattern
from rankshift.columns.items import read_items
from rankshift.columns.truth import read_labels
from rankshift.config.data import Fold
from rankshift.datasets.adapters.contents import FileIndex, folder_of, index_files, one_of_identical
from rankshift.datasets.adapters.listing import Listing, Request, letters, subset_of, to_classes
from rankshift.datasets.dropped import Dropped, Step
from rankshift.errors import InputError
from rankshift.readers.images import IMAGE_SUFFIXES
from rankshift.readers.tables import base_names, read_table

CLASSES = (
    *("Angioectasia", "Bleeding", "Erosion", "Erythema", "Foreign Body", "Lymphangiectasia"),
    *("Normal", "Polyp", "Ulcer", "Worms"),
)
# Some of the test set's folders are in the plural.
BY_LETTERS = {letters(name) + ending: name for name in CLASSES for ending in ("", "s")}
KVASIR_VIDEO = r"^([0-9a-f]{16})_[0-9]+"
COLUMNS = ["item", "path", "label", "split", "source"]

ItemRow = tuple[str, str, str, str, str]


def read(request: Request) -> Listing:
    labels, media = index_files(request)
    warnings: list[str] = []
    # By split, then by what follows the split's folder: class, source and name.
    on_disk: dict[str, dict[str, str]] = {"training": {}, "validation": {}}
    elsewhere = []
    spellings: dict[str, str] = {}
    for path in media.media(IMAGE_SUFFIXES):
        if (twin := spellings.setdefault(path.lower(), path)) != path:
            one_of_identical([media.folder / twin, media.folder / path])
        parts = path.split("/")
        split = (["", "", "", media.folder.name, *parts])[-4].lower()
        if split in on_disk:
            on_disk[split].setdefault("/".join(parts[-3:]).lower(), path)
        else:
            elsewhere.append(path)
    rows: list[ItemRow] = []
    for split, images in on_disk.items():
        table = labels.table(rf"{split}_data\.(xlsx|csv)")
        rows += _development_rows(split, table, images, warnings)
    rows += _test_rows(labels, media, elsewhere, warnings)
    if not rows:
        raise InputError(
            f"{request.path} has no training/<class>/<source>/ folders and no label files\n"
            "  Run `rankshift data get cv2024`, or correct `path`."
        )
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame["group"] = groups_from_pattern(frame["item"], KVASIR_VIDEO)
    present = {subset_of(split) or "": (split,) for split in frame["split"].unique()}
    folds = {"0": Fold(**present)} if "train" in present else {}
    found = {f"{split}/{tail}": p for split, paths in on_disk.items() for tail, p in paths.items()}
    listed = set(frame["path"])
    unlisted = pd.Series([item for item, path in found.items() if path not in listed], dtype=str)
    lost = set(groups_from_pattern(unlisted, KVASIR_VIDEO)) - {"", *frame["group"]}
    dropped = [Dropped(Step.UNLISTED, len(unlisted), len(lost))]
    items, extra = frame.drop(columns="source"), frame[["source"]]
    return Listing(items, extra, folds=folds, warnings=warnings, dropped=dropped)


def _read_labels(path: Path, warnings: list[str]) -> tuple[list[str], list[str]]:
    table = read_table(path)
    # The official workbooks have a second sheet of totals.
    warnings += [warning for warning in table.warnings if "read sheet 'Sheet1'" not in warning]
    labels = to_classes(read_labels(table).values, BY_LETTERS, path, "CV2024")
    return read_items(table).str.replace("\\", "/").tolist(), labels.tolist()


def _development_rows(
    split: str, table: Path | None, images: dict[str, str], warnings: list[str]
) -> list[ItemRow]:
    if table is None:
        written = list(images.values())
        folders = [path.split("/")[-3] for path in written]
        labels = [BY_LETTERS.get(letters(folder), folder) for folder in folders]
        if written:
            warnings.append(f"there is no {split}_data.xlsx, so the folders give the labels")
    else:
        written, labels = _read_labels(table, warnings)
    rows = []
    for path, label in zip(written, labels, strict=True):
        tail = "/".join(path.split("/")[-3:])
        item = f"{split}/{tail}"
        rows.append((item, images.get(tail.lower(), item), label, split, folder_of(tail)))
    if unlisted := len(set(images.values()) - {row[1] for row in rows}):
        warnings.append(f"left out {unlisted:,} {split} image(s) that the label file doesn't list")
    return rows


def _test_rows(
    labels: FileIndex, media: FileIndex, images: list[str], warnings: list[str]
) -> list[ItemRow]:
    """Test images are known by base name, whether they lie in one folder or in one per class."""
    paths: dict[str, str] = {}
    folder_labels: dict[str, str] = {}
    for path in images:
        folder, _, name = path.rpartition("/")
        paths.setdefault(name.lower(), path)
        if "test" in f"{media.folder.name}/{folder}".lower():
            label = BY_LETTERS.get(letters(folder_of(path)), "")
            if label and folder_labels.get(name, "") not in ("", label):
                raise InputError(
                    f"{media.folder / path} is also in the folder of {folder_labels[name]}\n"
                    "  Remove one, or add test_data.xlsx."
                )
            folder_labels[name] = label or folder_labels.get(name, "")
    if table := labels.table(r"test_data\.(xlsx|csv)"):
        written, classes = _read_labels(table, warnings)
        pairs = list(zip(base_names(pd.Series(written)).tolist(), classes, strict=True))
    else:
        pairs = list(folder_labels.items())
        if unlabelled := sum(not label for _, label in pairs):
            warnings.append(
                f"{unlabelled:,} test image(s) have no label: add test_data.xlsx, or the test set "
                "that is sorted into class folders"
            )
    return [
        (f"test/{name}", paths.get(name.lower(), f"Testing set/Images/{name}"), label, "test", "")
        for name, label in pairs
    ]
