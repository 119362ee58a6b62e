"""How `compare` is to read its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rankshift.columns.options import ColumnOptions
from rankshift.datasets.spaces import LabelSpace

GivenDraws = Sequence[Sequence[int]]


@dataclass(frozen=True)
class InputSettings:
    """`rankshift.compare` documents each setting."""

    columns: ColumnOptions = field(default_factory=ColumnOptions)
    space: LabelSpace | None = None
    group: str | None = None
    group_pattern: str | None = None
    group_within: str | None = None
    fold: str | None = None
    subgroups: Sequence[str] = ()
    final: Sequence[str] = ()
    held_out: str | None = None
    datasets: Mapping[str, str] = field(default_factory=dict)
    draws: Mapping[str, GivenDraws | Path | str] = field(default_factory=dict)
    skip_faulty: bool = False
    images: Mapping[str, Path] = field(default_factory=dict)  # a folder by target, for the report
    unlabelled: bool = False  # the truths only list the items, and any labels go unread

    @property
    def extra_columns(self) -> list[str]:
        """The truth's columns that are kept beside the items, labels and groups."""
        return [*self.subgroups, *filter(None, [self.fold])]

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, [self.group, self.group_within]), *self.extra_columns]
