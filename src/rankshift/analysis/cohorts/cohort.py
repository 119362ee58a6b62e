"""The items in one role, such as a source's training items, and those that left on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import nan
from typing import Self

import pandas as pd

from rankshift.datasets.dropped import Dropped

Group = tuple[str, str]  # a dataset, and a name within it


class Role(StrEnum):
    TRAINING = "training"
    VALIDATION = "validation"
    TARGET = "target"
    VIDEOS = "videos"  # a target's whole videos, as events or stages are scored
    PER_GROUP = "per_group"  # a target, as the yes-or-no question is asked of its groups
    UNLABELLED = "unlabelled"
    ADAPTING = "adapting"


def groups_of(items: pd.DataFrame) -> frozenset[Group]:
    """Those that are named."""
    by_dataset = items.groupby("dataset", sort=False, observed=True)["group"]
    return frozenset(
        (str(dataset), name) for dataset, names in by_dataset for name in names.unique() if name
    )


@dataclass(frozen=True)
class Loss:
    """The items that leave at one step."""

    step: str
    items: float  # NaN if only their groups are known
    groups: frozenset[Group] = frozenset()  # with any item among them
    has_ungrouped: bool = False
    detail: str = ""
    unnamed: float = 0  # further groups that leave with them. NaN if that is not known.

    @classmethod
    def of(cls, step: str, items: pd.DataFrame, detail: str = "") -> Self:
        """`items` has the columns dataset and group."""
        if items.empty:
            return cls(step, 0)
        return cls(step, len(items), groups_of(items), bool((items["group"] == "").any()), detail)

    @classmethod
    def before_the_manifest(cls, dropped: Dropped) -> Self:
        unnamed = nan if dropped.groups is None else dropped.groups
        return cls(dropped.step, dropped.items, detail=dropped.detail, unnamed=unnamed)


@dataclass(frozen=True)
class History:
    """What left, in order."""

    losses: Sequence[Loss] = ()
    is_whole: bool = False  # it begins with all that was listed
    parts_overlap: bool = False  # an item that several of a target's parts name is one item

    def then(self, *losses: Loss) -> "History":
        return History((*self.losses, *losses), self.is_whole, self.parts_overlap)


@dataclass(frozen=True)
class Cohort:
    """`items` has the columns of a target's part. Without a `fold`, it holds all folds' items."""

    role: Role
    name: str
    title: str
    items: pd.DataFrame
    history: History
    fold: str = ""
    vocabulary: str | None = None  # the dataset whose names its labels are, if any
    sizes: Sequence[int] | None = None  # the items that each row stands for, if not one

    @property
    def size(self) -> int:
        return len(self.items) if self.sizes is None else int(sum(self.sizes))

    @property
    def key(self) -> dict[str, str]:
        """The leading columns of a table's rows."""
        return {"role": self.role.value, "name": self.name, "title": self.title}
