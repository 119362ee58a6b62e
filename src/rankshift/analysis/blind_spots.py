"""Where a jackknife can't see how a score varies, so that its interval is unreliable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rankshift.analysis.facts import Reason
from rankshift.analysis.views import FEW, TargetView
from rankshift.stats.metrics import ClassMetrics, Formula
from rankshift.stats.tallies import Floats, Tally

# Classes that show no variation may carry less than this share of a metric.
UNSEEN_SHARE = 0.05


def shows_no_variation(groups: int, left_out: Floats) -> bool:
    """Whether a class with so many `groups` hides its variation, given its jackknifed recalls."""
    return groups == 1 or (groups <= FEW and bool(np.ptp(left_out) < 1e-9))


@dataclass
class BlindSpots:
    """Takes a model's cells one at a time."""

    perfect: bool = True
    constant: bool = True
    # Per cell, the share of the classes and of the items whose variation doesn't show.
    unseen: list[tuple[float, float]] = field(default_factory=list)
    hidden_in: Counter[str] = field(default_factory=Counter)  # by class, the number of such cells

    def add(
        self, view: TargetView, part: str, classes: Sequence[str], tally: Tally, left_out: Tally
    ) -> None:
        """`left_out` has the counts without each group in turn."""
        rates, sizes = ClassMetrics(tally), view.class_sizes_by_part[part]
        support, called = rates.support[:, 0], rates.predicted
        if view.exclusive:
            self.perfect &= not tally.fn.any()
            self.constant &= bool(np.count_nonzero(called) == 1)
        else:
            self.perfect &= not (tally.fn + tally.fp)[rates.present].any()
            self.constant &= bool(((called == 0) | (called == rates.total))[rates.present].all())
        jackknife, columns = ClassMetrics(left_out), []
        for label, (_, groups) in sizes.items():
            column = classes.index(label)
            if groups <= FEW and shows_no_variation(groups, jackknife.recall[column]):
                columns.append(column)
                self.hidden_in[label] += 1
        hidden = support[columns]
        by_class = (hidden > 0).sum() / max((support > 0).sum(), 1)
        self.unseen.append((by_class, hidden.sum() / max(support.sum(), 1e-300)))

    def reason(self, view: TargetView, formula: Formula, is_proportion: bool) -> Reason | None:
        """Why the model's interval for a metric is unreliable, if anything shows that."""
        if view.target.is_remnant:
            return Reason.REMNANT
        if not is_proportion and self.perfect:
            return Reason.PERFECT
        if not is_proportion and self.constant and not formula.of_scores:
            return Reason.CONSTANT
        if reason := view.blind_spot(formula):
            return reason
        by_class, by_item = np.mean(self.unseen, axis=0)
        share = by_class if formula.macro else by_item
        if formula.true_class:
            share = self.hidden_in[formula.true_class] / len(self.unseen)
        return Reason.THIN_CLASS if share >= UNSEEN_SHARE else None


def group_effect(view: TargetView, formula: Formula) -> float:
    """About how far one group can move a score by failing in one class."""
    effects = []
    for sizes in view.class_sizes_by_part.values():
        items, groups = np.array(list(sizes.values())).T
        weights = np.ones(len(items)) if formula.macro else items
        effects.append(np.mean(weights / weights.sum() / groups))
    return float(np.mean(effects)) / len(effects) * view.failure_weight(formula)
