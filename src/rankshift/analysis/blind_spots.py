"""Where a jackknife can't see how a score varies, so that its interval is unreliable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rankshift.analysis.facts import Reason
from rankshift.analysis.views import TargetView
from rankshift.stats.metrics import ClassMetrics, Formula
from rankshift.stats.tallies import Floats, Tally
from rankshift.stats.yes_no import NEGATIVE, POSITIVE, YES_NO_FORMULAS

# Classes that show no variation may carry less than this share of a metric.
UNSEEN_SHARE = 0.05
FEW = 2  # so many groups may all give a class one recall by chance


def shows_no_variation(groups: int, left_out: Floats) -> bool:
    """Whether a class with so many `groups` hides its variation, given its jackknifed recalls."""
    return groups == 1 or (groups <= FEW and bool(np.ptp(left_out) < 1e-9))


@dataclass
class BlindSpots:
    """Takes a model's cells one at a time."""

    view: TargetView
    perfect: bool = True
    constant: bool = True
    # Per cell, the share of the classes and of the items whose variation doesn't show.
    unseen: list[tuple[float, float]] = field(default_factory=list)
    hidden_in: Counter[str] = field(default_factory=Counter)  # by class, the number of such cells

    def add(self, part: str, classes: Sequence[str], tally: Tally, left_out: Tally) -> None:
        """`left_out` has the counts without each group in turn."""
        self.perfect &= not tally.fn.any()
        self.constant &= bool(np.count_nonzero(tally.tp + tally.fp) == 1)
        sizes = self.view.class_sizes_by_part[part]
        support = ClassMetrics(tally).support[:, 0]
        jackknife, columns = ClassMetrics(left_out), []
        for label, (_, groups) in sizes.items():
            column = classes.index(label)
            if groups <= FEW and shows_no_variation(groups, jackknife.recall[column]):
                columns.append(column)
                self.hidden_in[label] += 1
        hidden = support[columns]
        by_class = (hidden > 0).sum() / max((support > 0).sum(), 1)
        self.unseen.append((by_class, hidden.sum() / max(support.sum(), 1e-300)))

    def reason(self, formula: Formula, is_proportion: bool) -> Reason | None:
        """Why the model's interval for a metric is unreliable, if anything shows that."""
        if self.view.target.is_remnant:
            return Reason.REMNANT
        if not is_proportion and self.perfect:
            return Reason.PERFECT
        if not is_proportion and self.constant and not formula.of_scores:
            return Reason.CONSTANT
        if formula is YES_NO_FORMULAS["average_precision"] and _negative_weight(self.view) > 2:
            return Reason.FEW_NEGATIVES  # the rare negatives at the very top then decide it
        by_class, by_item = np.mean(self.unseen, axis=0)
        share = by_class if formula.macro else by_item
        if formula.true_class:
            share = self.hidden_in[formula.true_class] / len(self.unseen)
        return Reason.THIN_CLASS if share >= UNSEEN_SHARE else None


def _negative_weight(view: TargetView) -> float:
    """How many times a negative item counts at the view's prevalence, beside a positive one."""
    if view.mix is None or len(view.labels) < 2:
        return 1
    wanted, sizes = dict(view.mix), view.class_sizes
    return wanted[NEGATIVE] / wanted[POSITIVE] * sizes[POSITIVE][0] / sizes[NEGATIVE][0]


def group_effect(view: TargetView, formula: Formula) -> float:
    """About how far one group can move a score by failing in one class."""
    effects = []
    for sizes in view.class_sizes_by_part.values():
        items, groups = np.array(list(sizes.values())).T
        weights = np.ones(len(items)) if formula.macro else items
        effects.append(np.mean(weights / weights.sum() / groups))
    return float(np.mean(effects)) / len(effects) * _wrong_call_weight(view, formula)


def _wrong_call_weight(view: TargetView, formula: Formula) -> float:
    """At another prevalence, a wrong call may count for several right ones in a PPV or NPV."""
    if not formula.predicted_class:
        return 1
    weight = _negative_weight(view)
    return max(weight if formula.predicted_class == POSITIVE else 1 / weight, 1)
