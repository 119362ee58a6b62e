from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.tasks.classes.views import CellScores
from rankshift.config.analysis import Options
from rankshift.datasets.spaces import LabelSpace
from rankshift.report.answer import answer
from rankshift.report.sections.summary import reversal_summary
from rankshift.report.view import leading_view
from rankshift.stats.metrics import all_metrics
from rankshift.stats.tallies import concat_tallies

F1 = {"metric": "macro_f1"}
MIXES = {"x": "aaaaabcd", "y": "abbcccdd"}


@pytest.fixture(scope="module")
def given():
    tables = {name: items(name, classes=classes) for name, classes in MIXES.items()}
    return evidence({"x": {"m": 2.5, "n": 0.5}, "y": {"m": 0.5, "n": 2.5}}, tables=tables)


@pytest.fixture(scope="module")
def results(given):
    return analyze(given, Options(resamples=20, class_mix="y"))


def weighted_scores(truth, scores, weights):
    predicted, common = scores.argmax(axis=1), {"sample_weight": weights}
    aurocs = [metrics.roc_auc_score(truth == c, scores[:, c], **common) for c in range(4)]
    return {
        "macro_f1": metrics.f1_score(truth, predicted, average="macro", **common),
        "mcc": metrics.matthews_corrcoef(truth, predicted, **common),
        "mauroc": np.mean(aurocs),
    }


def at_mix(given, model, target, mix):
    (cell,) = (c for c in given.predictions if (c.model, c.target) == (model, target))
    labels = np.resize(list(MIXES[target]), 192)
    weights = [MIXES[mix].count(label) / MIXES[target].count(label) for label in labels]
    return weighted_scores(np.searchsorted(list("abcd"), labels), cell.scores, weights)


@pytest.mark.parametrize("metric", ["macro_f1", "mcc", "mauroc"])
def test_scores_at_a_mix_and_gaps_equal_scikit_learns_with_sample_weights(given, results, metric):
    s = {a + b: at_mix(given, "m", a, b)[metric] for a in "xy" for b in "xy"}
    row = one(results.scores, target="x", space="native-at-y", model="m", metric=metric)
    assert row["low"] < row["value"] == pytest.approx(s["xy"])
    row = one(results.gaps, model="m", metric=metric)
    assert row["gap"] == pytest.approx(s["yy"] - s["xx"])
    assert row["class_mix"] == pytest.approx((s["xy"] - s["xx"] + s["yy"] - s["yx"]) / 2)
    assert row["within_classes"] == pytest.approx((s["yx"] - s["xx"] + s["yy"] - s["xy"]) / 2)


@pytest.mark.parametrize("groups", [8, 250])
def test_each_jackknife_sample_is_brought_to_the_mix_again(groups):
    random = np.random.default_rng(0)
    truth, units = random.choice(4, 500, p=[0.6, 0.2, 0.1, 0.1]), np.arange(500) % groups
    scores = np.eye(4)[truth] + random.normal(size=(500, 4))
    cell = CellScores(tuple("abcd"), truth, scores, units, True)
    tallier = cell.tallier(groups, tuple(zip("abcd", [0.25] * 4, strict=True)))
    kept = units != 3
    expected = weighted_scores(truth[kept], scores[kept], 1 / np.bincount(truth[kept])[truth[kept]])
    left_out = all_metrics(concat_tallies(list(tallier.leave_one_out())))[:3, 3]
    weighted = all_metrics(tallier.weighted((np.arange(groups) != 3)[:, None] * 1.0))[:3, 0]
    for found in (left_out, weighted):
        assert found[:2] == pytest.approx([expected["macro_f1"], expected["mcc"]], abs=1e-6)
        assert found[2] == pytest.approx(expected["mauroc"], abs=2e-3)  # its weights stay fixed


def test_a_reversal_within_classes_survives_and_its_classes_add_up(given, results):
    row = one(results.reversals, space="native", **F1)
    assert row["significant"]
    assert row["survives_equal_mix"]
    parts = pick(results.reversal_classes, space="native", **F1)
    assert parts["difference_a"].sum() == pytest.approx(row["difference_a"])
    assert parts["share"].sum() == pytest.approx(1)
    truth = np.resize([0, 1, 1, 2, 2, 2, 3, 3], 192)
    m, n = (c.scores.argmax(axis=1) for c in given.predictions if c.target == "y")
    by_class = metrics.f1_score(truth, m, average=None) - metrics.f1_score(truth, n, average=None)
    assert parts["difference_b"].tolist() == pytest.approx(by_class / 4)
    shown = pick(results.disagreements, target="y")
    rows = [int(item.split("-")[-1].removesuffix(".jpg")) for item in shown["item"]]
    assert len(rows) == 6
    assert (n[rows] == truth[rows]).all()
    assert shown["other_predicts"].tolist() == ["abcd"[label] for label in m[rows]]
    assert (shown["other_predicts"] != shown["label"]).all()


@pytest.mark.slow
def test_a_reversal_by_prevalence_alone_vanishes_at_an_equal_mix_and_the_answer_says_so():
    random, targets, cells = np.random.default_rng(0), [], []
    recalls = {"eager": np.array([0.7, 0.98]), "shy": np.array([0.98, 0.7])}
    for name, classes in (("screening", "a" * 9 + "b"), ("referral", "a" + "b" * 9)):
        table = items(name, groups=100, size=20, classes=classes)
        truth = (table["label"] == "b").to_numpy(int)
        targets.append(Target(name, {"": table}))
        for model, recall in recalls.items():
            predicted = np.where(random.random(2000) < recall[truth], truth, 1 - truth)
            cells.append(Predictions(model, name, "", ("a", "b"), np.eye(2)[predicted]))
    results = analyze(Evidence(targets, [], cells), Options(resamples=1, class_mix="balanced"))
    row = one(results.reversals, space="native", **F1)
    assert row["significant"]
    assert not row["survives_equal_mix"]
    assert not pick(results.reversals, space="native-at-balanced")["significant"].any()
    assert (
        "a is 90% of screening and 10% of referral"
        in one(results.caveats, kind="class_mix")["text"]
    )
    assert "different class mix may be the whole cause" in reversal_summary(leading_view(results))
    assert "- The sites differ in how common each class is." in answer(results)


def test_like_mixes_are_not_warned_of():
    results = analyze(evidence({"x": {"m": 1}, "y": {"m": 1}}), Options(resamples=1))
    assert pick(results.caveats, kind="class_mix").empty
    assert results.gaps["class_mix"].abs().max() < 1e-12


def test_what_a_cap_drops_is_counted_and_its_mix_is_given_in_the_label_space():
    mapping = {(None, label): "normal" if label == "a" else "lesion" for label in "abcd"}
    given = evidence({"x": {"m": 1}}, spaces=[LabelSpace("two", ("lesion", "normal"), mapping)])
    capped = replace(given.targets[0], capped={("a", "x"): 288})
    results = analyze(replace(given, targets=[capped]), Options(resamples=1))
    assert one(results.exclusions, space="two", reason="cap")["items"] == 288
    assert one(results.counts, space="two")["excluded"] == 288
    assert "lesion from 30% to 75%" in one(results.caveats, kind="cap")["text"]
