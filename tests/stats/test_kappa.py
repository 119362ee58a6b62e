import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from rankshift.stats.kappa import cohen_tallies, confusions, fleiss_tallies, kappa


@given(st.integers(0, 10_000))
def test_weighted_groups_give_scikit_learns_cohen_kappa(seed):
    random = np.random.default_rng(seed)
    first, second = random.integers(-1, 4, (2, 80))
    groups, weights = random.integers(0, 6, 80), random.exponential(size=6)
    both = (first >= 0) & (second >= 0)
    wanted = cohen_kappa_score(first[both], second[both], sample_weight=weights[groups[both]])
    assert kappa(weights @ cohen_tallies(first, second, groups, (6, 4))) == pytest.approx(wanted)


def fleiss(ratings, classes):
    return kappa(fleiss_tallies(np.array(ratings), np.zeros(len(ratings), int), (1, classes)))[0]


def test_fleiss_kappa_matches_a_worked_example():
    # Agreement per item is 1, 1/3, 1/3 and 0; the classes have 6, 4 and 2 of the 12 ratings.
    observed, chance = 5 / 12, (36 + 16 + 4) / 144
    ratings = [[0, 0, 0], [0, 0, 1], [1, 1, 2], [0, 1, 2]]
    assert fleiss(ratings, 3) == pytest.approx((observed - chance) / (1 - chance))


def test_an_item_counts_by_the_ratings_that_it_has_and_needs_two():
    gaps = [[0, 0, -1], [-1, 1, 1], [0, -1, 1], [1, -1, -1]]
    assert fleiss(gaps, 2) == pytest.approx(fleiss([[0, 0], [1, 1], [0, 1]], 2))


@pytest.mark.parametrize("ratings", [[[1, 1], [1, 1]], [[0, -1], [-1, 1]]])
def test_kappa_is_undefined_for_one_class_or_no_shared_item(ratings):
    assert np.isnan(fleiss(ratings, 2))


def test_confusions_count_every_pair_of_raters():
    assert confusions(np.array([[0, 0, 1], [1, -1, 0]]), 2).tolist() == [[1, 3], [3, 0]]
