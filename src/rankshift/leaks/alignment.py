"""Laying one map of detail over another, to undo a crop, and measuring how well they agree."""

from functools import cache

import numpy as np

from rankshift.leaks.detail import Floats, centres, kernel, resample, unit, window

RADIUS = 0.40
WIDTH = 0.65  # pixels; every sample is smoothed alike, wherever it falls between pixels
STEPS = 512  # positions across the picture at which weights are tabulated
# The largest shift, as a share of the side, and the largest change of scale: down, then across.
LIMITS = np.array([0.09, 0.09, 0.26, 0.26], np.float32)


def align(fixed: Floats, moving: Floats, start: Floats, rounds: int) -> tuple[Floats, Floats]:
    """The correlation of each pair after the best shift and stretch, and that warp.

    `fixed` is (pictures, side, side), `moving` is (pictures, candidates, side, side), and warps
    are (pictures, candidates, 4), in the order of LIMITS. This is Lucas and Kanade's method.
    """
    count, candidates, side, _ = moving.shape
    grid, weight, table = _sampling(side)
    target = resample(fixed, kernel(grid, side, WIDTH))
    down, across = np.gradient(target, 1 / side, axis=(1, 2))
    slopes = np.stack([down, across, down * grid[:, None], across * grid], axis=1) * weight
    target = (target * weight).reshape(count, 1, -1)
    slopes = slopes.reshape(count, 4, -1) / np.sqrt(np.vecdot(target, target) + 1e-9)[..., None]
    target = unit(target)
    curvature = slopes @ slopes.mT + np.float32(1e-2) * np.eye(4, dtype=np.float32)
    solve = slopes.mT @ np.linalg.inv(curvature)

    def read(warp: Floats) -> Floats:
        positions = warp[..., :2, None] + (1 + warp[..., 2:, None]) * grid
        weights = table[np.rint((positions + 0.5) * STEPS).astype(np.intp).clip(0, STEPS)]
        seen = weights[:, :, 0] @ moving @ weights[:, :, 1].mT
        return unit((seen * weight).reshape(count, candidates, -1))

    warp = start
    for _ in range(rounds):
        warp = (warp + (target - read(warp)) @ solve).clip(-LIMITS, LIMITS)
    return np.vecdot(read(warp), target), warp


@cache
def _sampling(side: int) -> tuple[Floats, Floats, Floats]:
    """The positions that are compared, their weights, and the kernels for any position."""
    kept = abs(centres(side)) < RADIUS + 0.02
    table = kernel(np.linspace(-0.5, 0.5, STEPS + 1, dtype=np.float32), side, WIDTH)
    return centres(side)[kept], window(side, RADIUS)[np.ix_(kept, kept)], table
