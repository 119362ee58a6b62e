"""The items of a split, and a match between two of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pandas as pd

Key = TypeVar("Key", bound=Hashable)

LAST_NUMBER = re.compile(r"(\d+)\D*$")
EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,4}$")


@dataclass(frozen=True, eq=False)
class Split:
    """`items` has the text columns of `Item`, with "" for whatever is unknown.

    `path` is absolute, `hash` is the file's SHA-256, and `media` is "image" or "clip".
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
        found = LAST_NUMBER.search(EXTENSION.sub("", self.name))
        return int(found[1]) if found else None


class Match(NamedTuple):
    """An item of the later split, `b`, and its closest match."""

    kind: str
    a: Item
    b: Item
    suspected: bool = False  # rests on a file name, with no image to confirm it
    similarity: float | None = None
    frames_apart: int | None = None


def base_name(item: str) -> str:
    return item.replace("\\", "/").rpartition("/")[2]


def items_of(split: Split) -> list[Item]:
    """In order of name, so that the order of a table's rows changes no result."""
    columns = (split.items[column].tolist() for column in Item._fields)
    return sorted(map(Item._make, zip(*columns, strict=True)))


def index_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Items by their key, without those whose key is empty."""
    found = defaultdict(list)
    for item in items:
        if value := key(item):
            found[value].append(item)
    return dict(found)
