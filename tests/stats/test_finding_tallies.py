import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from rankshift.stats.findings import FINDING_FORMULAS, FindingsTallier, point_scores
from rankshift.stats.metrics import all_metrics
from rankshift.stats.tallies import LEFT_OUT_WEIGHT


def by_scikit_learn(marks, scores, weights):
    rows = []
    for true, score in zip(marks.T, scores.T, strict=True):
        keep = ~np.isnan(true) & (weights > 0)
        if len(set(true[keep])) == 2:
            y, s, w = true[keep], score[keep], {"sample_weight": weights[keep]}
            ranked = metrics.roc_auc_score(y, s, **w), metrics.average_precision_score(y, s, **w)
            called = (
                f(y, s >= 0.5, **w) for f in (metrics.f1_score, metrics.balanced_accuracy_score)
            )
            rows.append([*ranked, *called])
    return np.mean(rows, axis=0) if rows else np.full(4, np.nan)


def drawn(seed, items=25, groups=7):
    generator = np.random.default_rng(seed)
    marks = generator.choice([0, 1, np.nan], (items, 3), p=[0.75, 0.15, 0.1])
    scores = generator.integers(0, 9, marks.shape) / 8
    return marks, scores, generator.integers(0, groups, items), generator


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_weighted_scores_equal_scikit_learns(seed):
    marks, scores, groups, generator = drawn(seed)
    weights = generator.exponential(size=(7, 1)) * (generator.random((7, 1)) < 0.8)
    tally = FindingsTallier(marks, scores >= 0.5, scores, groups, 7).weighted(weights)
    expected = by_scikit_learn(marks, scores, weights[groups, 0])
    np.testing.assert_allclose(all_metrics(tally, FINDING_FORMULAS)[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_leaving_a_group_out_equals_taking_its_weight_away(seed):
    marks, scores, groups, _ = drawn(seed, items=60)
    tallier = FindingsTallier(marks, scores >= 0.5, scores, groups, 7)
    (left_out,) = tallier.leave_one_out()
    expected = tallier.weighted(1 - (1 - LEFT_OUT_WEIGHT) * np.eye(7))
    np.testing.assert_allclose(
        all_metrics(left_out, FINDING_FORMULAS), all_metrics(expected, FINDING_FORMULAS), atol=1e-6
    )


def test_a_finding_with_one_side_is_left_out_of_the_mean():
    marks = np.array([[1, 1, 0], [0, 1, 0], [1, 1, 0]], float)
    scores = np.array([[0.9, 0.1, 0.9], [0.1, 0.1, 0.9], [0.5, 0.1, 0.9]])
    assert point_scores(marks, scores) == dict.fromkeys(FINDING_FORMULAS, 1)
