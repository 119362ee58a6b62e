"""Finding each picture's closest match among many, without comparing every pair.

An index of short sketches proposes candidates in any orientation. The best of them are aligned on
their coarse detail, and the best of those are judged on their fine detail.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from rankshift.leaks.alignment import align
from rankshift.leaks.detail import (
    ORIENTATIONS,
    Details,
    Floats,
    Maps,
    kernel,
    orient,
    unit,
)

# The least correlation of fine detail between two copies of a rich picture, and of a plain one.
THRESHOLDS = (0.75, 0.975)
EVIDENCE = 6.0  # in between, the least product of richness and the correlation's Fisher z
# A smooth picture loses its fine detail to compression. These least correlations of coarse and
# fine detail together also make a copy.
SMOOTH_COPY = (0.992, 0.5)
PROMISING = 0.6  # the least correlation of coarse detail that is worth a closer look
PROBES = 64  # cells of the index that are searched for a picture
PER_CELL = 3
CANDIDATES = 12
FINALISTS = 3
SKETCH = 8
QUERIES = 4096
PAIRS = 512
THREADS = 4  # at most; each holds a block of queries' candidates
# A sketch survives only a slight crop, so the index holds each picture through several: none,
# centred, and towards each corner. Each also has its inverse, as either copy may be the cropped.
CROPS = np.array(
    [
        (0, 0, 0, 0),
        *((0, 0, zoom, zoom) for zoom in (-0.12, 0.12)),
        *((y, x, zoom, zoom) for y, x, zoom in product(*[(-0.035, 0.035)] * 2, (-0.06, 0.06))),
    ],
    np.float32,
)

Rows = NDArray[np.intp]


class Closest(NamedTuple):
    """For each later picture: an earlier one, their similarity, and whether it is a copy."""

    rows: Rows
    similarity: Floats
    copied: NDArray[np.bool_]


class Index:
    """Sketches in cells of similar ones (k-means), of which a search visits only the nearest."""

    def __init__(self, coarse: Maps) -> None:
        # Entry i is picture i // len(CROPS), seen through crop i % len(CROPS).
        self.sketches = np.empty((len(coarse) * len(CROPS), SKETCH**2), np.int8)
        for start in range(0, len(coarse), QUERIES):
            for place, crop in enumerate(CROPS):
                sketches = np.rint(127 * _sketch(coarse[start : start + QUERIES], crop))
                self.sketches[start * len(CROPS) + place :: len(CROPS)][:QUERIES] = sketches
        cells = int(len(self.sketches) ** 0.5)
        order = np.random.default_rng(0).permutation(len(self.sketches))
        sample = self.sketches[order[: 40 * cells]].astype(np.float32)
        self.centres = unit(sample[:cells])
        for _ in range(5):
            np.add.at(self.centres, self._cell(sample), sample)
            self.centres = unit(self.centres)
        self.members = _rows_by_value(self._cell(self.sketches), cells)

    def _cell(self, sketches: NDArray) -> Rows:
        parts = np.array_split(sketches, len(sketches) // QUERIES + 1)
        return np.concatenate([(part @ self.centres.T).argmax(axis=1) for part in parts])

    def propose(self, coarse: Maps) -> tuple[Rows, Rows, Floats]:
        """Rows (pictures, candidates), and the orientation and warp in which each may match."""
        count, cells = len(coarse), len(self.centres)
        square = _sketch(coarse, CROPS[0]).reshape(count, SKETCH, SKETCH)
        views = np.stack([orient(square, _undo(way)) for way in range(ORIENTATIONS)], axis=1)
        views = views.reshape(count * ORIENTATIONS, -1)
        probes = np.concatenate(
            [
                _best((part @ self.centres.T).reshape(-1, ORIENTATIONS * cells), PROBES)
                for part in np.split(views, range(PAIRS, len(views), PAIRS))
            ]
        )
        ways, cell = np.divmod(probes, cells)
        view = (np.arange(count)[:, None] * ORIENTATIONS + ways).ravel()
        scores = np.full((len(view), PER_CELL), -np.inf, np.float32)
        rows = np.zeros((len(view), PER_CELL), np.intp)
        for members, visits in zip(self.members, _rows_by_value(cell.ravel(), cells), strict=True):
            if not len(visits):
                continue
            alike = views[view[visits]] @ self.sketches[members].astype(np.float32).T
            for place in range(min(PER_CELL, len(members))):
                best = alike.argmax(axis=1)
                found = (np.arange(len(visits)), best)
                scores[visits, place], rows[visits, place] = alike[found], members[best]
                alike[found] = -np.inf
        best = _best(scores.reshape(count, -1), CANDIDATES)
        pictures, crops = np.divmod(_pick(rows.reshape(count, -1), best), len(CROPS))
        ways = _pick(ways, best // PER_CELL)
        return pictures, ways, _oriented_warps(CROPS[crops], ways)


def closest(
    earlier: Details, later: Details, advance: Callable[[int], None] = lambda steps: None
) -> Closest:
    """The most similar earlier picture of each later one. Blank pictures match nothing."""
    count = len(later.blank)
    found = Closest(np.zeros(count, np.intp), np.zeros(count, np.float32), np.zeros(count, bool))
    usable = np.flatnonzero(~earlier.blank)
    if not len(usable) or not count:
        return found
    index = Index(earlier.coarse[usable])

    def search(start: int) -> int:
        queries = np.arange(start, min(start + QUERIES, count))
        proposed, ways, warps = index.propose(later.coarse[queries])
        found.rows[queries], found.similarity[queries], found.copied[queries] = _judge(
            earlier, later.take(queries), usable[proposed], ways, warps
        )
        return len(queries)

    # The matrices are too small for BLAS's own threads to pay.
    with threadpool_limits(1), ThreadPoolExecutor(min(THREADS, os.cpu_count() or 1)) as pool:
        for done in pool.map(search, range(0, count, QUERIES)):
            advance(done)
    return found


def compare(earlier: Details, rows: Rows, later: Details) -> Closest:
    """Judges each later picture against one given row of the earlier ones."""
    ways = np.tile(np.arange(ORIENTATIONS), (len(rows), 1))
    still = np.zeros((*ways.shape, 4), np.float32)
    return _judge(earlier, later, np.broadcast_to(rows[:, None], ways.shape), ways, still)


def _judge(earlier: Details, later: Details, rows: Rows, ways: Rows, start: Floats) -> Closest:
    """The best of each picture's candidates."""
    rough, warps = _aligned(later.coarse, earlier.coarse, rows, ways, start, 3)
    rough[earlier.blank[rows] | later.blank[:, None]] = 0
    best = _best(rough, FINALISTS)
    picture, place = np.nonzero(_pick(rough, best) >= PROMISING)
    pair = (picture[:, None], best[picture, place][:, None])
    fine, _ = _aligned(later.fine[picture], earlier.fine, rows[pair], ways[pair], warps[pair], 2)
    similarity = np.zeros(rows.shape, np.float32)
    similarity[pair] = fine

    # Two unrelated pictures of one blob each can be aligned well, so plain ones must agree better.
    richness = (earlier.richness[rows] + later.richness[:, None]) / 2
    copied = similarity >= np.tanh(EVIDENCE / (richness + 1e-6)).clip(*THRESHOLDS)
    copied |= (rough >= SMOOTH_COPY[0]) & (similarity >= SMOOTH_COPY[1])
    winner = (np.arange(len(rows)), (similarity + copied).argmax(axis=1))
    return Closest(rows[winner], similarity[winner], copied[winner])


