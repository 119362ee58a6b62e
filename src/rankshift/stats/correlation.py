"""How well two rankings agree. All functions take mean ranks, with models on the last axis."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from rankshift.stats.intervals import TAIL, percentile_interval
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints

EXACT_MODELS = 12
PERMUTATIONS = 100_000


def spearman(a: Floats, b: Floats) -> Floats:
    """Spearman's rho of ranks (..., models): shape (...). NaN where a ranking is all ties."""
    middle = (a.shape[-1] + 1) / 2
    return _cosine(a - middle, b - middle)


def kendall(a: Floats, b: Floats) -> float:
    """Kendall's tau-b of two rankings of shape (models,)."""
    return float(_cosine(np.sign(a[:, None] - a).ravel(), np.sign(b[:, None] - b).ravel()))


def _cosine(a: Floats, b: Floats) -> Floats:
    ab, aa, bb = (np.einsum("...m,...m->...", x, y) for x, y in ((a, b), (a, a), (b, b)))
    return safe_divide(ab, np.sqrt(aa * bb), np.nan).clip(-1, 1)


def p_t(rho: float, models: int) -> float:
    """The two-sided p value by the t approximation, as SciPy gives it."""
    if abs(rho) >= 1:
        return 0.0
    return float(2 * stdtr(models - 2, -abs(rho) * np.sqrt((models - 2) / (1 - rho**2))))


def p_permutation(a: Floats, b: Floats) -> float:
    """The two-sided permutation p value of rho for two rankings of shape (models,).

    It is exact up to EXACT_MODELS models, and a Monte Carlo estimate beyond.
    """
    models = len(a)
    x, y = (np.rint(2 * ranks).astype(np.intp) - (models + 1) for ranks in (a, b))
    sorted_ranks = sorted(tuple(sorted(ranks.tolist())) for ranks in (x, y))
    products, counts = _null_distribution(*sorted_ranks)
    extreme = counts[np.abs(products) >= abs(x @ y)].sum()
    observed = int(models > EXACT_MODELS)  # so that a Monte Carlo p value is never zero
    return float((extreme + observed) / (counts.sum() + observed))


@lru_cache(maxsize=256)
def _null_distribution(x: tuple[int, ...], y: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The values of x · y over orders of y, and how often each occurs."""
    models = len(x)
    if models > EXACT_MODELS:
        return np.unique(np.array(y)[_random_orders(models)] @ np.array(x), return_counts=True)
    # For each subset of y (a bit mask): how many pairings with x's first entries give each sum.
    max_sum = int(np.sort(np.abs(x)) @ np.sort(np.abs(y)))
    width = 2 * max_sum + 1
    by_subset = {0: np.eye(1, width, max_sum, dtype=np.int32)[0]}
    for x_rank in x:
        extended: dict[int, Ints] = {}
        for subset, counts in by_subset.items():
            for index, y_rank in enumerate(y):
                if not subset >> index & 1:
                    if (superset := subset | 1 << index) not in extended:
                        extended[superset] = np.zeros(width, dtype=np.int32)
                    up, down = max(x_rank * y_rank, 0), max(-x_rank * y_rank, 0)
                    extended[superset][up : width - down] += counts[down : width - up]
        by_subset = extended
    return np.arange(-max_sum, max_sum + 1), by_subset.popitem()[1].astype(np.int64)


@lru_cache(maxsize=2)
def _random_orders(models: int) -> Ints:
    orders = np.tile(np.arange(models, dtype=np.int16), (PERMUTATIONS, 1))
    return np.random.default_rng(0).permuted(orders, axis=1)


def interval_over_groups(rho: float, drawn: Floats, groups: int) -> tuple[float, float]:
    """The interval of rho for these models on other groups, from its value in each draw.

    Noise pulls the observed rho towards 0, and the draws further still. So the end that faces
    away from 0 reaches at least as far from rho as the other end does.
    """
    low, high = map(float, percentile_interval(drawn, groups))
    if np.isnan(low):
        return low, high
    if rho >= 0:
        return min(low, rho), min(max(high, 2 * rho - low), 1.0)
    return max(min(low, 2 * rho - high), -1.0), max(high, rho)


def has_sure_swap(first: Floats, second: Floats) -> bool:
    """Whether two models are in one order in nearly all draws of `first`, and in the other order
    in nearly all of `second`. Both hold ranks (draws, models)."""

    def surely_ahead(ranks: Floats, model: int) -> NDArray[np.bool_]:
        return (ranks[:, model, None] < ranks).mean(axis=0) >= 1 - TAIL

    models = range(first.shape[1])
    return any((surely_ahead(first, m) & surely_ahead(-second, m)).any() for m in models)


def bonett_wright(rho: float, models: int) -> tuple[float, float]:
    """The interval of rho over other models like these; none below five models or at ±1."""
    if models < 5 or not abs(rho) < 1:
        return np.nan, np.nan
    margin = ndtri(1 - TAIL) * np.sqrt((1 + rho**2 / 2) / (models - 3))
    return float(np.tanh(np.arctanh(rho) - margin)), float(np.tanh(np.arctanh(rho) + margin))


def split_half(first: Floats, second: Floats) -> tuple[float, float]:
    """The mean rho between two halves' ranks (splits, models), and its Spearman-Brown correction.

    A split in which a half ties all models counts as rho 0.
    """
    rho = spearman(first, second)
    if first.shape[-1] < 3 or np.isnan(rho).all():
        return np.nan, np.nan
    mean = float(np.nan_to_num(rho).mean())
    return mean, max(2 * mean / (1 + mean), -1.0) if mean > -1 else -1.0


def joint_ceiling(a: float, b: float) -> float:
    """The noise ceiling of rho between two targets, from each one's split-half reliability."""
    return float(np.sqrt(a * b)) if a > 0 and b > 0 else np.nan
