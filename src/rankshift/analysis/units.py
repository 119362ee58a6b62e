"""Resampling units: a dataset's groups, and its single items where no group is known."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankshift.analysis.evidence import Target
from rankshift.stats.resampling import WeightStream
from rankshift.stats.tallies import Ints


@dataclass(frozen=True)
class ResamplingUnits:
    """A target's units, numbered from 0, and where their weights come from."""

    of_part: Mapping[str, Ints]  # each row's unit
    streams: Sequence[WeightStream]
    size: int

    def overlap(self, other: "ResamplingUnits") -> bool:
        """Whether two targets have a group in common."""
        pairs = [(a, b) for a in self.streams for b in other.streams if a.key == b.key]
        return any(np.isin(a.rows, b.rows, kind="table").any() for a, b in pairs)


def text_key(text: str) -> int:
    """A number to seed with, the same in every process."""
    return zlib.crc32(text.encode(errors="replace"))


def find_units(targets: Sequence[Target]) -> dict[str, ResamplingUnits]:
    """Numbers units by name, so that row order doesn't matter and targets share their draws."""
    tables = {
        (target.name, name): pd.DataFrame({"dataset": part["dataset"], "unit": _unit_names(part)})
        for target in targets
        for name, part in target.parts.items()
    }
    everything = pd.concat(tables.values(), ignore_index=True)
    unit_ids = everything.groupby(["dataset", "unit"], sort=True).ngroup().to_numpy()
    bounds = pd.Series(unit_ids).groupby(everything["dataset"]).agg(["min", "max"])
    ends = np.cumsum([len(table) for table in tables.values()])
    parts: dict[str, dict[str, Ints]] = defaultdict(dict)
    for (target, name), numbers in zip(tables, np.split(unit_ids, ends[:-1]), strict=True):
        parts[target][name] = numbers
    return {target: _renumber(numbers, bounds) for target, numbers in parts.items()}


def _unit_names(part: pd.DataFrame) -> pd.Series:
    group, item = part["group"].astype(str), part["item"].astype(str)
    return ("g" + group).where(group != "", "i" + item)


def _renumber(parts: Mapping[str, Ints], bounds: pd.DataFrame) -> ResamplingUnits:
    used = np.unique(np.concatenate(list(parts.values())))
    streams = [
        WeightStream(text_key(str(dataset)), last - first + 1, rows)
        for dataset, first, last in bounds.itertuples()
        if len(rows := used[(first <= used) & (used <= last)] - first)
    ]
    of_part = {name: np.searchsorted(used, numbers) for name, numbers in parts.items()}
    return ResamplingUnits(of_part, streams, len(used))
