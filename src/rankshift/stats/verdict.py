"""Whether one model is within a margin of the best, and how many groups it would take to know."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from rankshift.stats.estimates import Estimates, Mask
from rankshift.stats.intervals import LEVEL

POWER = 0.8
GROWTH = np.geomspace(1.05, 1000, 140)  # factors on the number of groups that are tried

Status = Literal["holds", "fails", "unknown"]


@dataclass(frozen=True)
class Judgement:
    status: Status
    behind: float  # the best score minus the model's
    behind_high: float  # its one-sided 95% bound
    rival: int  # the model that the status turns on
    unreliable: bool = False  # `behind_high` rests on an unreliable interval
    more_groups: float = np.nan  # that would settle an unknown status; NaN if none would


def judge(
    estimates: Estimates,
    model: int,
    rivals: Mask,
    excused: Mask,
    margin: float,
    targets: int,
    selecting: int,
) -> Judgement:
    """Judges the model with the index `model` against `rivals` (models,), at least one.

    Args:
        excused: Rivals whose unreliable interval is no obstacle to holding.
        margin: How far behind the best the model may be and still hold.
        targets: On how many targets it is judged.
        selecting: How many targets helped to pick it, if this is one of them; otherwise 0.
    """
    leads = estimates.differences[rivals, model]
    behind = max(float(leads.value.max()), 0.0)
    indices = np.flatnonzero(rivals)
    if estimates.groups < 2:
        return Judgement("unknown", behind, np.nan, indices[leads.value.argmax()], True)
    # It is enough that the bound holds against the truly best rival. But a model that these
    # data picked could be any, so that rival's bounds must hold against all (Hsu 1984).
    hold_tail = estimates.tail_for_any_pick(selecting) if selecting else 1 - LEVEL
    bounds = leads.value + leads.half_width(hold_tail)
    behind_high, closest = max(float(bounds.max()), 0.0), indices[bounds.argmax()]
    unreliable = estimates.unreliable_pairs[rivals, model] & ~excused[rivals]
    if behind_high <= margin and not unreliable.any():
        return Judgement("holds", behind, behind_high, closest)
    if (ahead := estimates.beats(targets)[rivals, model]).any():
        rival = indices[ahead][leads.value[ahead].argmax()]
        return Judgement("fails", behind, behind_high, rival, bool(unreliable.any()))
    if unreliable.any():
        return Judgement("unknown", behind, behind_high, indices[unreliable.argmax()], True)

    grown = leads.with_more_groups(GROWTH[:, None])
    slack = ndtri(POWER) * np.sqrt(grown.variance)
    would_hold = leads.value + grown.half_width(hold_tail) + slack <= margin
    would_fail = leads.value > grown.half_width(estimates.tail_for_all_pairs(targets)) + slack
    settled = GROWTH[would_hold.all(axis=1) | would_fail.any(axis=1)]
    more = np.ceil(estimates.groups * (settled[0] - 1)) if len(settled) else np.nan
    return Judgement("unknown", behind, behind_high, closest, more_groups=more)
