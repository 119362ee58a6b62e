"""Finding each image's nearest neighbour among many, without comparing every pair.

An index of short sketches proposes candidates in any orientation. The best of them are aligned on
their coarse detail, and the best of those are verified on their fine detail.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankshift.process_settings import one_blas_thread
from rankshift.stats.tallies import Ints
from rankshift.tools.audit.alignment import align
from rankshift.tools.audit.detail import (
    ORIENTATIONS,
    DetailMaps,
    Float32s,
    Int8Maps,
    kernel,
    orient,
    unit,
)

# The least correlation of fine detail between two copies of a rich image, and of a plain one.
THRESHOLDS = (0.75, 0.975)
EVIDENCE = 6.0  # in between, the least product of richness and the correlation's Fisher z
# A smooth image loses its fine detail to compression. These least correlations of coarse and
# fine detail together also make a copy.
SMOOTH_COPY = (0.992, 0.5)
MIN_COARSE_CORRELATION = 0.6  # for a candidate to be aligned on its fine detail
PROBES = 64  # cells of the index that are searched for an image
PER_CELL = 3
CANDIDATES = 12
FINALISTS = 3
SKETCH = 8
QUERY_BATCH = 4096
PAIR_BATCH = 512
INVERSE = (0, 1, 2, 3, 4, 6, 5, 7)  # of each orientation; the quarter turns undo each other
THREADS = 4  # at most; each holds a block of queries' candidates
# A sketch survives only a slight crop, so the index holds each image through several: none,
# centred, and towards each corner. Each also has its inverse, as either copy may be the cropped.
CORNER_CROPS = [(y, x, z, z) for y, x, z in product(*[(-0.035, 0.035)] * 2, (-0.06, 0.06))]
CROPS = np.array([*((0, 0, zoom, zoom) for zoom in (0, -0.12, 0.12)), *CORNER_CROPS], np.float32)

RowIndices = NDArray[np.intp]
Clusters = tuple[Ints, Ints]  # of the earlier images, and of the later ones


class Candidates(NamedTuple):
    """Earlier images that each later one may match, with the orientation and warp to try."""

    rows: RowIndices  # (images, candidates)
    orientations: RowIndices  # (images, candidates)
    warps: Float32s  # (images, candidates, 4)


class NearestMatches(NamedTuple):
    """For each later image: an earlier one, their similarity, and whether it is a copy."""

    rows: RowIndices
    similarity: Float32s
    copied: NDArray[np.bool_]


class SketchIndex:
    """An inverted-file index: k-means cells of sketches, of which a query probes the nearest."""

    def __init__(self, coarse: Int8Maps) -> None:
        # Entry i is image i // len(CROPS), seen through crop i % len(CROPS).
        self.sketches = np.empty((len(coarse) * len(CROPS), SKETCH**2), np.int8)
        for start in range(0, len(coarse), QUERY_BATCH):
            for slot, crop in enumerate(CROPS):
                sketches = np.rint(127 * _sketch(coarse[start : start + QUERY_BATCH], crop))
                self.sketches[start * len(CROPS) + slot :: len(CROPS)][:QUERY_BATCH] = sketches
        cells = int(len(self.sketches) ** 0.5)
        order = np.random.default_rng(0).permutation(len(self.sketches))
        sample = self.sketches[order[: 40 * cells]].astype(np.float32)
        self.centres = unit(sample[:cells])
        for _ in range(5):
            np.add.at(self.centres, self._cell(sample), sample)
            self.centres = unit(self.centres)
        self.members = _rows_by_value(self._cell(self.sketches), cells)

    def _cell(self, sketches: NDArray) -> RowIndices:
        parts = np.array_split(sketches, len(sketches) // QUERY_BATCH + 1)
        return np.concatenate([(part @ self.centres.T).argmax(axis=1) for part in parts])

    def propose(self, coarse: Int8Maps, apart: Clusters | None = None) -> Candidates:
        count, cells = len(coarse), len(self.centres)
        square = _sketch(coarse, CROPS[0]).reshape(count, SKETCH, SKETCH)
        views = np.stack([orient(square, inverse) for inverse in INVERSE], axis=1)
        views = views.reshape(count * ORIENTATIONS, -1)
        batches = np.split(views, range(PAIR_BATCH, len(views), PAIR_BATCH))
        nearness = ((batch @ self.centres.T).reshape(-1, ORIENTATIONS * cells) for batch in batches)
        probes = np.concatenate([_top_k(batch, PROBES) for batch in nearness])
        orientations, cell = np.divmod(probes, cells)
        view = (np.arange(count)[:, None] * ORIENTATIONS + orientations).ravel()
        scores = np.full((len(view), PER_CELL), -np.inf, np.float32)
        rows = np.zeros((len(view), PER_CELL), np.intp)
        for members, visits in zip(self.members, _rows_by_value(cell.ravel(), cells), strict=True):
            if not len(visits):
                continue
            dot_products = views[view[visits]] @ self.sketches[members].astype(np.float32).T
            if apart is not None:
                own = apart[1][view[visits] // ORIENTATIONS, None]
                dot_products[own == apart[0][members // len(CROPS)]] = -np.inf
            for slot in range(min(PER_CELL, len(members))):
                best = dot_products.argmax(axis=1)
                top = (np.arange(len(visits)), best)
                scores[visits, slot], rows[visits, slot] = dot_products[top], members[best]
                dot_products[top] = -np.inf
        best = _top_k(scores.reshape(count, -1), CANDIDATES)
        images, crops = np.divmod(np.take_along_axis(rows.reshape(count, -1), best, 1), len(CROPS))
        orientations = np.take_along_axis(orientations, best // PER_CELL, 1)
        return Candidates(images, orientations, _oriented_warps(CROPS[crops], orientations))


def closest(
    earlier: DetailMaps,
    later: DetailMaps,
    advance: Callable[[int], None] = lambda steps: None,
    apart: Clusters | None = None,
) -> NearestMatches:
    """The most similar earlier image of each later one. Blank images match nothing, and nor do
    two of the same cluster, if `apart` gives those."""
    count = len(later.blank)
    rows, similarity = np.zeros(count, np.intp), np.zeros(count, np.float32)
    copied = np.zeros(count, bool)
    usable = np.flatnonzero(~earlier.blank)
    if not len(usable) or not count:
        return NearestMatches(rows, similarity, copied)
    index = SketchIndex(earlier.coarse[usable])

    def search(start: int) -> int:
        queries = np.arange(start, min(start + QUERY_BATCH, count))
        clusters = apart and (apart[0][usable], apart[1][queries])
        candidates = index.propose(later.coarse[queries], clusters)
        barred = clusters and clusters[0][candidates.rows] == clusters[1][:, None]
        candidates = candidates._replace(rows=usable[candidates.rows])
        nearest = _verify(earlier, later.take(queries), candidates, barred)
        rows[queries], similarity[queries], copied[queries] = nearest
        return len(queries)

    # The matrices are too small for BLAS's threads to pay.
    with one_blas_thread(), ThreadPoolExecutor(min(THREADS, os.cpu_count() or 1)) as pool:
        for done in pool.map(search, range(0, count, QUERY_BATCH)):
            advance(done)
    return NearestMatches(rows, similarity, copied)


def compare(earlier: DetailMaps, later: DetailMaps) -> NearestMatches:
    """Compares each later image with the earlier one in the same row."""
    rows, orientations = np.indices((len(later.blank), ORIENTATIONS))
    no_warps = np.zeros((*rows.shape, 4), np.float32)
    return _verify(earlier, later, Candidates(rows, orientations, no_warps))


def _verify(
    earlier: DetailMaps,
    later: DetailMaps,
    candidates: Candidates,
    barred: NDArray[np.bool_] | None = None,
) -> NearestMatches:
    """The best of each image's candidates that aren't `barred`."""
    rows, orientations, _ = candidates
    coarse, warps = _aligned(later.coarse, earlier.coarse, candidates, 3)
    coarse[earlier.blank[rows] | later.blank[:, None]] = 0
    if barred is not None:
        coarse[barred] = 0
    best = _top_k(coarse, FINALISTS)
    image, slot = np.nonzero(np.take_along_axis(coarse, best, 1) >= MIN_COARSE_CORRELATION)
    pair = (image[:, None], best[image, slot][:, None])
    finalists = Candidates(rows[pair], orientations[pair], warps[pair])
    similarity = np.zeros(rows.shape, np.float32)
    similarity[pair], _ = _aligned(later.fine[image], earlier.fine, finalists, 2)

    # Two unrelated images of one blob each can be aligned well, so plain ones must agree better.
    richness = (earlier.richness[rows] + later.richness[:, None]) / 2
    copied = similarity >= np.tanh(EVIDENCE / (richness + 1e-6)).clip(*THRESHOLDS)
    copied |= (coarse >= SMOOTH_COPY[0]) & (similarity >= SMOOTH_COPY[1])
    winner = (np.arange(len(rows)), (similarity + copied).argmax(axis=1))
    return NearestMatches(rows[winner], similarity[winner], copied[winner])


def _aligned(
    fixed: Int8Maps, maps: Int8Maps, candidates: Candidates, rounds: int
) -> tuple[Float32s, Float32s]:
    rows, orientations, start = candidates
    scores, warps = np.empty(rows.shape, np.float32), np.empty_like(start)
    step = max(1, PAIR_BATCH * 256 // (rows.shape[1] * maps.shape[-1] ** 2))
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        moving = maps[rows[part]]
        for orientation in range(1, ORIENTATIONS):
            chosen = orientations[part] == orientation
            moving[chosen] = orient(moving[chosen], orientation)
        scores[part], warps[part] = align(
            fixed[part].astype(np.float32), moving.astype(np.float32), start[part], rounds
        )
    return scores, warps


def _sketch(coarse: Int8Maps, crop: Float32s) -> Float32s:
    """A few smooth samples from the middle of a map, which a slight crop hardly changes."""
    grid = np.linspace(-0.36, 0.36, SKETCH, dtype=np.float32)
    down, across = (
        kernel(crop[axis] + (1 + crop[axis + 2]) * grid, coarse.shape[-1], 1.2) for axis in (0, 1)
    )
    samples = down @ coarse.astype(np.float32) @ across.T
    fade = np.exp(-0.5 * (np.hypot(grid[:, None], grid) / 0.36) ** 4)
    return unit((samples * fade).reshape(len(coarse), -1))


def _oriented_warps(warps: Float32s, orientations: RowIndices) -> Float32s:
    """The same warps, for maps that have been flipped and turned."""
    warps = np.where((orientations & 4)[..., None] > 0, warps[..., [1, 0, 3, 2]], warps)
    warps[..., 0] *= np.where(orientations & 2, -1, 1)
    warps[..., 1] *= np.where(orientations & 1, -1, 1)
    return warps


def _top_k(scores: Float32s, count: int) -> RowIndices:
    count = min(count, scores.shape[1])
    return np.argpartition(scores, -count, axis=1)[:, -count:].copy()


def _rows_by_value(values: RowIndices, count: int) -> list[RowIndices]:
    ends = np.bincount(values, minlength=count).cumsum()
    return np.split(np.argsort(values, kind="stable"), ends[:-1])