def _aligned(
    fixed: Maps, maps: Maps, rows: Rows, ways: Rows, start: Floats, rounds: int
) -> tuple[Floats, Floats]:
    scores, warps = np.empty(rows.shape, np.float32), np.empty_like(start)
    step = max(1, PAIRS * 256 // (rows.shape[1] * maps.shape[-1] ** 2))
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        moving = maps[rows[part]]
        for way in range(1, ORIENTATIONS):
            chosen = ways[part] == way
            moving[chosen] = orient(moving[chosen], way)
        scores[part], warps[part] = align(
            fixed[part].astype(np.float32), moving.astype(np.float32), start[part], rounds
        )
    return scores, warps


def _sketch(coarse: Maps, crop: Floats) -> Floats:
    """A few smooth samples from the middle of a map, which a slight crop hardly changes."""
    grid = np.linspace(-0.36, 0.36, SKETCH, dtype=np.float32)
    down, across = (
        kernel(crop[axis] + (1 + crop[axis + 2]) * grid, coarse.shape[-1], 1.2) for axis in (0, 1)
    )
    samples = down @ coarse.astype(np.float32) @ across.T
    fade = np.exp(-0.5 * (np.hypot(grid[:, None], grid) / 0.36) ** 4)
    return unit((samples * fade).reshape(len(coarse), -1))


def _oriented_warps(warps: Floats, ways: Rows) -> Floats:
    """The same warps, for maps that have been flipped and turned."""
    warps = np.where((ways & 4)[..., None] > 0, warps[..., [1, 0, 3, 2]], warps)
    warps[..., 0] *= np.where(ways & 2, -1, 1)
    warps[..., 1] *= np.where(ways & 1, -1, 1)
    return warps


def _undo(way: int) -> int:
    """The inverse orientation: the two quarter turns undo each other, the rest themselves."""
    return {5: 6, 6: 5}.get(way, way)


def _best(scores: Floats, count: int) -> Rows:
    count = min(count, scores.shape[1])
    return np.argpartition(scores, -count, axis=1)[:, -count:].copy()


def _pick(values: NDArray, columns: Rows) -> NDArray:
    return np.take_along_axis(values, columns, axis=1)


def _rows_by_value(values: Rows, count: int) -> list[Rows]:
    ends = np.bincount(values, minlength=count).cumsum()
    return np.split(np.argsort(values, kind="stable"), ends[:-1])
