"""The test's tails, against SciPy's exact ones."""

import numpy as np
import pytest
from scipy.stats import fisher_exact, mannwhitneyu, norm
from sklearn.metrics import roc_auc_score

from rankshift.stats.monitoring.rank_sums import LEVELS, RankSums, to_levels


def rank_sums(new, old):
    pooled = np.concatenate([new, old]).astype(float)[:, None]
    sides = np.split(to_levels(pooled, pooled)[:, 0], [len(new)])
    return RankSums(*(np.bincount(side, minlength=LEVELS)[None].astype(float) for side in sides))


@pytest.mark.parametrize(
    ("sizes", "shift"), [((5, 20), 9), ((10, 20), -9), ((10, 20), 1.5), ((20, 40), 1), ((5, 40), 2)]
)
def test_far_tails_are_those_of_the_exact_test(sizes, shift):
    random = np.random.default_rng(0)
    new, old = random.normal(shift, 1, sizes[0]), random.normal(0, 1, sizes[1])
    exact = norm.isf(mannwhitneyu(new, old, method="exact").pvalue / 2) * np.sign(shift)
    sums = rank_sums(new, old)
    assert sums.z()[0] == pytest.approx(exact, abs=0.05)
    area = roc_auc_score(np.arange(sum(sizes)) < sizes[0], [*new, *old])
    assert sums.shift[0] == pytest.approx(area - 0.5)


@pytest.mark.parametrize(
    "table", [[[1, 9], [0, 2000]], [[3, 47], [1, 999]], [[5, 0], [0, 20]], [[40, 10], [90, 9910]]]
)
def test_a_rare_sign_is_never_surer_than_by_fishers_test(table):
    new, old = (np.repeat([1, 0], counts) for counts in table)
    exact = norm.isf(fisher_exact(table, "greater").pvalue)
    assert exact - 0.5 < rank_sums(new, old).z()[0] <= exact + 0.01


def test_equal_values_and_an_empty_side_show_nothing():
    assert rank_sums(np.zeros(9), np.zeros(30)).z()[0] == 0
    assert rank_sums(np.arange(9), []).z()[0] == 0


def test_a_missing_value_has_a_level_of_its_own():
    levels = to_levels(np.array([[np.nan], [0], [1], [1.5], [9]]), np.array([[1], [2], [np.nan]]))
    assert list(levels[:, 0]) == [LEVELS, 0, 1, 2, 4]
