import numpy as np
import pytest
from scipy import stats

from rankshift.stats.intervals import Estimates, jackknife_terms, proportion_interval


def of_means(values, **seeds):
    """Models whose score is the mean of one value per group."""
    left_out = (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)
    return Estimates.from_terms(values.mean(axis=1), jackknife_terms(left_out), **seeds)


def test_a_difference_of_means_gets_the_paired_t_interval():
    values = np.random.default_rng(0).random((2, 15))
    estimates = of_means(values)
    expected = stats.ttest_rel(*values).confidence_interval()
    difference, margin = estimates.difference[0, 1], estimates.margin()[0, 1]
    assert (difference - margin, difference + margin) == pytest.approx(expected)
    assert estimates.margin(families=1)[0, 1] == pytest.approx(margin)


def test_a_difference_over_seeds_alone_gets_welchs_interval():
    a, b = np.array([0.5, 0.6, 0.58]), np.array([0.3, 0.42, 0.35, 0.33])
    estimates = Estimates.from_terms(
        np.array([a.mean(), b.mean()]),
        np.zeros((2, 30)),
        np.array([stats.sem(a) ** 2, stats.sem(b) ** 2]),
        np.array([3, 4]),
    )
    low, high = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert estimates.margin()[0, 1] == pytest.approx((high - low) / 2)


def test_independent_models_get_tukeys_simultaneous_margin():
    estimates = Estimates.from_terms(np.zeros(8), np.eye(8, 5000))
    expected = stats.studentized_range.ppf(0.95, 8, 4999)
    assert estimates.margin(families=1)[0, 1] == pytest.approx(expected, rel=0.02)
    assert estimates.margin(families=3)[0, 1] > 1.05 * expected


def test_identical_models_are_tied_and_a_clear_loser_is_set_apart():
    random = np.random.default_rng(0)
    twin = random.uniform(0.7, 0.9, 30)
    low, high = of_means(np.array([twin, twin, random.uniform(0.1, 0.3, 30)])).rank_sets()
    assert (low.tolist(), high.tolist()) == ([1, 1, 3], [2, 2, 3])


def test_one_group_gives_no_interval_and_separates_nothing():
    estimates = Estimates.from_terms(np.array([0.9, 0.1]), np.zeros((2, 1)))
    assert np.isnan(estimates.interval()).all()
    assert not estimates.beats().any()


def test_intervals_stay_within_the_metrics_range():
    terms = np.random.default_rng(0).normal(0, 0.1, (3, 6))
    low, high = Estimates.from_terms(np.array([-0.9, 0.99, 1.0]), terms).interval(minimum=-1)
    assert (low >= -1).all() and (high <= 1).all()
    assert low[0] < -0.9 < high[0]


def test_independent_items_get_wilsons_interval_and_clustered_ones_a_wider_one():
    expected = stats.binomtest(8000, 10_000).proportion_ci(method="wilson")
    assert proportion_interval(0.8, 0.16e-4, 10_000, 10_000) == pytest.approx(expected, abs=1e-5)
    assert proportion_interval(0.8, 0.16e-2, 10_000, 100)[0] < 0.72
    assert proportion_interval(1.0, 0, 10_000, 6)[0] < 0.6
