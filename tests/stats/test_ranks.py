import numpy as np
import pytest
from scipy import stats

from rankshift.stats.ranks import RULES, rank_shares, ranks, regret


def test_tied_models_share_the_mean_rank():
    scores = np.random.default_rng(0).integers(0, 4, (50, 6)) / 4
    np.testing.assert_array_equal(ranks(scores), stats.rankdata(-scores, axis=1))


def test_rounding_breaks_no_tie():
    assert ranks(np.array([0.1 + 0.2, 0.3])).tolist() == [1.5, 1.5]


def test_tied_models_share_their_places():
    shares = rank_shares(np.array([[0.9, 0.9, 0.1], [0.2, 0.5, 0.7]]))
    assert shares.tolist() == [[0.25, 0.25, 0.5], [0.25, 0.75, 0], [0.5, 0, 0.5]]


def test_regret_averages_over_tied_winners():
    assert regret(np.array([0.9, 0.9, 0.1]), np.array([0.2, 0.4, 0.8])) == pytest.approx(0.5)


def test_each_rule_can_choose_another_model():
    scores = np.array([[0.50, 0.51, 0.45, 0.0], [0.90, 0.30, 0.85, 0.4], [0.30, 0.61, 0.45, 0.6]])
    scores[:, 0] += [0, 0.09, 0]
    chosen = {name: rule(scores).argmax() for name, rule in RULES.items()}
    assert chosen == {"mean_score": 0, "mean_rank": 1, "worst_regret": 2}
