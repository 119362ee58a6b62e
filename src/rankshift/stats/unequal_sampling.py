"""Drawing items without replacement, each with a known probability."""

import numpy as np
from numpy.typing import NDArray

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
