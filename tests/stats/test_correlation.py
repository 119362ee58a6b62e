import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from rankshift.stats import correlation
from rankshift.stats.correlation import bonett_wright, joint_ceiling, p_permutation, split_half


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=3, max_size=7))
def test_correlations_and_p_values_equal_scipys_with_ties(pairs):
    a, b = stats.rankdata(pairs, axis=0).T
    assume(np.ptp(a) and np.ptp(b))
    rho, expected = correlation.spearman(a, b), stats.spearmanr(a, b)
    assert rho == pytest.approx(expected.statistic)
    assert correlation.p_t(rho, len(a)) == pytest.approx(expected.pvalue, abs=1e-7)
    assert correlation.kendall(a, b) == pytest.approx(stats.kendalltau(a, b).statistic)
    exact = stats.permutation_test(
        (b,),
        lambda order, axis: np.abs((order - b.mean()) @ (a - a.mean())),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=np.inf,
    )
    assert p_permutation(a, b) == pytest.approx(exact.pvalue)


def with_squared_distance(models, distance):
    random, first = np.random.default_rng(0), np.arange(1.0, models + 1)
    orders = random.permuted(np.tile(first, (20_000, 1)), axis=1)
    return first, orders[((orders - first) ** 2).sum(axis=1) == distance][0]


def test_eleven_models_are_significant_from_the_tabulated_critical_value():
    assert p_permutation(*with_squared_distance(11, 84)) == pytest.approx(0.04776, abs=1e-5)
    assert p_permutation(*with_squared_distance(11, 86)) == pytest.approx(0.0519, abs=1e-4)


def test_twelve_models_are_exact_and_monte_carlo_agrees(monkeypatch):
    same = np.arange(1.0, 13)
    assert p_permutation(same, same) == pytest.approx(2 / 479_001_600, rel=1e-9, abs=0)
    pair = with_squared_distance(12, 150)
    exact = p_permutation(*pair)
    monkeypatch.setattr(correlation, "EXACT_MODELS", 11)
    monkeypatch.setattr(
        correlation, "_null_distribution", correlation._null_distribution.__wrapped__
    )
    assert p_permutation(*pair) == pytest.approx(exact, abs=0.004)
    assert p_permutation(same, same) == pytest.approx(1e-5, rel=0.01)


def test_bonett_wright_needs_five_models_and_an_imperfect_rho():
    # By hand: atanh(0.7) = 0.8673, and 1.96 * sqrt(1.245 / 8) = 0.7732.
    assert bonett_wright(0.7, 11) == pytest.approx((0.0938, 0.9275), abs=1e-4)
    assert np.isnan([bonett_wright(0.7, 4), bonett_wright(1.0, 11), bonett_wright(-1.0, 11)]).all()


def test_the_ceiling_corrects_the_mean_over_splits():
    first = np.array([[1.0, 2, 3], [1, 2, 3]])
    assert split_half(first, np.array([[1.0, 2, 3], [1, 3, 2]])) == pytest.approx((0.75, 6 / 7))
    assert joint_ceiling(0.9, 0.4) == pytest.approx(0.6)
    assert np.isnan(joint_ceiling(-0.9, -0.4))
