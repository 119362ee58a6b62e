"""Which models may be chosen, and whose scores count when they are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rankshift.analysis.acceptance import shortlist
from rankshift.analysis.facts import Reason
from rankshift.analysis.ranked_scores import Ranking
from rankshift.stats.intervals import TIED
from rankshift.stats.tallies import Floats

ByTarget = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Eligibility:
    """For one label space and metric."""

    suspect: ByTarget = field(default_factory=dict)  # the models whose score is too good
    short: ByTarget = field(default_factory=dict)  # or is bought by missing a threshold's promise
    acceptance: pd.DataFrame = field(default_factory=pd.DataFrame)
    short_for: Reason = Reason.FALLS_SHORT  # or in another way

    def candidates(self, selecting: Sequence[Ranking], models: Sequence[str]) -> list[str]:
        """Those of `models` that a choice on the `selecting` targets may take."""
        targets = [ranking.target for ranking in selecting]
        kept = [m for m in models if not any(m in self.short.get(t, ()) for t in targets)]
        if self.acceptance.empty:
            return kept
        return shortlist(kept, self.acceptance[self.acceptance["target"].isin(targets)])

    def steering_scores(self, selecting: Sequence[Ranking], models: Sequence[str]) -> Floats:
        """Shape (targets, 1 + draws, models). A suspect score counts as just below the best of the
        others: it is no yardstick, wins nothing, and isn't held against its model."""
        by_target = []
        for ranking in selecting:
            scores = ranking.resampled.among(models).scores
            suspect = np.array([model in self.suspect.get(ranking.target, ()) for model in models])
            if suspect.any() and not suspect.all():
                below_best = scores[:, ~suspect].max(axis=1, keepdims=True) - 1000 * TIED
                scores = np.where(suspect, np.minimum(scores, below_best), scores)
            by_target.append(scores.T)
        # Column by column in memory, since sums and maxima run over the few models.
        return np.stack(by_target).swapaxes(1, 2)

    def set_aside(self, target: str, selecting: Collection[str]) -> dict[str, Reason]:
        """The models that neither hold on the target nor count as rivals there, and why."""
        short = (model for name in (*selecting, target) for model in self.short.get(name, ()))
        suspect = dict.fromkeys(self.suspect.get(target, ()), Reason.SUSPECT)
        return dict.fromkeys(short, self.short_for) | suspect
