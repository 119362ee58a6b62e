"""The items that a cell trains on and is scored on, and their hashes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from rankshift.columns.marks import PREFIX, findings_of, marks_of
from rankshift.datasets.adapters.listing import Segment
from rankshift.files import content_hash
from rankshift.training.fit.job import Examples, Media


def short_hash(content: Any) -> str:
    return content_hash(content)[:24]


@dataclass(frozen=True, eq=False)
class Items:
    """Rows of manifests, with a `dataset` column, and each dataset's root folder."""

    frame: pd.DataFrame
    roots: Mapping[str, Path]
    _keys: dict[tuple[str, ...], str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return Items, (self.frame, self.roots)  # without what is cached, which would triple it

    def columns(self, *names: str) -> list[list[str]]:
        return [self.frame[name].tolist() for name in names]

    @cached_property
    def files(self) -> list[str]:
        rows = zip(*self.columns("dataset", "path"), strict=True)
        return [os.path.normpath(f"{self.roots[dataset]}/{path}") for dataset, path in rows]

    @cached_property
    def file_set(self) -> frozenset[str]:
        return frozenset(self.files)

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """Those with a column of marks. None where each item has one class."""
        return findings_of(self.frame)

    @property
    def mark_columns(self) -> list[str]:
        return [PREFIX + name for name in self.findings]

    def columns_key(self, *columns: str) -> str:
        if columns not in self._keys:
            names = [name for name in columns if name.startswith(PREFIX)]
            self._keys[columns] = short_hash([*self.columns(*columns), *names])
        return self._keys[columns]

    @property
    def named_key(self) -> str:
        """A hash of what predictions depend on: names and content, but no label."""
        return self.columns_key("item", "hash")

    @property
    def labelled_key(self) -> str:
        """A hash of what training depends on: content and labels, but no name or path."""
        return self.columns_key("hash", "label", *self.mark_columns)

    @property
    def truth_key(self) -> str:
        """A hash of what must be equal for two models' scores to be comparable."""
        return self.columns_key("item", "hash", "label", "group", *self.mark_columns)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes, or the findings, that some item has."""
        if self.findings:
            return tuple(sorted(compress(self.findings, (marks_of(self.frame) == 1).any(axis=0))))
        return tuple(sorted(set(self.frame["label"].unique()) - {""}))

    @cached_property
    def media(self) -> Media:
        return Media(tuple(map(Path, self.files)), tuple(self.frame["hash"]))

    @property
    def examples(self) -> Examples:
        marks = pd.DataFrame(marks_of(self.frame), columns=self.findings) if self.findings else None
        return Examples(self.media, tuple(self.frame["label"]), marks)


@dataclass(frozen=True, eq=False)
class TargetPart:
    """A target, or what one fold holds out of it. Items without a label are predicted too,
    so that another label source needs no inference."""

    target: str
    name: str  # the fold's, or "" for a target that is the same in every fold
    items: Items
    # What the target's cap left out: (label, dataset, items), the label "" included.
    capped: tuple[tuple[str, str, int], ...] = ()
    unlabelled: bool = False
    capped_groups: tuple[tuple[str, str, str], ...] = ()  # the (label, dataset, group) of those
    segments: tuple[Segment, ...] = ()  # if its items are the sampled frames of whole videos

    @property
    def title(self) -> str:
        return f"{self.target}.{self.name}" if self.name else self.target


@dataclass(frozen=True, eq=False)
class FoldData:
    """One fold of a source, under one label source."""

    source: str
    fold: str
    train: Items
    validation: Items
    held_out: Items
    source_classes: tuple[str, ...]
    vocabulary: str | None  # the dataset whose names the classes are; None in a label space
    is_whole_source: bool = False  # all items train, in place of a fold's

    @property
    def title(self) -> str:
        """The name of its training items in the leak audit."""
        return f"{self.source}.{self.fold} (training)"

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes to train on. Held-out labels must not even affect the head's size."""
        return tuple(sorted({*self.train.labels, *self.validation.labels}))
