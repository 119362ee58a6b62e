import numpy as np
import pytest
from scipy import stats

from rankshift.stats.estimates import Estimates
from rankshift.stats.intervals import jackknife_terms, proportion_interval


def of_means(values, **seeds):
    """Models whose score is the mean of one value per group."""
    left_out = (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)
    return Estimates(values.mean(axis=1), jackknife_terms(left_out), **seeds)


def test_a_difference_of_means_gets_the_paired_t_interval():
    values = np.random.default_rng(0).random((2, 15))
    estimates = of_means(values)
    expected = stats.ttest_rel(*values).confidence_interval()
    difference, margin = estimates.differences.value[0, 1], estimates.margin()[0, 1]
    assert (difference - margin, difference + margin) == pytest.approx(expected)
    assert estimates.margin(families=1)[0, 1] == pytest.approx(margin)


def test_a_difference_over_seeds_alone_gets_welchs_interval():
    a, b = np.array([0.5, 0.6, 0.58]), np.array([0.3, 0.42, 0.35, 0.33])
    estimates = Estimates(
        np.array([a.mean(), b.mean()]),
        np.zeros((2, 30)),
        seed_variance=np.array([stats.sem(a) ** 2, stats.sem(b) ** 2]),
        seeds=np.array([3, 4]),
    )
    low, high = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert estimates.margin()[0, 1] == pytest.approx((high - low) / 2)


@pytest.mark.slow
def test_the_margin_for_all_pairs_is_just_wider_than_tukeys():
    terms = np.random.default_rng(0).choice([-1, 1], (8, 50_000)) / np.sqrt(50_000)
    estimates = Estimates(np.zeros(8), terms)
    tukey = stats.studentized_range.ppf(0.95, 8, 49_999)
    assert tukey < estimates.margin(families=1)[0, 1] < 1.04 * tukey
    assert estimates.margin(families=3)[0, 1] > 1.1 * tukey


def test_a_difference_that_few_groups_carry_gets_a_wider_interval_than_the_paired_t():
    values = np.random.default_rng(0).normal(0.5, 0.001, (2, 30))
    values[0, :2] += 0.4
    low, high = stats.ttest_rel(*values).confidence_interval()
    assert 1.05 < of_means(values).margin()[0, 1] / ((high - low) / 2) < 1.2


def test_an_unreliable_model_is_set_apart_from_none():
    values = np.random.default_rng(0).normal([[0.9], [0.5], [0.1]], 0.01, (3, 30))
    low, high = of_means(values, unreliable=np.array([False, False, True])).rank_sets()
    assert (low.tolist(), high.tolist()) == ([1, 2, 1], [2, 3, 3])


def test_a_difference_without_variation_separates_nothing():
    values = np.array([[0.9, 0.8], [0.4, 0.3]])
    assert not of_means(values).unreliable.any()
    assert not of_means(values).beats().any()


def test_identical_models_are_tied_and_a_clear_loser_is_set_apart():
    random = np.random.default_rng(0)
    twin = random.uniform(0.7, 0.9, 30)
    low, high = of_means(np.array([twin, twin, random.uniform(0.1, 0.3, 30)])).rank_sets()
    assert (low.tolist(), high.tolist()) == ([1, 1, 3], [2, 2, 3])


def test_one_group_gives_no_interval_and_separates_nothing():
    estimates = Estimates(np.array([0.9, 0.1]), np.zeros((2, 1)))
    assert np.isnan(estimates.interval()).all()
    assert not estimates.beats().any()


def test_intervals_stay_within_the_metrics_range():
    terms = np.random.default_rng(0).normal(0, 0.1, (3, 6))
    low, high = Estimates(np.array([-0.9, 0.99, 1.0]), terms, minimum=-1).interval()
    assert (low >= -1).all() and (high <= 1).all()
    assert low[0] < -0.9 < high[0]


def test_independent_items_get_wilsons_interval_and_clustered_ones_a_wider_one():
    expected = stats.binomtest(8000, 10_000).proportion_ci(method="wilson")
    assert proportion_interval(0.8, 0.16e-4, 10_000, 10_000, 9999) == pytest.approx(
        expected, abs=1e-5
    )
    assert proportion_interval(0.8, 0.16e-2, 10_000, 100, 99)[0] < 0.72
    assert proportion_interval(1.0, 0, 10_000, 6, 5)[0] < 0.6
