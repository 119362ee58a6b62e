"""The items of a split, and a match between two of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pandas as pd

K = TypeVar("K", bound=Hashable)

LAST_NUMBER = re.compile(r"(\d+)\D*$")
EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")


@dataclass(frozen=True, eq=False)
class Split:
    """A named set of items to audit.

    `items` has the text columns item, path, hash, label, group, dataset and media, with "" for
    whatever is unknown. `path` is absolute, `hash` is the file's SHA-256, and `media` is
    "image" or "clip".
    """

    name: str
    items: pd.DataFrame


class Item(NamedTuple):
    item: str
    path: str
    hash: str
    label: str
    group: str
    dataset: str
    media: str

    @property
    def name(self) -> str:
        return base_name(self.item)

    @property
    def frame(self) -> int | None:
        match = LAST_NUMBER.search(EXTENSION.sub("", self.name))
        return int(match[1]) if match else None


class Match(NamedTuple):
    """An item of the later split, `b`, and its closest match."""

    kind: str
    a: Item
    b: Item
    suspected: bool = False  # rests on a file name or an object's outline alone
    similarity: float | None = None
    frames_apart: int | None = None


def base_name(item: str) -> str:
    return item.replace("\\", "/").rpartition("/")[2]


def items_of(split: Split) -> list[Item]:
    """In order of name, so that the order of a table's rows changes no result."""
    columns = (split.items[column].tolist() for column in Item._fields)
    return sorted(map(Item._make, zip(*columns, strict=True)))


def index_by(items: Iterable[Item], key: Callable[[Item], K]) -> dict[K, list[Item]]:
    """Items by their key, without those whose key is empty."""
    index = defaultdict(list)
    for item in items:
        if value := key(item):
            index[value].append(item)
    return dict(index)
