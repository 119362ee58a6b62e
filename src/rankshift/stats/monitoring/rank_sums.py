"""Wilcoxon's rank-sum test on counts per level, with tails that hold for rare and tied values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from rankshift.stats.tallies import Floats, Ints

EDGES = 64
LEVELS = 2 * EDGES + 1  # each edge, and what lies between and around them
NORMAL_BELOW = 2.0  # a z that no decision rests on
NEWTON_STEPS, HALVINGS = 60, 30


def to_levels(values: Floats, reference: Floats) -> Ints:
    """Each value's place among the `reference`'s quantiles, or LEVELS for NaN.

    Shapes are (rows, signs). Counts per level add up over periods, which ranks would not.
    """
    levels = np.full(values.shape, LEVELS, np.intp)
    for sign, (column, known) in enumerate(zip(values.T, reference.T, strict=True)):
        if len(known := np.sort(known[~np.isnan(known)])):
            edges = np.unique(known[np.linspace(0, len(known) - 1, EDGES).round().astype(np.intp)])
            places = np.searchsorted(edges, column) + np.searchsorted(edges, column, "right")
            levels[:, sign] = np.where(np.isnan(column), LEVELS, places)
    return levels


@dataclass(frozen=True)
class RankSums:
    """Two samples as counts per level, of shape (..., levels). Results have shape (...)."""

    new: Floats
    old: Floats

    @cached_property
    def pooled(self) -> Floats:
        return self.new + self.old

    @cached_property
    def size(self) -> Floats:
        return np.maximum(self.pooled.sum(axis=-1), 2)

    @cached_property
    def new_share(self) -> Floats:
        return self.new.sum(axis=-1) / self.size

    @cached_property
    def ranks(self) -> Floats:
        """Each level's mid-rank, as a share from -0.5 to 0.5."""
        return (self.pooled.cumsum(axis=-1) - self.pooled / 2) / self.size[..., None] - 0.5

    @cached_property
    def rank_variance(self) -> Floats:
        return (self.pooled * self.ranks**2).sum(axis=-1) / (self.size - 1)

    @cached_property
    def _balance(self) -> Floats:
        return self.size * self.new_share * self.old.sum(axis=-1) / self.size

    @cached_property
    def total(self) -> Floats:
        return (self.new * self.ranks).sum(axis=-1)

    @property
    def variance(self) -> Floats:
        """Of the `total`, over all ways to split the pooled values."""
        return self._balance * self.rank_variance

    @property
    def shift(self) -> Floats:
        """The chance that a new value exceeds an old one, less 0.5. It is 0 without either."""
        return divided(self.total, self._balance)

    def z(self) -> Floats:
        """The normal deviate whose tail is the test's one-sided p. Positive if new is higher."""
        corrected = np.sign(self.total) * (np.abs(self.total) - self._widest_step() / 2).clip(0)
        z = divided(corrected, np.sqrt(self.variance))
        if (far := np.abs(z) >= NORMAL_BELOW).any():
            counts, ranks = self.pooled[far], self.ranks[far]
            z[far] = _saddlepoint(counts, ranks, self.new_share[far], corrected[far])
        return z

    def _widest_step(self) -> Floats:
        """By which swapping two neighbouring values changes the total."""
        reached = np.maximum.accumulate(np.where(self.pooled > 0, self.ranks, -1), axis=-1)
        return np.where(reached[..., :-1] > -1, np.diff(reached), 0).max(axis=-1)


def divided(top: Floats, bottom: Floats) -> Floats:
    """0 where the bottom is."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-12)


def _saddlepoint(counts: Floats, ranks: Floats, share: Floats, total: Floats) -> Floats:
    """Skovgaard's (1987) tail of a sum drawn without replacement, as Barndorff-Nielsen's r*.

    Shapes are (tests, levels) and (tests,). The saddlepoint is a logistic regression's maximum.
    """
    size = counts.sum(axis=1)
    wanted = np.column_stack([size * share, total])
    terms = np.stack([np.ones_like(ranks), ranks], axis=1)

    def logits(tilt: Floats) -> Floats:
        return tilt[:, :1] + tilt[:, 1:] * ranks

    def height(tilt: Floats) -> Floats:
        return (tilt * wanted).sum(axis=1) - (counts * np.logaddexp(0, logits(tilt))).sum(axis=1)

    tilt = np.column_stack([logit(share), np.zeros(len(share))])
    reached = start = height(tilt)
    for _ in range(NEWTON_STEPS):
        chances = expit(logits(tilt))
        slope = wanted - (terms @ (counts * chances)[..., None])[..., 0]
        curvature = (terms * (counts * chances * (1 - chances))[:, None]) @ terms.swapaxes(1, 2)
        curvature += 1e-10 * np.eye(2)
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        if ((step * slope).sum(axis=1) < 1e-6).all():
            break
        step *= np.minimum(1, 4 / (np.abs(step) / (1 + np.abs(tilt))).max(axis=1).clip(1))[:, None]
        for _ in range(HALVINGS):
            if not (is_worse := (tried := height(tilt + step)) < reached - 1e-7).any():
                break
            step[is_worse] /= 2
        tilt, reached = tilt + step, tried
    root = np.sqrt(2 * (reached - start))
    wald = np.abs(tilt[:, 1]) * np.sqrt(np.linalg.det(curvature) / (size * share * (1 - share)))
    return np.sign(total) * (root + np.log(wald / root) / root).clip(0)
