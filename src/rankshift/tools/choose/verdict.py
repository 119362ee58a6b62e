"""Whether a model is within the margin of the best, and how many more labels would tell."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rankshift.stats.intervals import LEVEL
from rankshift.stats.verdict import POWER, Status
from rankshift.tools.choose.estimates import Estimates

MIN_ANSWERS = 30  # with fewer, the answers can't show their own spread
MIN_GROUPS = 5
FEW_ANSWERS, FEW_GROUPS = "too few answers", "a class rests on too few patients or videos"
MORE_GROUPS = "more labels from these patients would not settle it"


@dataclass(frozen=True)
class Judgement:
    status: Status
    behind: float  # the best score minus the model's
    behind_high: float  # its one-sided 95% bound
    rival: int
    more_labels: float = np.nan  # that would settle an unknown status
    note: str = ""


def judge(
    estimates: Estimates, model: int, margin: float, items: int, is_picked: bool
) -> Judgement:
    """`is_picked`: these answers chose it, so its bounds must hold against all rivals at once."""
    errors, answers = estimates.errors.of_leads_over(model), estimates.errors.answers
    leads = estimates.values - estimates.values[model]
    highest = np.fmax(leads, estimates.if_absent - estimates.if_absent[model])
    lowest = np.fmin(leads, estimates.if_absent - estimates.if_absent[model])
    rivals = np.isfinite(leads) & (np.arange(len(leads)) != model)
    if not rivals.any():
        return Judgement("unknown", 0.0, np.nan, model, note="there is no other model")
    fail_tail = (1 - LEVEL) / rivals.sum()
    hold_tail = fail_tail if is_picked else 1 - LEVEL
    bounds = np.where(rivals, highest + errors.half_width(hold_tail), -np.inf)
    found = float(np.nanmax(leads)), max(float(bounds.max()), 0.0), int(bounds.argmax())
    if answers < min(MIN_ANSWERS, items):
        return Judgement("unknown", *found, min(MIN_ANSWERS, items) - answers, FEW_ANSWERS)
    if estimates.class_groups < MIN_GROUPS:
        return Judgement("unknown", *found, note=FEW_GROUPS)
    if found[1] <= margin:
        return Judgement("holds", *found)
    if (ahead := rivals & (lowest > errors.half_width(fail_tail))).any():
        return Judgement("fails", *found[:2], int(np.where(ahead, leads, -np.inf).argmax()))

    totals = np.unique(np.geomspace(answers, items, 200).round())[1:, None]
    shrink = (1 / totals - 1 / items) / max(1 / answers - 1 / items, 1e-300)
    slack = ndtri(POWER) * np.sqrt(errors.from_labels * shrink)
    would_hold = leads + errors.half_width(hold_tail, shrink=shrink) + slack <= margin
    would_fail = leads > errors.half_width(fail_tail, shrink=shrink) + slack
    settled = totals[would_hold[:, rivals].all(axis=1) | would_fail[:, rivals].any(axis=1)]
    if not len(settled):
        return Judgement("unknown", *found, note=MORE_GROUPS)
    return Judgement("unknown", *found, float(settled[0, 0] - answers))
