"""Counts per video, the metrics that follow from them, and intervals for rates per video."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from rankshift.stats.estimates import Estimates, Trials
from rankshift.stats.intervals import jackknife_terms
from rankshift.stats.metrics import ClassMetrics, ClassTerms, Formula, safe_divide
from rankshift.stats.tallies import LEFT_OUT_WEIGHT, Floats, Ints, Tally


@dataclass(frozen=True)
class Counts:
    """Each has shape (labels, videos), or (labels, weightings) once videos are summed.

    Of stages, the events are their segments. Frames count where truth and model both have them.
    """

    found: Floats
    missed: Floats
    false_alarms: Floats
    right_frames: Floats
    true_frames: Floats
    called_frames: Floats
    frames: Floats
    # Of stages only: the label's right frames as a share of their video, and its true frames.
    right_share: Floats
    true_share: Floats

    @classmethod
    def zeros(cls, labels: int, videos: int) -> Self:
        return cls(*np.zeros((len(fields(cls)), labels, videos)))

    @classmethod
    def of(cls, rates: ClassMetrics) -> Self:
        assert rates.tally.of_videos is not None
        return cls(*rates.tally.of_videos)

    def stacked(self) -> Floats:
        return np.stack([getattr(self, field.name) for field in fields(self)])

    def where(self, videos: Ints) -> Self:
        return type(self)(*self.stacked()[:, :, videos])


def _tally(counts: Floats) -> Tally:
    found, missed, false_alarms = counts[:3]
    return Tally(found, missed, false_alarms, np.full(found.shape, np.nan), of_videos=counts)


def summed_by_unit(values: Floats, units: Ints, size: int) -> Floats:
    """From shape (..., videos) to (..., size), given each video's unit."""
    sums = np.zeros((size, *values.shape[-2::-1]))
    np.add.at(sums, units, values.T)
    return np.ascontiguousarray(sums.T)


class VideoTallier:
    """Sums one model's counts under any weighting of the `size` groups that `units` (videos,)
    puts the videos in."""

    def __init__(self, counts: Counts, units: Ints, size: int) -> None:
        self._counts = summed_by_unit(counts.stacked(), units, size)

    def unweighted(self) -> Tally:
        return _tally(self._counts.sum(axis=2, keepdims=True))

    def weighted(self, weights: Floats) -> Tally:
        return _tally(self._counts @ weights.astype(np.float64, copy=False))

    def leave_one_out(self) -> Iterator[Tally]:
        yield _tally(self._counts.sum(axis=2, keepdims=True) - (1 - LEFT_OUT_WEIGHT) * self._counts)


def _pooled(parts: Callable[[Counts], tuple[Floats, Floats]], **known: float) -> Formula:
    """A ratio of sums over all labels, so that every event counts the same."""

    def terms(rates: ClassMetrics) -> ClassTerms:
        numerator, denominator = parts(Counts.of(rates))
        return ClassTerms(numerator, denominator.sum(axis=0))

    return Formula(terms, macro=False, of_videos=True, **known)  # type: ignore[arg-type]


def _precision(counts: Counts) -> tuple[Floats, Floats]:
    """0 for a model that calls nothing, as in scikit-learn."""
    calls = counts.found + counts.false_alarms
    return counts.found, calls + (calls.sum(axis=0) == 0)


def _f1(counts: Counts) -> tuple[Floats, Floats]:
    return 2 * counts.found, 2 * counts.found + counts.missed + counts.false_alarms


def _mcc(c: Counts) -> tuple[Floats, Floats]:
    """Within labels, so that knowing which are common earns nothing. 0 where nothing varies."""
    true, called = safe_divide(c.true_frames, c.frames), safe_divide(c.called_frames, c.frames)
    variances = (c.true_frames * (1 - true)).sum(axis=0), (c.called_frames * (1 - called)).sum(0)
    scale = np.sqrt((variances[0] * variances[1]).clip(0))
    covariance = np.where(scale > 0, c.right_frames - c.true_frames * called, 0)
    return covariance, np.where(scale > 0, scale, 1)[None]


FRAME_MCC = {"frame_mcc": _pooled(_mcc, minimum=-1.0, chance=0.0)}
EVENT_FORMULAS = {
    "event_f1": _pooled(_f1),
    "event_sensitivity": _pooled(lambda c: (c.found, c.found + c.missed)),
    "event_precision": _pooled(_precision),
    "frame_f1": _pooled(lambda c: (2 * c.right_frames, c.true_frames + c.called_frames)),
} | FRAME_MCC
STAGE_FORMULAS = {
    "video_accuracy": _pooled(lambda c: (c.right_share, c.true_share)),
    "segmental_f1": _pooled(_f1),
    "frame_accuracy": _pooled(lambda c: (c.right_frames, c.true_frames)),
} | FRAME_MCC


def rate_interval(
    amounts: Floats, sizes: Floats, tail: float, further_variance: float = 0, worst_rate: float = 0
) -> tuple[float, float, float]:
    """The sum of `amounts` (groups,) over that of `sizes` (groups,), and its low and high end.

    A few videos tend to hold most false alarms, and a sample that lacks them shows little spread.
    So the ends are a gamma's, and the high one allows for one more group like the worst, as Fay
    and Feuer (1997) do, or with `worst_rate` if that is more. They are NaN below two groups.
    """
    amounts, sizes = amounts[sizes > 0], sizes[sizes > 0]
    if (groups := len(sizes)) < 2:
        return (float(amounts[0] / sizes[0]) if groups else np.nan), np.nan, np.nan
    rate = float(amounts.sum() / sizes.sum())
    left_out = (amounts.sum() - amounts) / (sizes.sum() - sizes)
    variance = float(left_out.var() * (groups - 1)) + further_variance
    worst = max(float(amounts.max() / sizes.sum()), worst_rate / groups) or 1 / groups
    low = _gamma_quantile(rate, variance, tail) if rate and variance else rate
    return rate, low, _gamma_quantile(rate + worst, variance + worst**2, 1 - tail)


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    return float(gammaincinv(mean**2 / variance, share) * variance / mean)


def share_interval(hits: Floats, totals: Floats) -> tuple[float, float, float]:
    """The sum of `hits` (groups,) over that of `totals` (groups,), and its 95% interval."""
    hits, totals = hits[totals > 0], totals[totals > 0]
    if (groups := len(totals)) < 2:
        return (float(hits[0] / totals[0]) if groups else np.nan), np.nan, np.nan
    share, left_out = hits.sum() / totals.sum(), (hits.sum() - hits) / (totals.sum() - totals)
    trials = Trials(totals.sum(), groups, unseen_failure=True)
    low, high = Estimates(share[None], jackknife_terms(left_out)[None], trials=trials).interval()
    return float(share), float(low[0]), float(high[0])
