import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn import metrics

from rankshift.stats.goals import SHIFTS, Goal, quantiles
from rankshift.stats.pooling import fit_mixture, log_scores

SCORERS = {
    Goal("macro_f1"): lambda y, p, w: metrics.f1_score(y, p, average="macro", sample_weight=w),
    Goal("mcc"): lambda y, p, w: metrics.matthews_corrcoef(y, p, sample_weight=w),
    Goal("quadratic_kappa", (0, 1, 2)): lambda y, p, w: metrics.cohen_kappa_score(
        y, p, weights="quadratic", sample_weight=w
    ),
}


def predictions(skills, items=200):
    random = np.random.default_rng(0)
    truth = random.choice(3, items, p=[0.8, 0.15, 0.05])
    noise = random.normal(size=(len(skills), items, 3))
    return truth, softmax(noise + np.multiply.outer(skills, np.eye(3)[truth]), axis=2)


def test_the_fit_is_the_minimum_that_scipy_finds():
    truth, probabilities = predictions([2, 1, -1])
    logs, centre = log_scores(probabilities), np.full(3, 0.1)

    def loss(x):
        picked = log_softmax(logs @ x[:3] + x[3:], axis=1)[np.arange(len(truth)), truth]
        return -picked.sum() + 10 * ((x[:3] - centre) ** 2).sum() + 0.1 * (x[3:] ** 2).sum()

    expected = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3, tol=1e-12)
    found = fit_mixture(logs, truth, centre, 10, 0.1)
    assert found.weights[2] == pytest.approx(0)  # it would be negative
    assert np.concatenate(found) == pytest.approx(expected.x, abs=0.01)


@pytest.mark.parametrize("goal", SCORERS)
def test_scores_of_calls_equal_scikit_learns(goal):
    truth, probabilities = predictions([2, 1, 0])
    calls, sizes = probabilities.argmax(axis=2), np.arange(len(truth)) % 3 + 1.0
    found = goal.of_calls(calls, np.eye(3)[truth] * sizes[:, None])
    assert found == pytest.approx([SCORERS[goal](truth, row, sizes) for row in calls])


def test_auroc_from_quantiles_equals_scikit_learns():
    truth, (scores,) = predictions([1])
    scores = scores.round(1)  # with ties
    expected = np.mean([metrics.roc_auc_score(truth == c, scores[:, c]) for c in range(3)])
    found = Goal.of_quantiles(quantiles(scores, scores)[:, :, None], np.eye(3)[truth])
    assert found == pytest.approx([expected])


@pytest.mark.parametrize("goal", SCORERS)
def test_class_factors_come_close_to_the_best_of_all_combinations(goal):
    expected = softmax(np.random.default_rng(0).normal(size=(300, 3)) + np.array([3, 1, 0]), axis=1)
    near = np.exp(SHIFTS[np.abs(SHIFTS) <= 3])
    tried = [goal.class_factors(expected), [1, 1, 1], *([1, a, b] for a in near for b in near)]
    scores = goal.of_calls((np.array(tried)[:, None] * expected).argmax(axis=2), expected)
    assert scores[0] > max(scores[1] + 0.02, scores.max() - 0.005)
