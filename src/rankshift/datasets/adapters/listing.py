"""What an adapter is given and what it returns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rankshift.config.data import Dataset, Fold
from rankshift.datasets.dropped import Dropped
from rankshift.errors import InputError, suggest

SUBSET_SPELLINGS = {
    "train": r"train|training|trn",
    "validation": r"val|valid|validate|validation|dev|development|tune|tuning",
    "test": r"test|testing|tst|holdout|heldout",
}


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    path: Path  # `dataset.path`, resolved
    root: Path  # where the images or clips are
    cache: Path | None
    unlabelled: bool = False  # no label is needed, so none may matter


class Segment(NamedTuple):
    """A stretch of a video in which the labels don't change."""

    video: str
    start: int  # the first frame
    end: int  # and the last
    labels: Sequence[str]


@dataclass(frozen=True)
class Listing:
    """`frame` has item, path and label, and may have group and split; `extra` has the rest."""

    frame: pd.DataFrame
    extra: pd.DataFrame = field(default_factory=pd.DataFrame)
    raters: tuple[str, ...] = ()
    folds: dict[str, Fold] | None = None  # None: as the split values suggest
    warnings: list[str] = field(default_factory=list)
    marks: pd.DataFrame | None = None  # a column per finding; None: as the labels say
    segments: tuple[Segment, ...] = ()  # of whole videos, each named by its path
    dropped: Sequence[Dropped] = ()  # before `frame`, in order


@dataclass(frozen=True)
class Adapter:
    read: Callable[[Request], Listing]
    settings: tuple[str, ...]  # besides those that every format takes


def letters(name: str) -> str:
    """The letters and digits in lower case, so that 'Blood - fresh' matches 'blood_fresh'."""
    return re.sub(r"[\W_]+", "", name).casefold()


def to_classes(written: pd.Series, classes: Mapping[str, str], path: Path, title: str) -> pd.Series:
    """Each label of the table at `path` as the dataset's class. `classes` is keyed by `letters`."""
    labels = written.map({label: classes.get(letters(label), "") for label in written.unique()})
    if (unknown := written[labels == ""]).size:
        cause = f"'{unknown.iloc[0]}' is no class of {title}" if unknown.iloc[0] else "has no class"
        fix = suggest(unknown.iloc[0], dict.fromkeys(classes.values()))
        raise InputError(f"{path}, row {unknown.index[0]}: {cause}\n  {fix}")
    return labels


def subset_of(split: str) -> str | None:
    """'train', 'validation' or 'test' for any usual spelling, such as 'Training set'."""
    letters = re.sub(r"[\s_-]+", "", split).casefold()
    for subset, spellings in SUBSET_SPELLINGS.items():
        if re.fullmatch(f"({spellings})(set|data|dataset|split|images)?", letters):
            return subset
    return None


def usual_folds(splits: Iterable[str]) -> dict[str, Fold]:
    """One fold if the split names include a training one and a validation or test one."""
    names = sorted(set(splits))
    train, validation, test = (
        tuple(name for name in names if subset_of(name) == subset) for subset in SUBSET_SPELLINGS
    )
    if not train or not (validation or test):
        return {}
    return {"0": Fold(train=train, validation=validation, test=test)}
