"""Several models' scores on the same groups: their intervals, and all comparisons at once."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from rankshift.stats.intervals import (
    LEVEL,
    TAIL,
    TIED,
    effective_dof,
    effective_size,
    logit_interval,
    proportion_interval,
    welch_dof,
)
from rankshift.stats.metrics import safe_divide
from rankshift.stats.tallies import Floats, Ints, Mask

SLACK = ndtri(0.8)  # standard errors, for a power of 80%
GROWTH = np.geomspace(1.05, 1000, 140)  # factors on the number of groups that a forecast tries


@dataclass(frozen=True)
class Differences:
    """Differences of scores, with all that their intervals rest on. Arrays have one shape."""

    value: Floats
    group_variance: Floats
    group_dof: Floats
    seed_variance: Floats
    seed_term: Floats  # the seeds' variance² / dof, summed over both models
    unseen_error: Floats  # what one more failure, of a kind that the sample lacks, would cost

    def __getitem__(self, index: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[index] for f in fields(self)})

    @property
    def variance(self) -> Floats:
        return self.group_variance + self.seed_variance

    @property
    def dof(self) -> Floats:
        return welch_dof(self.variance, self.group_variance**2 / self.group_dof + self.seed_term)

    def half_width(self, tail: ArrayLike) -> Floats:
        """How far the true difference may lie on one side, but for the chance `tail`."""
        return -stdtrit(self.dof, tail) * self._error(ndtri(tail))

    def p_value(self) -> Floats:
        """Two-sided: the level at which the interval just reaches zero. Found by bisection."""
        low, high, dof = np.zeros_like(self.value), np.full_like(self.value, 37), self.dof
        for _ in range(36):
            z = (low + high) / 2
            excluded = stdtr(dof, -safe_divide(np.abs(self.value), self._error(z))) < ndtr(-z)
            low, high = np.where(excluded, z, low), np.where(excluded, high, z)
        return 2 * ndtr(-low)

    def _error(self, z: Floats) -> Floats:
        # Rare failures skew the estimate, and the variance of a sample without them is too
        # small. As in a Cornish-Fisher expansion, that matters more further out in the tail.
        return np.sqrt(self.variance + (self.unseen_error * z / 6) ** 2)

    def with_more_groups(self, factor: Floats) -> Self:
        """As if there were `factor` times as many groups, with the same differences and seeds."""
        return replace(
            self,
            group_variance=self.group_variance / factor,
            group_dof=self.group_dof * factor,
            unseen_error=self.unseen_error / factor,
        )


@dataclass(frozen=True)
class Leads:
    """Each model's score minus one model's. Arrays have shape (models,)."""

    value: Floats
    high: Floats  # the one-sided 95% bound
    ahead: Mask  # beyond noise, allowing for the number of comparisons
    unreliable: Mask
    # Amounts of further data (steps,), and the low and high bounds (steps, models) that each
    # would give four times in five.
    forecast: Callable[[], tuple[Floats, Floats, Floats]]
    too_few: bool  # the data can't show their own spread, so no bound counts


class Intervals(Protocol):
    """Scores (models,) with intervals over so many groups, however they were estimated."""

    @property
    def value(self) -> Floats: ...
    @property
    def groups(self) -> int: ...
    @property
    def unreliable(self) -> Mask: ...
    def interval(self, tail: float = TAIL) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True)
class Trials:
    """What a proportion is a share of, per model or for all: items, and the groups they lie in."""

    items: Floats | float
    groups: Floats | float
    # Whether the low end allows for one more group in which a third of the items fail. With many
    # classes that would swamp each one's specificity, as errors are spread over them all.
    unseen_failure: bool = False

    @property
    def per_model(self) -> bool:
        return np.ndim(self.items) > 0


@dataclass
class _PowerSums:
    """Sums over groups of products of two models' jackknife terms a and b: (models, models)."""

    ab: Floats
    aaab: Floats
    aabb: Floats


def _power_sums(terms: Floats) -> _PowerSums:
    sums = _PowerSums(*np.zeros((3, len(terms), len(terms))))
    for start in range(0, terms.shape[1], 2**15):
        block = terms[:, start : start + 2**15].astype(np.float64)
        squares = block * block
        sums.ab += block @ block.T
        sums.aaab += (squares * block) @ block.T
        sums.aabb += squares @ squares.T
    return sums


