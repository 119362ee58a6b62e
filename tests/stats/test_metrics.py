import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from rankshift.stats import tallies
from rankshift.stats.metrics import METRICS, all_metrics, average_precision, brier, point_scores
from rankshift.stats.tallies import LEFT_OUT_WEIGHT, Tallier, concat_tallies


def by_scikit_learn(truth, scores, weights):
    predicted, labels = scores.argmax(axis=1), np.unique(truth)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        actual = {
            "mcc": reference.matthews_corrcoef(truth, predicted, sample_weight=weights),
            "balanced_accuracy": reference.balanced_accuracy_score(
                truth, predicted, sample_weight=weights
            ),
            "mauroc": np.mean(
                [
                    reference.roc_auc_score(truth == c, scores[:, c], sample_weight=weights)
                    for c in labels
                ]
            ),
        }
    if len(labels) == 1 or len(set(predicted)) == 1:
        actual["mcc"] = 0  # by its definition; with weights, its 0/0 can round to anything
    for average in ("macro", "weighted"):
        values = reference.precision_recall_fscore_support(
            truth, predicted, labels=labels, average=average, sample_weight=weights, zero_division=0
        )
        actual |= {f"{average}_{n}": values[k] for k, n in enumerate(("precision", "recall", "f1"))}
    return np.array([actual[metric] for metric in METRICS])


@st.composite
def studies(draw):
    """With tied scores, classes without truth, groups without items and constant predictions."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    items, classes = draw(st.integers(2, 60)), draw(st.integers(2, 5))
    truth = random.integers(0, draw(st.integers(2, classes)), items)
    levels = draw(st.sampled_from([2, 5, 10**6]))
    scores = random.integers(0, levels, (items, classes)) / levels
    if draw(st.integers(0, 4)) == 0:
        scores[:] = scores[0]
    size = draw(st.integers(1, 12))
    return truth, scores, random.integers(0, size, items), size, random.exponential(size=(size, 1))


@pytest.mark.slow
@pytest.mark.parametrize("few_groups", [0, 200], ids=["over items", "over pairs of groups"])
@given(studies())
def test_weighted_metrics_equal_scikit_learns(few_groups, study):
    truth, scores, groups, size, weights = study
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tallies, "FEW_GROUPS", few_groups)
        actual = all_metrics(Tallier(truth, scores, groups, size).weighted(weights))[:, 0]
    np.testing.assert_allclose(
        actual, by_scikit_learn(truth, scores, weights[groups, 0]), atol=1e-9
    )


@pytest.mark.slow
@given(studies())
def test_point_scores_equal_scikit_learns(study):
    truth, scores, *_ = study
    expected = by_scikit_learn(truth, scores, None)
    np.testing.assert_allclose(list(point_scores(truth, scores).values()), expected, atol=1e-12)


@given(studies())
def test_the_jackknifes_shortcut_equals_weighing_each_group_down(study):
    truth, scores, groups, size, _ = study
    tallier = Tallier(truth, scores, groups, size)
    expected = tallier.weighted(1 - (1 - LEFT_OUT_WEIGHT) * np.eye(size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tallies, "FEW_GROUPS", 0)
        actual = concat_tallies(list(tallier.leave_one_out()))
    np.testing.assert_allclose(actual[:4], expected[:4], atol=1e-10)


def test_a_subset_is_scored_on_the_classes_that_it_has():
    random = np.random.default_rng(0)
    truth, scores = np.arange(60) % 3, random.random((60, 3))
    actual = all_metrics(Tallier(truth, scores, truth, 3).weighted(np.array([[1.0], [1.0], [0.0]])))
    kept = truth < 2
    np.testing.assert_allclose(actual[:, 0], by_scikit_learn(truth[kept], scores[kept], None))


def test_single_precision_weights_keep_the_mcc_of_a_nearly_constant_model():
    random = np.random.default_rng(0)
    truth, scores = random.choice(3, 20_000, p=[0.8, 0.1, 0.1]), np.tile([1.0, 0, 0], (20_000, 1))
    scores[0, 1] = 2
    weights = random.standard_exponential((20_000, 8), np.float32)
    actual = all_metrics(Tallier(truth, scores, np.arange(20_000), 20_000).weighted(weights))
    expected = by_scikit_learn(truth, scores, weights[:, 0].astype(float))
    np.testing.assert_allclose(actual[:, 0], expected, atol=1e-5)


def test_undefined_scores_are_nan():
    assert np.isnan(point_scores(np.zeros(3, int), np.eye(3))["mauroc"])
    assert np.isnan(list(point_scores(np.zeros(0, int), np.zeros((0, 3))).values())).all()


@given(studies())
def test_average_precision_and_brier_equal_scikit_learns(study):
    truth, scores, *_ = study
    positive, column = truth == truth[0], scores[:, truth[0]]
    assert average_precision(positive, column) == pytest.approx(
        reference.average_precision_score(positive, column)
    )
    hot = np.eye(scores.shape[1])[truth]
    expected = reference.mean_squared_error(hot, scores) * scores.shape[1]
    assert brier(truth, scores) == pytest.approx(expected)
