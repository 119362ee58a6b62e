from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score
from support.generated_evidence import analyze, evidence, items, one, pick, predict

from rankshift.analysis.evidence import Evidence, Predictions, Target
from rankshift.analysis.run import score_cells
from rankshift.analysis.tasks.classes.views import build_views
from rankshift.config.analysis import Options
from rankshift.config.data import Space
from rankshift.datasets.spaces import build_space
from rankshift.errors import InputError

QUICK = Options(resamples=20)


def space(classes, **more):
    return build_space("shared", Space(classes=classes, **more), "test")


def single(labels, classes, scores, spaces=(), **more):
    table = items("x", 1, len(labels)).assign(label=list(labels))
    cell = Predictions("m", "x", "", tuple(classes), np.array(scores, float), **more)
    return Evidence([Target("x", {"": table})], [], [cell], spaces)


def restricted(given):
    return build_views(given)[-1].scored_cell(given.predictions[0])


def test_restriction_equals_masking_the_logits():
    logits = np.random.default_rng(0).normal(size=(4, 4))
    cell = restricted(single("abca", "dcba", softmax(logits, axis=1), [space(["a", "b"])]))
    np.testing.assert_allclose(cell.scores, softmax(logits[[0, 1, 3]][:, [3, 2]], axis=1))


def test_restriction_sums_merged_classes_and_drops_untrained_ones():
    shared = space({"sick": ["a", "b", "d"], "well": ["c"]})
    given = single("ac", "abcd", [[0.1, 0.2, 0.3, 0.4]] * 2, [shared], support=(5, 5, 5, 0))
    np.testing.assert_allclose(restricted(given).scores, 0.5)


def test_a_row_without_mass_becomes_uniform_and_is_counted():
    given = single("ab", "abc", [[0, 0, 1], [0, 1, 0]], [space(["a", "b"])])
    assert restricted(given).scores.tolist() == [[0.5, 0.5], [0, 1]]
    assert "1 row(s)" in one(analyze(given, QUICK).caveats, kind="no_mass")["text"]


@pytest.mark.parametrize("classes", ["ab", "ba"])
def test_a_tie_goes_to_the_class_whose_name_sorts_first(classes):
    scores = score_cells(single("aab", classes, [[0.5, 0.5]] * 3, [space(list(classes))]))
    assert pick(scores, metric="weighted_recall")["value"].tolist() == pytest.approx([2 / 3] * 2)


def test_a_bare_label_outside_the_space_is_wrong():
    given = single("aab", "abc", np.eye(3)[[0, 2, 1]], [space(["a", "b"])], labels_only=True)
    scores = pick(score_cells(given), space="shared")
    assert one(scores, metric="macro_recall")["value"] == 0.75
    assert "mauroc" not in set(scores["metric"])


def test_a_space_can_map_a_name_per_dataset():
    shared = space(["a", "b"], datasets={"x": {"odd": "a"}, "y": {"odd": "b"}})
    given = single(["odd", "b"], ["a", "odd"], np.eye(2), [shared], dataset="y")
    assert one(score_cells(given), metric="mcc")["value"] == pytest.approx(1)


@pytest.mark.slow
def test_targets_with_different_classes_lead_with_those_in_common():
    skills = {target: {"m": 1, "n": 2} for target in "xy"}
    given = evidence(skills, tables={"y": items("y", classes="abc")}, spaces=[space(list("abcd"))])
    results = analyze(given, QUICK)
    assert results.spaces == ("shared-common", "shared", "native-common", "native")
    truth = np.arange(192) % 4
    predicted = given.predictions[0].scores[truth < 3, :3].argmax(axis=1)
    row = one(results.scores, target="x", space="shared-common", model="m", metric="macro_f1")
    assert row["value"] == pytest.approx(f1_score(truth[truth < 3], predicted, average="macro"))
    assert one(results.counts, target="x", space="shared-common")["excluded"] == 48


def test_native_scores_need_the_targets_classes():
    given = evidence({"x": {"m": 1}}, spaces=[space({"a": ["alpha"], "b": []})])
    table = given.targets[0].parts[""]
    other = predict(table, "n", "x", 1, np.random.default_rng(0), classes=("alpha", "b"))
    scores = score_cells(replace(given, predictions=[*given.predictions, other]))
    assert set(zip(scores["space"], scores["model"], strict=True)) == {
        ("native", "m"),
        ("shared", "m"),
        ("shared", "n"),
    }


def test_a_target_without_a_usable_space_is_refused():
    with pytest.raises(InputError, match="target 'x' can't be scored: model 'm' has no class 'z'"):
        analyze(single("az", "ab", np.eye(2)), QUICK)


def test_scores_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match="model 'm' lacks a finite score"):
        analyze(single("ab", "ab", [[np.nan, 0], [0, 1]]), QUICK)
