"""What an adapter is given and what it returns."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rankshift.config.data import Dataset, Fold

SIDES = {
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


@dataclass(frozen=True)
class Listing:
    """`frame` has item, path and label, and may have group and split; `extra` has the rest."""

    frame: pd.DataFrame
    extra: pd.DataFrame = field(default_factory=pd.DataFrame)
    raters: tuple[str, ...] = ()
    folds: dict[str, Fold] | None = None  # None: as the split values suggest
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Adapter:
    read: Callable[[Request], Listing]
    settings: tuple[str, ...]  # besides those that every format takes


def side_of(split: str) -> str | None:
    """'train', 'validation' or 'test' for any usual spelling, such as 'Training set'."""
    letters = re.sub(r"[\s_-]+", "", split).casefold()
    for side, spellings in SIDES.items():
        if re.fullmatch(f"({spellings})(set|data|dataset|split|images)?", letters):
            return side
    return None


def usual_folds(splits: Iterable[str]) -> dict[str, Fold]:
    """One fold if there is a training split and something to hold against it."""
    names = sorted(set(splits))
    train, validation, test = (
        tuple(name for name in names if side_of(name) == side) for side in SIDES
    )
    if not train or not (validation or test):
        return {}
    return {"0": Fold(train=train, validation=validation, test=test)}
