"""About what more labels would bring, by a simulation in which the adapter is right."""

from collections.abc import Sequence

import numpy as np

from rankshift.analysis.adapting.adapter import Adapter, Method
from rankshift.analysis.adapting.cross_fitting import Answers
from rankshift.analysis.adapting.pooler import Pooler
from rankshift.stats.goals import quantiles
from rankshift.stats.tallies import Floats

REPEATS = 12


def forecast_gains(pooler: Pooler, pooled: Adapter, counts: Sequence[int]) -> Floats:
    """What each of the `counts` of random labels would score above the first of them.

    Labels are drawn from the `pooled` adapter's probabilities, and it is fitted to them again.
    """
    random, goal = np.random.default_rng(pooler.seed), pooler.goal
    expected = pooled.probabilities(member.clip(0, 1) for member in pooler.members(pooled))
    truth = expected * pooler.sizes[:, None]
    method: Method = "all" if pooled.method == "all" else "few"
    scores = np.empty((REPEATS, len(counts)))
    for repeat in range(REPEATS):
        rows = random.choice(len(expected), max(counts), p=pooler.sizes / pooler.sizes.sum())
        drawn = Answers.random(rows, random.multinomial(1, expected[rows]).argmax(axis=1))
        for index, count in enumerate(counts):
            own = pooler.mixture(drawn.at(np.arange(count)), method).probabilities(pooler.logs)
            if goal.formula.of_scores:
                found = goal.of_quantiles(quantiles(own, own, pooler.sizes)[:, :, None], truth)
            else:
                calls = (own * goal.class_factors(own, pooler.sizes)).argmax(axis=1)
                found = goal.of_calls(calls[None], truth)
            scores[repeat, index] = found[0]
    return (scores - scores[:, :1]).mean(axis=0).clip(0)
