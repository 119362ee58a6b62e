"""Moving a threshold without labels: the site flags what home's rates imply at its prevalence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from rankshift.errors import InputError
from rankshift.stats.promises import matched_threshold, rates_at_share
from rankshift.stats.tallies import Floats, Mask
from rankshift.stats.thresholds import for_sensitivity, lowest_positive
from rankshift.tools.adapt.reading import Site

ODDS = np.array([1 / 2, 1 / 1.25, 1, 1.25, 2])  # of a positive, as multiples of those given


@dataclass(frozen=True)
class Matching:
    site: Site
    home: Site
    sensitivity: float
    prevalence: float

    @cached_property
    def positive(self) -> Mask:
        """Of home's answers."""
        positive = self.home.answers.labels == 1
        if positive.all() or not positive.any():
            raise InputError(
                f"the truth at home has no {'negative' if positive.any() else 'positive'} item\n"
                "  Give a test set with both."
            )
        return positive

    @cached_property
    def model(self) -> str:
        """Without labels here, the one with the best specificity at home."""
        return max(self.home.pool.models, key=lambda model: self.at_home(model)[2])

    def at_home(self, model: str) -> tuple[float, float, float]:
        """Home's threshold, and its sensitivity and specificity there."""
        scores = self._home_scores(model)
        threshold = for_sensitivity(self.positive, scores, self.sensitivity)
        called = scores >= lowest_positive(threshold)
        return threshold, called[self.positive].mean(), 1 - called[~self.positive].mean()

    def threshold(self, prevalence: float) -> float:
        _, sensitivity, specificity = self.at_home(self.model)
        share = prevalence * sensitivity + (1 - prevalence) * (1 - specificity)
        return matched_threshold(self._site_scores, share)

    def flagged(self, threshold: float) -> float:
        return float(np.mean(self._site_scores >= lowest_positive(threshold)))

    def by_prevalence(self) -> pd.DataFrame:
        """The table `prevalence`. It takes the model to order items as well as at home."""
        prevalences = np.where(
            ODDS == 1, self.prevalence, expit(logit(self.prevalence) + np.log(ODDS))
        )
        share = self.flagged(self.threshold(self.prevalence))
        rates = rates_at_share(self.positive, self._home_scores(self.model), share, prevalences)
        thresholds = [self.threshold(prevalence) for prevalence in prevalences]
        return pd.DataFrame(zip(prevalences, ODDS == 1, *rates, thresholds, strict=True))

    def _home_scores(self, model: str) -> Floats:
        home = self.home
        return home.classes.summed(home.pool.probabilities(model))[home.answers.rows, 1]

    @cached_property
    def _site_scores(self) -> Floats:
        return self.site.classes.summed(self.site.pool.probabilities(self.model))[:, 1]
