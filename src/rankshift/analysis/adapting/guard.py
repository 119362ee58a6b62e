"""Whether a fit should replace the plain model, by the patients that it left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankshift.analysis.adapting.cross_fitting import Answers
from rankshift.stats.goals import Goal
from rankshift.stats.intervals import TIED
from rankshift.stats.pooling import FLOOR
from rankshift.stats.sampling import group_totals
from rankshift.stats.tallies import Floats, Ints

NOISE = 0.5  # of summed log loss: a smaller lead, however steady, changes nothing
DRAWS = 16  # of the patients, for the noise of a gain
# In standard errors: the lead in log loss that a fit needs over the plain model, and how far it
# may then seem to be behind in the metric.
LEAD, METRIC_SLACK = 1.0, 1.5


@dataclass(frozen=True)
class Guard:
    answers: Answers
    groups: Ints  # (items,)
    goal: Goal
    sizes: Floats | None = None  # (items,): how many each stands for
    seed: int = 0

    def leads(self, first: Floats, second: Floats, errors: float = LEAD) -> bool:
        """Whether the `first` probabilities (answers, classes) are better by so many `errors`."""
        answered = np.arange(len(first)), self.answers.labels
        lead = np.log((first[answered] + FLOOR) / (second[answered] + FLOOR))
        patients = np.unique(self.groups[self.answers.rows], return_inverse=True)[1]
        return bool(lead.sum() > errors * np.linalg.norm(group_totals(lead, patients)) + NOISE)

    def passes(self, rivals: np.ndarray, expected: Floats, predicts_better: bool) -> bool:
        """Whether the fit scores higher. `rivals` are the plain model's and then the fit's, as
        `Goal.of` takes them, and `expected` the fit's probabilities. If these predict the labels
        better, only a clear loss counts: from a few labels, the metric is far noisier."""
        return pass_together([(self, rivals, expected)], predicts_better)

    def gains(self, rivals: np.ndarray, expected: Floats, draws: int) -> Floats:
        """The fit's, by the answers as they are and then under each draw of the patients."""
        answers = self.answers
        drawn = np.random.default_rng(self.seed).exponential(size=(draws, len(self.groups)))

        def gain(weights: Floats) -> float:
            labels = replace(answers, weights=weights).soft_labels(expected, self.sizes)
            return float(np.diff(self.goal.of(rivals, labels))[0])

        by_draw = [answers.weights * draw[self.groups[answers.rows]] for draw in drawn]
        return np.array([*map(gain, [answers.weights, *by_draw])])


def pass_together(
    questions: Sequence[tuple[Guard, np.ndarray, Floats]], predicts_better: bool
) -> bool:
    """As `Guard.passes`, by the mean gain in several questions about the same items."""
    draws = DRAWS if predicts_better else 0
    gain, *drawn = np.mean([g.gains(rivals, its, draws) for g, rivals, its in questions], axis=0)
    return bool(gain + (METRIC_SLACK * np.std(drawn) if drawn else 0) > TIED)
