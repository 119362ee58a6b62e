import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom
from support.adapted_sites import keywords, shifted_site

import rankshift

pytestmark = pytest.mark.slow
PROMISE = {"positive": "1", "sensitivity": 0.9}


def one_score(items, prevalence, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    labels = (random.random(items) < prevalence).astype(int)
    truth = pd.DataFrame({"item": [f"{n:05}.png" for n in range(items)], "label": labels})
    return truth, truth[["item"]].assign(score=expit(random.normal(2 * labels + shift)))


def test_for_independent_positives_the_threshold_is_the_binomial_one():
    truth, scores = one_score(300, 0.4)
    found = rankshift.adapt({"net": scores}, answers=truth, **PROMISE)
    positives = np.sort(scores["score"][truth["label"] == 1])
    misses = np.flatnonzero(binom.cdf(np.arange(99), len(positives), 0.1) <= 0.05)[-1]
    assert found.threshold["threshold"].iloc[0] == pytest.approx(positives[misses])
    called = found.decisions["label"] == "1"
    assert called.tolist() == (scores["score"] >= positives[misses]).tolist()


def test_too_few_positives_are_refused_with_the_number_that_it_takes():
    truth, scores = one_score(300, 0.4)
    given = {"predictions": {"net": scores}, **PROMISE}
    with pytest.raises(rankshift.InputError, match="takes 29 independent positives"):
        rankshift.adapt(**given, answers=truth.head(50))
    clustered = truth.assign(patient=truth.index % 10)
    with pytest.raises(rankshift.InputError, match="lie in 10 patients and count as about 9"):
        rankshift.adapt(**given, answers=clustered, group="patient")


def test_pooled_models_keep_a_promise_for_several_positive_classes(tmp_path):
    site = shifted_site(items=1000, patients=500)
    given = keywords(site, 200) | {"negative": "normal", "sensitivity": 0.8}
    found = rankshift.adapt(**given, out=tmp_path)
    positive, called = site.truth["label"] != "normal", found.decisions["label"] == "positive"
    assert called[positive][200:].mean() >= 0.8
    row = found.gain.set_index("metric").loc["specificity"]
    assert 0.5 < row["low"] < 1 - called[~positive].mean() < row["high"]
    assert rankshift.apply(tmp_path, site.predictions)["label"].equals(found.decisions["label"])


def test_without_labels_the_given_prevalence_restores_homes_operating_point():
    (truth, home), (labels, scores) = one_score(4000, 0.5), one_score(4000, 0.2, 1.5, seed=1)
    at_home = {"home": {"net": home}, "home_truth": truth, **PROMISE}
    found = rankshift.adapt({"net": scores}, **at_home, prevalence=0.2, good_enough="ppv=0.1")
    called, positive = found.decisions["label"] == "1", labels["label"] == 1
    assert called[positive].mean() == pytest.approx(0.9, abs=0.02)
    assert 1 - called[~positive].mean() == pytest.approx(0.76, abs=0.02)  # Φ(2 - 1.28)
    assert found.acceptance["status"].tolist() == ["unknown"]
    # Told half the true odds, it foresees what it then reaches.
    wrong = rankshift.adapt({"net": scores}, **at_home, prevalence=1 / 9)
    reached = (wrong.decisions["label"] == "1")[positive].mean()
    assert wrong.prevalence["sensitivity"].iloc[-1] == pytest.approx(reached, abs=0.025)
    assert reached < 0.87


def test_a_scanners_update_is_undone(reference_data):
    def read(name):
        table = pd.read_csv(reference_data / "scanners" / f"{name}.csv").rename_axis("item")
        return table["malignant"].astype(int).rename("label"), {
            "net": table[["pred1"]].reset_index()
        }

    (truth, home), (labels, scores) = read("A"), read("A_after_update")
    at_home = {"home": home, "home_truth": truth.reset_index(), "positive": "1"}
    found = rankshift.adapt(scores, **at_home, sensitivity=0.82, prevalence=labels.mean())
    called = found.decisions.astype({"item": int}).sort_values("item")["label"].to_numpy() == "1"
    rates = called[labels == 1].mean(), 1 - called[labels == 0].mean()
    assert rates == pytest.approx((0.82, 0.81), abs=0.03)


def test_a_single_score_is_refused_with_the_flag_that_names_homes_other_class():
    (truth, home), (_, scores) = one_score(400, 0.5), one_score(400, 0.2, 1.5, seed=1)
    truth["label"] = np.where(truth["label"], "malignant", "benign")
    given = {"home": {"net": home}, "home_truth": truth, "prevalence": 0.2}
    given |= PROMISE | {"positive": "malignant"}
    with pytest.raises(rankshift.InputError, match=r"(?s)'benign'.*class_order"):
        rankshift.adapt({"net": scores}, **given)
    found = rankshift.adapt({"net": scores}, **given, class_order=["benign", "malignant"])
    assert set(found.decisions["label"]) == {"benign", "malignant"}
