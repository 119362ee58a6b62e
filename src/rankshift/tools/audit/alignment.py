"""Registering one detail map to another, to undo a crop, and measuring their correlation."""

from functools import cache

import numpy as np

from rankshift.tools.audit.detail import Float32s, centres, kernel, resample, unit, window

RADIUS = 0.40
WIDTH = 0.65  # pixels; every sample is smoothed alike, wherever it falls between pixels
STEPS = 512  # positions across the picture at which weights are tabulated
# The largest shift, as a share of the side, and the largest change of scale: down, then across.
LIMITS = np.array([0.09, 0.09, 0.26, 0.26], np.float32)


def align(
    fixed: Float32s, moving: Float32s, start: Float32s, rounds: int
) -> tuple[Float32s, Float32s]:
    """The correlation of each pair after the best shift and stretch, and that warp.

    `fixed` is (images, size, size), `moving` is (images, candidates, size, size), and warps
    are (images, candidates, 4), in the order of LIMITS. This is Lucas and Kanade's method.
    """
    count, candidates, size, _ = moving.shape
    grid, weight, kernels = _sampling(size)
    target = resample(fixed, kernel(grid, size, WIDTH))
    down, across = np.gradient(target, 1 / size, axis=(1, 2))
    jacobian = np.stack([down, across, down * grid[:, None], across * grid], axis=1) * weight
    target = (target * weight).reshape(count, 1, -1)
    jacobian = jacobian.reshape(count, 4, -1) / np.sqrt(np.vecdot(target, target) + 1e-9)[..., None]
    target = unit(target)
    hessian = jacobian @ jacobian.mT + np.float32(1e-2) * np.eye(4, dtype=np.float32)
    solve = jacobian.mT @ np.linalg.inv(hessian)

    def warped(warp: Float32s) -> Float32s:
        positions = warp[..., :2, None] + (1 + warp[..., 2:, None]) * grid
        weights = kernels[np.rint((positions + 0.5) * STEPS).astype(np.intp).clip(0, STEPS)]
        samples = weights[:, :, 0] @ moving @ weights[:, :, 1].mT
        return unit((samples * weight).reshape(count, candidates, -1))

    warp = start
    for _ in range(rounds):
        warp = (warp + (target - warped(warp)) @ solve).clip(-LIMITS, LIMITS)
    return np.vecdot(warped(warp), target), warp


@cache
def _sampling(size: int) -> tuple[Float32s, Float32s, Float32s]:
    """The positions that are compared, their weights, and the kernels for any position."""
    kept = abs(centres(size)) < RADIUS + 0.02
    kernels = kernel(np.linspace(-0.5, 0.5, STEPS + 1, dtype=np.float32), size, WIDTH)
    return centres(size)[kept], window(size, RADIUS)[np.ix_(kept, kept)], kernels
