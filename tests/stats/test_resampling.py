import numpy as np
import pytest
from scipy import stats

from rankshift.stats import resampling
from rankshift.stats.metrics import FORMULAS
from rankshift.stats.resampling import (
    BootstrapWeights,
    GroupSubsets,
    WeightStream,
    half_of_each_group,
)
from rankshift.stats.tallies import FEW_GROUPS, Tallier
from rankshift.stats.yes_no import YES_NO_FORMULAS, YesNoTallier


def matrix(blocks):
    return np.hstack(list(blocks))


def test_weights_are_exponential_and_strictly_positive():
    weights = matrix(BootstrapWeights.plain(50, 1000, seed=0))
    assert weights.shape == (50, 1000)
    assert weights.min() > 0
    assert stats.kstest(weights.ravel(), "expon").statistic < 0.01


def test_a_group_has_one_weight_whatever_it_is_drawn_beside():
    whole = matrix(BootstrapWeights([WeightStream(7, 5, np.arange(5))], 70, seed=1))
    mixed = matrix(
        BootstrapWeights(
            [WeightStream(8, 5, np.arange(5)), WeightStream(7, 5, np.array([1, 4]))], 70, seed=1
        )
    )
    np.testing.assert_array_equal(mixed[5:], whole[[1, 4]])
    assert not np.array_equal(mixed[:5], whole)


def test_weights_too_large_to_keep_are_the_same_for_every_model(monkeypatch):
    kept = matrix(BootstrapWeights.plain(300, 40, seed=0))
    monkeypatch.setattr(resampling, "CACHE_BYTES", 0)
    draws = BootstrapWeights.plain(300, 40, seed=0)
    np.testing.assert_array_equal([matrix(draws), matrix(draws)], [kept, kept])


def test_subsets_double_up_to_half_the_groups_and_come_with_their_complements():
    present = np.arange(2, 23)
    subsets = GroupSubsets(present, 23, [0])
    inside, outside = matrix(subsets)[present].T.reshape(*subsets.shape, len(present))
    assert subsets.sizes == [1, 2, 4, 8, 10]
    assert (subsets.sizes == inside.sum(axis=-1).T).all()
    assert (inside + outside == 1).all()


@pytest.mark.parametrize("has_scores", [True, False])
def test_the_complements_from_the_totals_score_as_they_do_under_their_own_weights(has_scores):
    generator, size = np.random.default_rng(0), 2 * FEW_GROUPS
    truth, groups = generator.integers(3, size=900), generator.integers(5, size, size=900)
    tallier = Tallier(truth, generator.random((900, 3)).round(2), groups, size, has_scores)
    subsets = GroupSubsets(np.unique(groups), size, [0])
    assert tallier.splits_cheaply
    np.testing.assert_array_equal(
        subsets.metrics(tallier, FORMULAS), resampling.weighted_metrics(tallier, subsets)
    )


def test_the_complements_of_a_yes_or_no_question_follow_from_its_totals():
    generator, size = np.random.default_rng(0), 2 * FEW_GROUPS
    scores, groups = generator.random(900).round(2), generator.integers(size, size=900)
    tallier = YesNoTallier(generator.random(900) < scores, scores > 0.5, scores, groups, size)
    subsets = GroupSubsets(np.unique(groups), size, [0])
    assert tallier.splits_cheaply
    np.testing.assert_array_equal(
        subsets.metrics(tallier, YES_NO_FORMULAS),
        resampling.weighted_metrics(tallier, subsets, YES_NO_FORMULAS),
    )


def test_published_draws_take_half_of_each_group_without_replacement():
    groups = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [1, 5, 8]))
    draws = half_of_each_group(groups, 30, seed=0)
    assert all(np.bincount(groups[np.unique(draw)]).tolist() == [0, 2, 4] for draw in draws)
    assert len(np.unique(np.concatenate(draws))) == 13
