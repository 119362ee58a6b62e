"""The models' vote on each item, which stands in for the labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankshift.stats.tallies import Floats, Ints
from rankshift.stats.vote import Voters, find_voters
from rankshift.tools.choose.pool import Pool

SAMPLE_ENTRIES = 100_000  # items times classes, on which the models are compared with each other
MIN_FAMILIES = 3


@dataclass(frozen=True)
class Vote:
    voters: Voters
    mean: Floats  # (items, classes): the weighted mean of the models' probabilities
    sample: Ints  # items, all of them unless there are very many
    sampled: Floats  # (models, sample, classes): each model's probabilities

    @property
    def can_rank(self) -> bool:
        """Of two models that disagree, nothing tells which is right."""
        return len(self.voters.families) >= MIN_FAMILIES

    @cached_property
    def top_class(self) -> Ints:
        return self.mean.argmax(axis=1)


def take_vote(pool: Pool) -> Vote:
    size = min(pool.size, max(SAMPLE_ENTRIES // len(pool.classes), 1000))
    sample = np.sort(np.random.default_rng(0).permutation(pool.size)[:size])
    few = pool.at(sample)
    sampled = np.stack([few.probabilities(model) for model in pool.models])
    is_ensemble = np.array([model in pool.ensembles for model in pool.models])
    voters = find_voters(sampled, is_ensemble & ~is_ensemble.all())
    mean = np.zeros((pool.size, len(pool.classes)))
    for model, weight in zip(pool.models, voters.weights, strict=True):
        if weight:
            mean += weight * pool.probabilities(model)
    return Vote(voters, mean, sample, sampled)
