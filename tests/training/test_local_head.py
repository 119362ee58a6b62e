import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import scale

from rankshift.analysis.adapting.cross_fitting import Answers
from rankshift.stats.goals import Goal
from rankshift.training.fit.local_head import HeadFitter

ANSWERED = np.arange(0, 600, 10)


def shifted_site(shares=(1 / 3, 1 / 3, 1 / 3), knows=0.0, goal=Goal()):  # noqa: B008
    """The plain model has random scores, plus `knows` for the true class."""
    chance = np.random.default_rng(0)
    at_home, labels = np.arange(150) % 3, chance.choice(3, 600, p=shares)
    home, site = (chance.normal(size=(len(y), 8)) + 1.5 * np.eye(8)[y] for y in (at_home, labels))
    plain = softmax(chance.normal(size=(600, 3)) + knows * np.eye(3)[labels], axis=1)
    home, site = home.astype(np.float32), (3 * site + 5).astype(np.float32)
    fitter = HeadFitter.of(home, at_home, site, plain, np.arange(600) // 30, goal)
    return fitter, Answers.random(ANSWERED, labels[ANSWERED]), labels, home


def test_the_head_is_scikit_learns_on_both_sites_rows_standardised_at_the_sites_mix():
    fitter, answers, _, home = shifted_site((0.6, 0.3, 0.1), goal=Goal("mcc"))
    site, mix = scale(fitter.site.astype(float)), np.bincount(answers.labels) + 1
    mean = np.average(home, 0, mix[fitter.home_labels])
    variance = np.average((home - mean) ** 2, 0, mix[fitter.home_labels])
    expected = LogisticRegression(C=0.01, tol=1e-8).fit(
        np.concatenate([(home - mean) / np.sqrt(variance), site[ANSWERED]]),
        np.concatenate([fitter.home_labels, answers.labels]),
        [1] * 150 + [150 / 60] * 60,
    )
    found = fitter.head(answers).probabilities(fitter.site)
    np.testing.assert_allclose(found, expected.predict_proba(site), atol=0.01)


@pytest.mark.parametrize("metric", ["macro_f1", "mauroc"])
@pytest.mark.parametrize(("knows", "is_kept"), [(0, False), (8, True)])
def test_the_plain_model_is_kept_only_where_it_is_the_better(metric, knows, is_kept):
    fitter, answers, *_ = shifted_site(knows=knows, goal=Goal(metric))
    assert (fitter.fit(answers) is None) == is_kept


def test_the_head_decides_for_the_studys_metric():
    scores = {}
    for metric in ("mcc", "balanced_accuracy"):
        fitter, answers, labels, _ = shifted_site((0.84, 0.08, 0.08), goal=Goal(metric))
        calls = fitter.head(answers).probabilities(fitter.site).argmax(axis=1)
        scores[metric] = balanced_accuracy_score(labels, calls)
    assert scores["balanced_accuracy"] > scores["mcc"] + 0.05