class Estimates:
    """Scores `value` (models,) between `minimum` and 1, from `jackknife_terms` (models, groups).

    Args:
        seed_variance: Of each model's mean over seeds; 0 for one seed.
        seeds: How many each model has.
        trials: Given if the scores are plain proportions.
        group_effect: About how far one group can move a score by failing in one class.
        skewed: Whether one group may carry much of a difference, as with two classes, where no
            mean over classes evens that out.
        either_way: Whether a group that the sample lacks may as well raise a score by as much.
        unreliable: The models whose jackknife can't show how their score varies.
    """

    def __init__(
        self,
        value: Floats,
        terms: Floats,
        *,
        minimum: float = 0.0,
        seed_variance: Floats | float = 0.0,
        seeds: Ints | int = 1,
        trials: Trials | None = None,
        group_effect: float = 0.0,
        skewed: bool = False,
        either_way: bool = False,
        unreliable: Mask | bool = False,
    ) -> None:
        self.value, self.minimum, self.groups = value, minimum, terms.shape[1]
        self.seed_variance = np.full(len(value), seed_variance, dtype=np.float64)
        self.seeds = np.full(len(value), seeds)
        self.trials, self.group_effect, self.skewed = trials, group_effect, skewed
        self.either_way = either_way
        self._sums = _power_sums(terms)
        self.group_variance = np.diag(self._sums.ab)
        # Wilson's interval has a width even where no variation shows.
        constant = (self.group_variance <= TIED**1.5) & (trials is None)
        fewest = np.minimum(self.groups, trials.groups if trials else self.groups)
        self.unreliable: Mask = constant | unreliable | (fewest < 2)

    def interval(self, tail: float = TAIL) -> tuple[Floats, Floats]:
        """Low and high (models,), each missed with the chance `tail`. NaN below two groups."""
        if self.groups < 2:
            return np.full(len(self.value), np.nan), np.full(len(self.value), np.nan)
        variance = self.group_variance + self.seed_variance
        if self.trials is None:
            group_dof = effective_dof(self.group_variance, np.diag(self._sums.aabb), self.groups)
            dof = welch_dof(variance, self.group_variance**2 / group_dof + self._seed_term)
            low, high = logit_interval(self.value, variance, dof, self.minimum, tail)
            # Near 1, a sample may lack the one kind of failure that the population has.
            low = self.value - np.hypot(self.value - low, self.group_effect / 3)
            if self.either_way:
                high = (self.value + np.hypot(high - self.value, self.group_effect / 3)).clip(max=1)
            return low.clip(self.minimum), high
        group_dof = np.maximum(np.subtract(self.trials.groups, 1.0), 1)
        dof = welch_dof(variance, self.group_variance**2 / group_dof + self._seed_term)
        dof = np.where(variance > TIED, dof, group_dof)
        items, groups = self.trials.items, self.trials.groups
        low, high = proportion_interval(self.value, variance, items, groups, dof, tail)
        if self.trials.unseen_failure:  # Wilson's covers where each group is one item
            allowance = np.where(np.greater(items, groups), 1 / (3 * np.maximum(groups, 1)), 0)
            low = (self.value - np.hypot(self.value - low, allowance)).clip(0)
        return low, high

    def strict_interval(self, tail: float) -> tuple[Floats, Floats]:
        """As `interval`, for a claim that rests on the low end alone.

        A kind of group that a sample lacks with the chance `tail` is due -ln(tail) times in it.
        The low end allows for that many more, each of which fails in a third of one class.
        """
        low, high = self.interval(tail)
        unseen = 0 if self.trials else -np.log(tail) * self.group_effect / 3
        return (self.value - np.hypot(self.value - low, unseen)).clip(self.minimum), high

    @cached_property
    def differences(self) -> Differences:
        """The row's score minus the column's: (models, models)."""
        value = self.value[:, None] - self.value
        variance = _pairwise_variance(self._sums.ab)
        # The sum of (a - b)⁴, by the binomial theorem.
        one_side = np.diag(self._sums.aabb)[:, None] - 4 * self._sums.aaab + 3 * self._sums.aabb
        effective = effective_dof(variance, one_side + one_side.T, self.groups)
        hidden = self._hidden_variance
        # An unseen failure is about as large as the seen ones, but a sample may show next to none.
        error = np.maximum(1 - self.value, self.group_effect / 20)
        return Differences(
            value=np.where(np.abs(value) <= TIED, 0, value),
            group_variance=variance + (hidden[:, None] + hidden) * (1 - self._same),
            # Satterthwaite's alone overcorrect, as a group that inflates the variance lowers them.
            group_dof=effective if self.skewed else np.sqrt(effective * max(self.groups - 1, 1)),
            seed_variance=(self.seed_variance[:, None] + self.seed_variance) * (1 - self._same),
            seed_term=self._seed_term[:, None] + self._seed_term,
            unseen_error=np.minimum(self.group_effect, np.maximum(error[:, None], error)),
        )

    @cached_property
    def unreliable_pairs(self) -> Mask:
        """Either score is unreliable, or their difference is the same in every group."""
        unvaried = self.differences.group_variance <= TIED**1.5
        return unvaried | self.unreliable | self.unreliable[:, None]

    def margin(self, families: int | None = None) -> Floats:
        """Half the width of each difference's interval: shape (models, models).

        It holds for one pair alone, or, given `families`, for all pairs at once on that many
        targets.
        """
        if self.groups < 2:
            return np.full(self._same.shape, np.nan)
        if families not in self._margins:
            tail = TAIL if families is None else self.tail_for_all_pairs(families)
            self._margins[families] = self.differences.half_width(tail)
        return self._margins[families]

    def tail_for_all_pairs(self, families: int) -> float:
        """The one-sided tail per pair, for 95% over all pairs on `families` targets (Šidák).

        Max-t would be narrower, but trusts correlations that a few groups estimate too high.
        """
        pairs = max(len(self.value) * (len(self.value) - 1) / 2, 1)
        return (1 - LEVEL ** (1 / (pairs * families))) / 2

    def tail_for_any_pick(self, families: int) -> float:
        """The tail that bounds one model's lead over all others at once, on `families` targets."""
        return (1 - LEVEL) / (max(len(self.value) - 1, 1) * families)

    @cached_property
    def largest_leads(self) -> Floats:
        """How far the row's model may be ahead of the column's, whichever the data make one pick:
        a one-sided 95% bound, (models, models)."""
        pairs = self.differences
        bounds = pairs.value + pairs.half_width(self.tail_for_any_pick(1))
        return bounds * (1 - self._same)

    def beats(self, families: int = 1) -> Mask:
        """Whether the row's model is surely better than the column's: (models, models).

        The 95% level holds for all pairs at once, on `families` targets. An unreliable
        interval separates nothing.
        """
        return (self.differences.value > self.margin(families)) & ~self.unreliable_pairs

    def leads_over(self, model: int, targets: int, selecting: int) -> Leads:
        """Further data are groups.

        Args:
            targets: On how many targets the model is judged.
            selecting: How many targets helped to pick it, if this is one of them; otherwise 0.
        """
        leads, too_few = self.differences[:, model], self.groups < 2
        # It is enough that the bound holds against the truly best rival. But a model that these
        # data picked could be any, so that rival's bounds must hold against all (Hsu 1984).
        tail = self.tail_for_any_pick(selecting) if selecting else 1 - LEVEL

        def forecast() -> tuple[Floats, Floats, Floats]:
            grown = leads.with_more_groups(GROWTH[:, None])
            slack = SLACK * np.sqrt(grown.variance)
            low = leads.value - grown.half_width(self.tail_for_all_pairs(targets)) - slack
            high = leads.value + grown.half_width(tail) + slack
            return np.ceil(self.groups * (GROWTH - 1)), low, high

        high = leads.value + (np.nan if too_few else leads.half_width(tail))
        ahead, unreliable = self.beats(targets)[:, model], self.unreliable_pairs[:, model]
        return Leads(leads.value, high, ahead, unreliable, forecast, too_few)

    def rank_sets(self, families: int = 1) -> tuple[Ints, Ints]:
        """Each model's best and worst plausible rank, each (models,), for all models at once."""
        beats = self.beats(families)
        return 1 + beats.sum(axis=0), len(self.value) - beats.sum(axis=1)

    @property
    def _hidden_variance(self) -> Floats:
        """A model that makes few calls may get them all right, and show no variation. This is
        what one more right and one more wrong call add to it (after Agresti and Caffo 2000)."""
        if self.trials is None or not self.trials.per_model:
            return np.zeros(len(self.value))
        size = effective_size(
            self.value, self.group_variance, self.trials.items, self.trials.groups
        )
        padded = (self.value * size + 1) / (size + 2)
        return (padded * (1 - padded) / (size + 2) - self.group_variance).clip(0)

    @cached_property
    def _margins(self) -> dict[int | None, Floats]:
        return {}

    @property
    def _same(self) -> Floats:
        return np.eye(len(self.value))

    @cached_property
    def _seed_term(self) -> Floats:
        """The seeds' term in the denominator of the Welch-Satterthwaite equation."""
        return safe_divide(self.seed_variance**2, self.seeds - 1.0)


def _pairwise_variance(covariance: Floats) -> Floats:
    """The variance of each pair's difference, with rounding error set to zero."""
    diagonal = np.diag(covariance)
    variance = diagonal[:, None] + diagonal - 2 * covariance
    return np.where(variance > 1e-10 * (diagonal[:, None] + diagonal), variance, 0)
