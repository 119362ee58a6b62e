"""Drawing items with known probabilities, and intervals for what is estimated from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rankshift.stats.tallies import Floats, Ints


def inclusion_probabilities(sizes: Floats, count: float) -> Floats:
    """In proportion to the positive `sizes` (items,), but at most 1. They sum to `count`."""
    if count >= len(sizes):
        return np.ones(len(sizes))
    ordered = np.sort(sizes)[::-1]
    scales = (count - np.arange(len(sizes))) / ordered[::-1].cumsum()[::-1]
    return np.minimum(sizes * scales[np.argmax(ordered * scales <= 1)], 1)


def systematic_sample(probabilities: Floats, order: Ints, start: float) -> NDArray[np.intp]:
    """The items on which `start` (0 to 1), `start` + 1 and so on fall, with all laid end to end.

    Any run of items in `order` gets its expected number of draws, to within one.
    """
    certain = np.flatnonzero(probabilities >= 1)
    order = order[probabilities[order] < 1]
    ends = probabilities[order].cumsum()
    points = start + np.arange(round(float(probabilities[order].sum())))
    return np.append(certain, order[np.searchsorted(ends[:-1], points, side="right")])


def pivotal_sample(probabilities: Floats, order: Ints, random: np.random.Generator) -> Ints:
    """Neighbours in `order` compete for each draw (Deville and Tillé 1998).

    It spreads the draws like `systematic_sample`, but can't fall in step with the order.
    """
    drawn = order[probabilities[order] >= 1].tolist()
    order = order[probabilities[order] < 1]
    holder, held = -1, 0.0
    rows = zip(
        order.tolist(), probabilities[order].tolist(), random.random(len(order)), strict=True
    )
    for item, chance, luck in rows:
        total = held + chance
        if total < 1:
            holder, held = item if luck * total < chance else holder, total
            continue
        is_holder_drawn = luck * (2 - total) < 1 - chance
        drawn.append(holder if is_holder_drawn else item)
        holder, held = item if is_holder_drawn else holder, total - 1
    return np.array(drawn + [holder] * (held > 0.5), np.intp)  # 0 or 1, but for rounding


def spreading_order(strata: Ints, groups: Ints, sizes: Floats, random: np.random.Generator) -> Ints:
    """An order that keeps each group together, and items of one stratum close. All are (items,).

    Within a stratum, items of like size are close as well.
    """
    count = int(groups.max()) + 1
    shuffled = random.permutation(len(groups))
    by_size = shuffled[np.argsort(sizes[shuffled], kind="stable")]
    largest = np.zeros(count, np.intp)
    np.maximum.at(largest, groups[by_size], np.arange(len(groups)))
    place = largest[groups]
    return np.lexsort((shuffled, sizes, strata, place, strata[by_size][place]))


def group_totals(influence: Floats, groups: Ints) -> Floats:
    """Each group's centred sum of `influence` (items,). Their squares sum to the variance."""
    totals = np.bincount(groups, influence - influence.mean())
    return totals * np.sqrt(len(totals) / max(len(totals) - 1, 1))


def effective_groups(sizes: Floats) -> float:
    """The number of equal groups that would tell as much as groups of these sizes (Kish)."""
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1e-300))


@dataclass(frozen=True)
class Errors:
    """Covariances (models, models) of estimated scores, or the variances of their contrasts.

    Each source is measured twice. What the labels show misses any kind of error that none of
    them happened to catch; what the calibrated vote expects does not, but trusts the vote.
    """

    labels_seen: Floats  # from which items were labelled
    labels_expected: Floats
    groups_seen: Floats  # from which patients came, with `labels_seen` in it
    groups_expected: Floats
    answers: int
    groups: float  # effective

    def of_scores(self) -> Self:
        return self._mapped(np.eye(len(self.labels_seen)))

    def of_leads_over(self, model: int) -> Self:
        """Of each model's score minus this one's."""
        contrasts = np.eye(len(self.labels_seen))
        contrasts[:, model] -= 1
        return self._mapped(contrasts)

    def _mapped(self, contrasts: Floats) -> Self:
        parts = self.labels_seen, self.labels_expected, self.groups_seen, self.groups_expected
        a, b, c, d = (((contrasts @ part) * contrasts).sum(axis=1).clip(0) for part in parts)
        return type(self)(a, b, c, d, self.answers, self.groups)

    @property
    def from_labels(self) -> Floats:
        return np.maximum(self.labels_seen, self.labels_expected)

    @property
    def from_groups(self) -> Floats:
        return np.maximum(self.groups_seen - self.labels_seen, self.groups_expected)

    def half_width(self, tail: float, groups: bool = True, shrink: float | Floats = 1.0) -> Floats:
        """With `groups`, for other patients too. `shrink` scales the labels' variance."""
        labels, patients = self.from_labels * shrink, self.from_groups * groups
        total = labels + patients
        spread = labels**2 / max(self.answers - 1, 1) + patients**2 / max(self.groups - 1, 1)
        freedom = np.divide(total**2, spread, out=np.ones_like(total), where=spread > 0)
        return stdtrit(freedom, 1 - tail) * np.sqrt(total)
