import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rankshift.stats.reordering import find_reordering


def model(counts, skill=3.0, seed=0):
    truth = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(counts)))
    return truth, skill * np.eye(len(counts))[truth] + noise


def find(truth, scores, groups=None):
    return find_reordering(truth, scores, np.arange(len(truth)) if groups is None else groups)


@pytest.mark.parametrize(
    "holds", [[1, 0], [2, 0, 1], [0, 4, 2, 3, 1], [1, 0, 3, 2], list(np.roll(range(12), 5))]
)
def test_the_class_that_each_column_holds_is_found_with_scikit_learns_auroc(holds):
    truth, scores = model([30] * len(holds))
    given = scores[:, holds]
    moves = [(column, label) for column, label in enumerate(holds) if column != label]
    result = find(truth, given)
    assert sorted(result.moves) == moves
    before = np.mean([roc_auc_score(truth == label, given[:, label]) for _, label in moves])
    after = np.mean([roc_auc_score(truth == label, scores[:, label]) for _, label in moves])
    assert (result.before, result.after) == pytest.approx((before, after))


def test_a_rotation_shows_though_one_class_has_no_truth():
    truth, scores = model([30, 30, 30, 0])
    assert sorted(find(truth, np.roll(scores, 1, axis=1)).moves) == [(1, 0), (2, 1), (3, 2)]


def test_negated_scores_are_a_reversal_and_no_permutation():
    truth, scores = model([30] * 5)
    result = find(truth, -scores)
    assert (result.moves, result.before < 0.1) == ([], True)


@pytest.mark.parametrize("counts", [[3, 3], [20, 20], [990, 10], [400, 2, 1], [4] * 10])
@pytest.mark.parametrize("skill", [0, 0.5])
def test_random_and_weak_models_pass(counts, skill):
    for seed in range(30):
        truth, scores = model(counts, skill, seed)
        top = np.eye(len(counts))[scores.argmax(axis=1)]
        assert (find(truth, scores), find(truth, top)) == (None, None)


@pytest.mark.parametrize("column", range(3))
def test_a_constant_model_passes_whichever_class_it_predicts(column):
    truth, _ = model([950, 50, 0])
    assert find(truth, np.tile(np.eye(3)[column], (1000, 1))) is None


def test_many_frames_of_few_groups_are_no_evidence():
    truth, scores = model([300, 300])
    assert find(truth, scores[:, ::-1])
    assert find(truth, scores[:, ::-1], groups=np.arange(600) // 150) is None


@pytest.mark.parametrize("counts", [[200, 200, 200], [200, 200, 0]])
def test_one_class_that_passes_for_another_is_no_permutation(counts):
    truth, scores = model(counts)
    scores[truth == 1] = scores[truth == 1][:, [0, 2, 1]]
    assert find(truth, scores) is None
