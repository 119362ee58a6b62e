"""Weights for groups (draws and subsets), and a model's scores under them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from rankshift.stats.metrics import FORMULAS, Formula, all_metrics
from rankshift.stats.tallies import (
    FEW_GROUPS,
    VERY_MANY_GROUPS,
    AnyTallier,
    Floats,
    Ints,
    SplittingTallier,
    Tally,
    concat_tallies,
)

BLOCK = 32  # weightings per pass over the items: their sums then stay in the processor's cache
BLOCKS_AT_ONCE = 32  # whose counts go through the formulas together, as each call has its cost
SUBSETS, SUBSETS_OF_MANY_GROUPS = 6 * BLOCK, 2 * BLOCK  # of each size
CACHE_BYTES = 1.5e9  # larger weights are generated again for each model, from the same seed
# Looking up one of 65,536 quantiles is several times faster than sampling, and never gives zero.
_EXPONENTIAL = -np.log((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


@dataclass(frozen=True)
class WeightStream:
    """A source of weights for `size` groups, of which `rows` (ascending) are used.

    Streams with equal keys give a group the same weights.
    """

    key: int
    size: int
    rows: Ints


class BootstrapWeights:
    """The Bayesian bootstrap. Iterating gives exponential weights in blocks (groups, draws)."""

    def __init__(self, streams: Sequence[WeightStream], count: int, seed: int) -> None:
        self.streams, self.count, self.seed = streams, count, seed
        self.size = sum(len(stream.rows) for stream in streams)
        self._cached: list[Floats] | None = None

    @classmethod
    def plain(cls, size: int, count: int, seed: int) -> Self:
        """Weights for `size` groups of one dataset."""
        return cls([WeightStream(0, size, np.arange(size))], count, seed)

    def __iter__(self) -> Iterator[Floats]:
        if 4 * self.size * self.count > CACHE_BYTES:
            return self._blocks()
        if self._cached is None:
            self._cached = list(_merge_if_few_groups(self._blocks(), self.size))
        return iter(self._cached)

    def _blocks(self) -> Iterator[Floats]:
        generators = [np.random.default_rng([self.seed, stream.key]) for stream in self.streams]
        for start in range(0, self.count, BLOCK):
            width = min(BLOCK, self.count - start)
            pieces = []
            for generator, stream in zip(generators, self.streams, strict=True):
                raw = generator.bit_generator.random_raw((stream.size, BLOCK // 4))
                if len(stream.rows) < stream.size:
                    raw = raw[stream.rows]
                pieces.append(raw.astype("<u8", copy=False).view("<u2")[:, :width])
            yield _EXPONENTIAL.take(np.concatenate(pieces), mode="wrap")


class GroupSubsets:
    """Random subsets of the groups `present`, each with its complement, as weights of 0 and 1.

    Their sizes are 1, 2, 4, ... (of very many groups 1, 16, 256, ...) and half the groups. Columns
    run over `shape`: subset or complement, size, repeat.
    """

    def __init__(self, present: Ints, size: int, seed: Sequence[int]) -> None:
        half = len(present) // 2
        step, repeats = 1, SUBSETS if size <= 2000 else SUBSETS_OF_MANY_GROUPS
        if size > VERY_MANY_GROUPS:
            step, repeats = 4, min(repeats, BLOCK)
        self.sizes = sorted(
            {2**power for power in range(0, half.bit_length(), step)} | {half} - {0}
        )
        self.shape = (2, len(self.sizes), repeats)
        generator = np.random.default_rng(seed)
        position = np.full((size, repeats), -1, dtype=np.int32)
        for repeat in range(repeats):
            position[present, repeat] = generator.permutation(len(present))
        self._size, width = size, repeats if size <= FEW_GROUPS else BLOCK
        starts = range(0, repeats, width)
        self._positions = [np.ascontiguousarray(position[:, s : s + width]) for s in starts]

    def __iter__(self) -> Iterator[Floats]:
        if self._size <= FEW_GROUPS:
            return iter(self._merged)
        return self._blocks(np.less, np.greater_equal)

    def metrics(self, tallier: AnyTallier, formulas: Mapping[str, Formula]) -> Floats:
        """The `weighted_metrics` under these weights."""
        if not (isinstance(tallier, SplittingTallier) and tallier.splits_cheaply):
            return weighted_metrics(tallier, self, formulas)
        sides = [tallier.split(*block) for block in self._chosen]
        return _metrics((pair[side] for side in (0, 1) for pair in sides), formulas)

    @cached_property
    def _chosen(self) -> list[tuple[Floats, Ints | None]]:
        """The subsets' blocks. Those of small subsets keep only the rows of the groups in them."""
        chosen: list[tuple[Floats, Ints | None]] = []
        for block in self._blocks(np.less):
            groups = np.flatnonzero(block.any(axis=1))
            chosen.append(
                (block[groups], groups) if 2 * len(groups) < len(block) else (block, None)
            )
        return chosen

    @cached_property
    def _merged(self) -> list[Floats]:
        return list(_merge_if_few_groups(self._blocks(np.less, np.greater_equal), self._size))

    def _blocks(self, *sides: np.ufunc) -> Iterator[Floats]:
        for is_on_side in sides:
            for size in self.sizes:
                for position in self._positions:
                    yield is_on_side(position, size).astype(np.float32)


def _merge_if_few_groups(blocks: Iterator[Floats], size: int) -> Iterator[Floats]:
    """With few groups, one wide product beats many narrow ones."""
    if size > FEW_GROUPS:
        yield from blocks
    elif all_blocks := list(blocks):
        yield np.concatenate(all_blocks, axis=1, dtype=np.float64)


def weighted_metrics(
    tallier: AnyTallier,
    blocks: Iterable[Floats],
    formulas: Mapping[str, Formula] = FORMULAS,
) -> Floats:
    """Every metric under `blocks` of weights (groups, weightings): shape (metrics, weightings)."""
    return _metrics(map(tallier.weighted, blocks), formulas)


def _metrics(tallies: Iterator[Tally], formulas: Mapping[str, Formula]) -> Floats:
    scores: list[Floats] = [np.empty((len(formulas), 0))]
    while batch := list(islice(tallies, BLOCKS_AT_ONCE)):
        scores.append(all_metrics(concat_tallies(batch), formulas))
    return np.concatenate(scores, axis=1)


def half_of_each_group(groups: Ints, draws: int, seed: int) -> list[Ints]:
    """Per draw, the indices of half of each group's items, rounded down, without replacement.

    `groups` (items,) holds each item's group.
    """
    generator = np.random.default_rng(seed)
    sizes = np.bincount(groups)
    ordered = np.sort(groups)
    taken = np.arange(len(groups)) - (sizes.cumsum() - sizes)[ordered] < sizes[ordered] // 2
    return [np.lexsort((generator.random(len(groups)), groups))[taken] for _ in range(draws)]
