import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import metrics

from rankshift.stats.metrics import FORMULAS
from rankshift.stats.sampling import (
    inclusion_probabilities,
    pivotal_sample,
    spreading_order,
    systematic_sample,
)
from rankshift.stats.soft_labels import of_confusion, of_order, soft_confusion
from rankshift.stats.vote import PRIOR_DEVIATION, Calibration, kappa_distances


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_each_item_is_drawn_as_often_as_its_probability_says(random):
    sizes = random.lognormal(0, 1.5, 60)
    probabilities = inclusion_probabilities(sizes, 20)
    assert probabilities.sum() == pytest.approx(20)
    assert (probabilities == 1).any()
    order = spreading_order(random.integers(3, size=60), np.arange(60) % 7, sizes, random)
    drawn = [systematic_sample(probabilities, order, start) for start in np.arange(1000) / 1000]
    assert {len(set(sample)) for sample in drawn} == {20}
    assert np.bincount(np.concatenate(drawn)) / 1000 == pytest.approx(probabilities, abs=0.002)
    drawn = [pivotal_sample(probabilities, order, random) for _ in range(5000)]
    assert {len(set(sample)) for sample in drawn} == {20}
    assert np.bincount(np.concatenate(drawn)) / 5000 == pytest.approx(probabilities, abs=0.025)


def test_every_group_gets_its_share_to_within_two(random):
    groups, sizes = random.integers(12, size=500), random.uniform(1, 3, 500)
    probabilities = inclusion_probabilities(sizes, 50)
    order = spreading_order(random.integers(4, size=500), groups, sizes, random)
    drawn = np.bincount(groups[pivotal_sample(probabilities, order, random)], None, 12)
    assert np.abs(drawn - np.bincount(groups, probabilities)).max() < 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("macro_f1", lambda *a, **k: metrics.f1_score(*a, average="macro", **k)),
        ("mcc", metrics.matthews_corrcoef),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
    ],
)
def test_soft_labels_score_as_weighted_copies_of_the_items(name, expected, random):
    labels, predicted = random.dirichlet(np.ones(3), 40), random.integers(3, size=40)
    copies = np.tile(np.arange(3), 40), predicted.repeat(3)
    found = of_confusion(FORMULAS[name], soft_confusion(predicted, labels), np.ones(3, bool))
    assert found.value == pytest.approx(expected(*copies, sample_weight=labels.ravel()))
    labels[7, 1] += 1e-3
    moved = expected(*copies, sample_weight=labels.ravel()) - found.value
    assert found.gradient[predicted[7], 1] == pytest.approx(moved / 1e-3, rel=1e-2)


def test_negative_entries_offset_others_and_add_no_errors():
    counts = np.array([[50, 3, -2], [-1, 40, 4], [2, -1, 30], [0, 0, 0]], float)
    found = of_confusion(FORMULAS["balanced_accuracy"], counts, np.ones(3, bool))
    assert found.value == pytest.approx(np.mean([50 / 51, 40 / 42, 30 / 32]))


def test_the_auroc_of_hard_labels_and_its_gradient(random):
    truth, ranks = random.integers(3, size=50), random.integers(8, size=(50, 3))
    labels = np.eye(3)[truth]
    found = of_order(ranks, labels)
    each = [metrics.roc_auc_score(truth == c, ranks[:, c]) for c in range(3)]
    assert found.value == pytest.approx(np.mean(each))
    labels[4] += [1e-5, 2e-5, 0]
    moved = of_order(ranks, labels).value - found.value
    assert found.gradient[4] @ [1e-5, 2e-5, 0] == pytest.approx(moved, rel=1e-3)


def test_distances_are_one_minus_kappa(random):
    predicted = random.integers(3, size=(2, 80))
    assert kappa_distances(predicted, 3)[0, 1] == pytest.approx(
        1 - metrics.cohen_kappa_score(*predicted)
    )


@pytest.mark.parametrize("separable", [False, True])
def test_the_calibration_is_the_most_probable_one(separable, random):
    logs = np.log(random.dirichlet(np.full(4, 0.3), 300) + 0.002)
    labels = logs.argmax(axis=1) if separable else random.choice(4, 300, p=[0.9, 0.1, 0, 0])
    prior = np.append(np.zeros(4), 1)

    def loss(parameters):
        fit = log_softmax(parameters[-1] * logs + parameters[:-1], axis=1)[np.arange(300), labels]
        return ((parameters - prior) ** 2).sum() / 2 / PRIOR_DEVIATION**2 - fit.sum()

    assert Calibration.fit(logs, labels).parameters == pytest.approx(
        minimize(loss, prior).x, abs=1e-3
    )
