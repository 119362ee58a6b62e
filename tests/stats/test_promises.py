import numpy as np
import pytest
from scipy.stats import beta, norm

from rankshift.stats.promises import may_miss, miss_bounds, positives_needed


def test_for_independent_positives_the_bound_is_clopper_and_pearsons():
    misses = np.arange(50)
    expected = beta.ppf(0.9, misses + 1, 50 - misses)
    assert miss_bounds(np.full(50, 7.0), misses, 0.9) == pytest.approx(expected)


@pytest.mark.parametrize(("confidence", "needed"), [(0.95, 29), (0.9, 22)])
def test_the_number_needed_is_the_first_that_gives_a_threshold(confidence, needed):
    assert positives_needed(0.9, confidence) == needed
    found = [may_miss(np.ones(n), np.arange(n), 0.9, confidence) for n in (needed - 1, needed)]
    assert found == [None, 0]


def clustered(random):
    """Forty patients of ten frames, which share most of their variance."""
    scores = np.repeat(random.normal(size=40), 10) * 0.8 + random.normal(size=400) * 0.6
    return scores, np.full(400, 1e-3), np.arange(400) // 10, 0.0


def unequal(random):
    """Low scores are labelled a fifth as often."""
    scores = random.normal(size=30_000)
    chances = np.where(scores < -0.5, 0.002, 0.01)
    drawn = random.random(len(scores)) < chances
    return scores[drawn], chances[drawn], np.arange(drawn.sum()), 1 / 0.002


@pytest.mark.parametrize("draw", [clustered, unequal])
def test_the_promise_is_kept_where_the_binomial_bound_breaks_it(draw):
    random, kept = np.random.default_rng(0), []
    for _ in range(200):
        scores, chances, groups, unseen = draw(random)
        order, alone = np.argsort(scores), np.arange(len(scores))
        ours = may_miss(chances[order], groups[order], 0.9, 0.9, unseen)
        binomial = may_miss(np.ones(len(alone)), alone, 0.9, 0.9)
        kept.append(norm.sf(scores[order][[ours, binomial]]) >= 0.9)
    ours, binomial = np.mean(kept, axis=0)
    assert binomial < 0.85 < 0.9 <= ours
