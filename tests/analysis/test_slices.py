from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score
from support.generated_evidence import analyze, evidence, items, one, pick

from rankshift.config.analysis import Options
from rankshift.errors import InputError

TRUTH = np.arange(192) % 4
F1 = {"metric": "macro_f1"}


def f1(cell, keep):
    predicted = cell.scores[keep].argmax(axis=1)
    return f1_score(TRUTH[keep], predicted, labels=np.unique(TRUTH[keep]), average="macro")


def test_a_subgroup_is_scored_on_the_classes_that_it_has():
    old = (np.arange(192) < 100) & (TRUTH < 3)
    given = evidence({"x": {"m": 1}}, tables={"x": items("x").assign(age=np.where(old, "old", ""))})
    table = analyze(given, Options(resamples=20, subgroups=("age",))).subgroups
    row = one(table, subgroup="old", **F1)
    assert row["low"] < row["value"] == pytest.approx(f1(given.predictions[0], old))
    assert (row["items"], row["groups"], row["classes"]) == (75, 7, 3)
    assert one(table, subgroup="(empty)", **F1)["items"] == 117
    with pytest.raises(InputError, match="Did you mean 'age'"):
        analyze(given, Options(subgroups=("aeg",)))


def test_a_subgroup_of_one_class_has_only_its_recall_with_the_interval_of_that_class():
    table = items("x").assign(finding=lambda t: t["label"]).query("label != 'a' or group < 'p5'")
    given = evidence({"x": {"m": 1}}, seeds="123", tables={"x": table})
    results = analyze(given, Options(resamples=1, subgroups=("finding",)))
    rows = pick(results.subgroups, subgroup="a").set_index("metric")
    recalls = ["balanced_accuracy", "macro_recall", "weighted_recall"]
    of_class = one(results.classes, label="a")
    expected = [of_class[f"sensitivity{end}"] for end in ("", "_low", "_high")]
    np.testing.assert_allclose(rows.loc[recalls, ["value", "low", "high"]], [expected] * 3)
    others = rows.drop(recalls)
    assert len(others) == 6
    assert others["value"].isna().all()
    assert others["note"].str.contains("one class").all()


def test_a_leak_is_valued_on_the_classes_that_survive():
    leaked = (np.arange(192) < 128) | (TRUTH == 3)
    given = evidence({"x": {"m": 0.5, "n": 1.5}}, tables={"x": items("x").assign(leaked=leaked)})
    memorising, honest = given.predictions
    scores = np.where(leaked[:, None], np.eye(4)[TRUTH], memorising.scores)
    memorising = replace(memorising, scores=scores)
    results = analyze(replace(given, predictions=[memorising, honest]), Options(resamples=20))
    row = one(results.leak_scores, model="m", **F1)
    assert row["with_leaks"] == pytest.approx(f1(memorising, TRUTH < 3))
    assert row["without_leaks"] == pytest.approx(f1(memorising, ~leaked))
    choice = one(results.leak_choice, **F1)
    assert (choice["chosen_with"], choice["chosen_without"]) == ("m", "n")
    assert (choice["classes_lost"], choice["leaked"]) == ("d", 144)


def test_a_target_that_leaks_whole_has_no_score_without_the_leak():
    given = evidence({"x": {"m": 1}}, tables={"x": items("x").assign(leaked=True)})
    results = analyze(given, Options(resamples=20))
    assert results.leak_scores.empty
    assert "192 of the 192" in one(results.caveats, kind="leak")["text"]


@pytest.mark.slow
def test_the_published_interval_is_far_narrower_than_the_default():
    options = Options(resamples=20, interval="gastrohun")
    row = one(analyze(evidence({"x": {"m": 1}}), options).published_interval, **F1)
    assert row["mean"] == pytest.approx(row["value"], abs=0.02)
    assert 0 < 5 * row["margin"] < row["high"] - row["value"]
    ungrouped = analyze(
        evidence({"x": {"m": 1}}, tables={"x": items("x").assign(group="")}), options
    )
    assert ungrouped.published_interval.empty
    assert len(pick(ungrouped.caveats, kind="not_scored")) == 1


@pytest.mark.parametrize(("leaked", "kind"), [(5, "leak_excluded"), (1000, "remnant")])
def test_what_is_left_of_a_target_that_mostly_leaks_gives_no_verdict(leaked, kind):
    given = evidence({"x": {"m": 4, "n": 0}}, targets={"x": {"excluded": {"leaked": leaked}}})
    found, is_remnant = analyze(given, Options(resamples=20)), kind == "remnant"
    assert f"{leaked:,} of the {leaked + 192:,} frames" in one(found.caveats, kind=kind)["text"]
    assert set(pick(found.scores, model="n")["unreliable"]) == {is_remnant}
    assert set(found.verdict["status"]) == {"unknown" if is_remnant else "holds"}
