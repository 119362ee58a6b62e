"""The rules that turn any adapter's listing into a manifest's columns."""

import re
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from rankshift.columns.groups import Grouping
from rankshift.columns.marks import PREFIX, findings_of
from rankshift.columns.missing import blank_missing
from rankshift.config.data import Dataset, LabelSource
from rankshift.datasets.adapters.listing import Listing
from rankshift.datasets.dataset_marks import marked_items, marks_of_classes
from rankshift.datasets.label_sources import agreed_labels
from rankshift.datasets.splits import find_column, finding_flags
from rankshift.errors import InputError
from rankshift.readers.references import file_of
from rankshift.readers.spelling import unify_spellings

COLUMNS = ("item", "path", "media", "label", "group", "split", "hash")
RESERVED = (*COLUMNS, "dataset", "leaked")  # The last two are added by the study.
MOST_CLASSES_COMPARED = 500


def assemble(
    listing: Listing, dataset: Dataset, where: Path, unlabelled: bool
) -> tuple[pd.DataFrame, tuple[str, ...], list[str]]:
    """The frame with empty hashes, the names of its rater columns, and all warnings."""
    if listing.frame.empty:
        raise InputError(f"{where} yields no items\n  Check `path` and `format`.")
    warnings = list(listing.warnings)
    media = "clip" if dataset.media == "clip" else "image"  # as is a video's frame
    frame = listing.frame.reindex(columns=COLUMNS, fill_value="").assign(media=media)
    extra = listing.extra.reindex(frame.index)
    frame["label"] = blank_missing(frame["label"], dataset.missing)
    if dataset.group is not None and dataset.format != "table":
        frame["group"] = extra[find_column(extra, dataset.group, f"{where}: `group`")]
    grouping = Grouping("group", dataset.group_pattern, dataset.group_within, dataset.missing)
    files = frame["path"].map(file_of) if grouping.pattern else frame["path"]
    grouping.check_pattern_matches(files, where)

    def cells(name: str) -> pd.Series:
        if name == grouping.column:
            return frame[name]
        return extra[find_column(extra, name, f"{where}: `group_within`")]

    frame["group"] = grouping.read(files, cells, where, warnings)

    renamed = _free_names(list(extra.columns), warnings)
    raters = [renamed.get(name, name) for name in listing.raters]
    extra = extra.rename(columns=renamed)
    others = [name for name in extra.columns if name not in raters]
    frame = pd.concat([frame, extra[raters + others]], axis=1).astype(str)

    for kind, columns in (("class", ["label", *raters]), ("split", ["split"])):
        frame[columns], merged = unify_spellings(frame[columns], "spellings differ", kind)
        warnings += merged[:10]
        warnings += [f"and so for {len(merged) - 10:,} more"] if len(merged) > 10 else []
    if "label" not in listing.frame:
        frame["label"] = agreed_labels(frame[raters], LabelSource())
    if dataset.findings and not unlabelled:
        frame = _with_findings(frame, listing, dataset, where, warnings)
    frame = _with_unique_items(frame, warnings)
    return frame, tuple(raters), warnings + _likely_typos(frame) + _gaps(frame, raters, unlabelled)


def _with_findings(
    frame: pd.DataFrame, listing: Listing, dataset: Dataset, where: Path, warnings: list[str]
) -> pd.DataFrame:
    if listing.raters:
        raise InputError(f"{where}: its raters give one class per item\n  Remove `findings`.")
    if listing.marks is not None:
        return marked_items(frame, listing.marks)
    try:
        return marked_items(frame, marks_of_classes(frame["label"], dataset, warnings))
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _free_names(names: list[str], warnings: list[str]) -> dict[str, str]:
    renamed = {}
    for name in names:
        if name in RESERVED or name.startswith(PREFIX):
            free = f"own_{name}"
            while free in names:
                free = f"own_{free}"
            renamed[name] = free
            warnings.append(f"the column name '{name}' is reserved, so that column is now '{free}'")
    return renamed


def _with_unique_items(frame: pd.DataFrame, warnings: list[str]) -> pd.DataFrame:
    """Sorted. Rows that are wholly alike count once; other repeats of an item get a number."""
    if not frame["item"].is_unique:
        if (copies := frame.duplicated()).any():
            warnings.append(
                f"{copies.sum():,} row(s) repeat another in every column and count once, such as "
                f"'{frame['item'][copies].iloc[0]}'"
            )
        frame = frame[~copies].sort_values(list(frame.columns), ignore_index=True)
        number = frame.groupby("item").cumcount() + 1
        if (again := number > 1).any():
            warnings.append(
                f"{again.sum():,} row(s) name a file again with other values, and are items of "
                f"their own, such as '{frame['item'][again].iloc[0]}#2'"
            )
        while (again := frame["item"].duplicated()).any():
            frame.loc[again, "item"] += "#" + number[again].astype(str)
    return frame.sort_values("item", ignore_index=True)


def _likely_typos(frame: pd.DataFrame) -> list[str]:
    """Classes spelled nearly as one that is ten times as frequent. Grades 1 and 2 are not."""
    flags = finding_flags(frame) if findings_of(frame) else None
    sizes = frame["label"].value_counts() if flags is None else flags.sum().iloc[:-1]
    counts = sizes[sizes > 0].drop("", errors="ignore").sort_index().to_dict()
    if len(counts) > MOST_CLASSES_COMPARED:
        return []
    digits = {label: re.findall(r"[0-9]+", label) for label in counts}
    warnings = []
    for label, count in counts.items():
        usual = [
            other
            for other in counts
            if counts[other] >= 10 * count and digits[other] == digits[label]
        ]
        for meant in get_close_matches(label, usual, n=1, cutoff=0.8):
            items = frame["item"][frame["label"] == label if flags is None else flags[label]]
            warnings.append(
                f"'{label}' is a {'class' if flags is None else 'finding'} of its own, with "
                f"{count:,} item(s) such as '{items.iloc[0]}'. Did you mean '{meant}'?"
            )
    return warnings


def _gaps(frame: pd.DataFrame, raters: list[str], needs_no_labels: bool) -> list[str]:
    warnings = []
    if missing := int((frame[raters] == "").sum().sum()):
        warnings.append(f"{missing:,} rating(s) are missing; a missing rating is no vote")
    if not (raters or needs_no_labels) and (unlabelled := frame["item"][frame["label"] == ""]).size:
        warnings.append(
            f"{len(unlabelled):,} item(s) have no label, such as '{unlabelled.iloc[0]}'"
        )
    if 0 < (ungrouped := (frame["group"] == "").sum()) < len(frame):
        warnings.append(f"{ungrouped:,} of {len(frame):,} items have no group, so each is its own")
    return warnings
