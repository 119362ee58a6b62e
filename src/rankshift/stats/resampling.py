"""Weights for groups (draws and subsets), and a model's scores under them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rankshift.stats.metrics import METRICS, all_metrics
from rankshift.stats.tallies import FEW_GROUPS, Floats, Ints, Tallier

BLOCK = 32  # weightings per pass over the items: their sums then stay in the processor's cache
KEPT_BYTES = 1.5e9  # larger weights are made again for each model, the same each time
# Looking up one of 65,536 quantiles is several times faster than sampling, and never gives zero.
_EXPONENTIAL = -np.log((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


@dataclass(frozen=True)
class Stream:
    """The groups `rows` (ascending) of a population of `size`. Equal keys get equal weights."""

    key: int
    size: int
    rows: Ints


class Draws:
    """The Bayesian bootstrap: exponential weights, in blocks of shape (groups, draws)."""

    def __init__(self, streams: Sequence[Stream], count: int, seed: int) -> None:
        self.streams, self.count, self.seed = streams, count, seed
        self.size = sum(len(stream.rows) for stream in streams)
        self._kept: list[Floats] | None = None

    @classmethod
    def plain(cls, size: int, count: int, seed: int) -> "Draws":
        return cls([Stream(0, size, np.arange(size))], count, seed)

    def __iter__(self) -> Iterator[Floats]:
        if 4 * self.size * self.count > KEPT_BYTES:
            return self._make()
        if self._kept is None:
            self._kept = list(_widened(self._make(), self.size))
        return iter(self._kept)

    def _make(self) -> Iterator[Floats]:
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


class Subsets:
    """Random subsets of the groups `present`, each with its complement, as weights of 0 and 1.

    Their sizes are 1, 2, 4, ... and half the groups. Columns run over `shape`: subset or
    complement, size, repeat.
    """

    def __init__(self, present: Ints, size: int, seed: Sequence[int]) -> None:
        half = len(present) // 2
        self.sizes = sorted({2**power for power in range(half.bit_length())} | {half} - {0})
        self.shape = (2, len(self.sizes), 6 * BLOCK if size <= 2000 else 2 * BLOCK)
        generator = np.random.default_rng(seed)
        self._turn = np.full((size, self.shape[2]), -1, dtype=np.int32)
        for repeat in range(self.shape[2]):
            self._turn[present, repeat] = generator.permutation(len(present))

    def __iter__(self) -> Iterator[Floats]:
        return _widened(self._make(), len(self._turn))

    def _make(self) -> Iterator[Floats]:
        width = self.shape[2] if len(self._turn) <= FEW_GROUPS else BLOCK
        for inside in (True, False):
            for size in self.sizes:
                for start in range(0, self.shape[2], width):
                    turn = self._turn[:, start : start + width]
                    yield ((turn < size) == inside).astype(np.float32)


def _widened(blocks: Iterator[Floats], size: int) -> Iterator[Floats]:
    """With few groups, one wide product beats many narrow ones."""
    if size > FEW_GROUPS:
        yield from blocks
    elif listed := list(blocks):
        yield np.concatenate(listed, axis=1, dtype=np.float64)


def scores_under(tallier: Tallier, blocks: Iterable[Floats]) -> Floats:
    """Every metric under every weighting: shape (metrics, weightings)."""
    scores = [all_metrics(tallier.weigh(block)) for block in blocks]
    return np.concatenate([np.empty((len(METRICS), 0)), *scores], axis=1)


def half_of_each_group(groups: Ints, draws: int, seed: int) -> list[Ints]:
    """Draws of half of every group's items, rounded down, without replacement."""
    generator = np.random.default_rng(seed)
    sizes = np.bincount(groups)
    ordered = np.sort(groups)
    taken = np.arange(len(groups)) - (sizes.cumsum() - sizes)[ordered] < sizes[ordered] // 2
    return [np.lexsort((generator.random(len(groups)), groups))[taken] for _ in range(draws)]
