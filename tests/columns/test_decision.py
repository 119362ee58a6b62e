"""Which column is taken for the prediction. The figures come from scikit-learn."""

import json
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import logit
from support.prediction_tables import BINARY, ITEMS, NAMED, NUMBERED, read, sample, values

import rankshift
from rankshift.errors import InputError

two, three, named = sample(BINARY), sample(NUMBERED), sample(NAMED)
benign = sample(("benign", "malignant"))
P1, MALIGNANT = two.scores[:, 1], benign.scores[:, 1]


def columns(pattern, case, scores=None):
    scores = case.scores if scores is None else scores
    return {pattern.format(name): scores[:, index] for index, name in enumerate(case.classes)}


def ranked(case, best, prefix="index"):
    order = np.argsort(-case.scores)[:, :best]
    sorted_scores = np.take_along_axis(case.scores, order, axis=1)
    return {f"{prefix}_{k}": np.array(case.classes)[order[:, k]] for k in range(best)} | {
        f"prob_{k}": sorted_scores[:, k] for k in range(best)
    }


def lists(case, write):
    return {"probs": [write(row) for row in case.scores.tolist()]}


WITH_SCORES = {
    "class names": (named, columns("{}", named)),
    "0 and 1": (two, columns("{}", two)),
    "logit0": (three, columns("logit{}", three, np.log(three.scores))),
    "prob0": (three, columns("prob{}", three)),
    "LABEL_0": (two, columns("LABEL_{}", two)),
    "prob_class_0": (three, columns("prob_class_{}", three)),
    ".pred_0": (two, columns(".pred_{}", two) | {".pred_class": two.top}),
    "class_0_prob": (three, columns("class_{}_prob", three)),
    "P(polyp)": (named, columns("P({})", named)),
    "resnet_polyp": (named, columns("resnet_{}", named)),
    "logits and probabilities": (
        three,
        columns("logit_{}", three, np.log(three.scores)) | columns("prob_{}", three),
    ),
    "JSON list": (three, lists(three, json.dumps)),
    "NumPy list": (three, lists(three, lambda row: "[" + " ".join(map(str, row)) + " ]")),
    "tensor": (three, lists(three, lambda row: f"tensor({row}, device='cuda:0')")),
    "list of np.float64": (three, lists(three, lambda row: str(list(np.array(row))))),
    "dictionary": (
        named,
        {"scores": list(map(str, named.score_table[list(NAMED)].to_dict("records")))},
    ),
    "pos and neg": (two, {"prob_neg": 1 - P1, "prob_pos": P1}),
    "class told by the labels": (benign, {"pred": benign.top, "probability": MALIGNANT}),
    "list of one": (two, {"probs": [f"[{value}]" for value in P1]}),
    "timm": (three, ranked(three, 3)),
    "timm with labels": (named, ranked(named, 3, "label")),
    "timm in lists": (
        three,
        {
            "index": [str(row) for row in np.argsort(-three.scores)],
            "prob": [str(row) for row in (-np.sort(-three.scores)).tolist()],
        },
    ),
    "probability": (two, {"probability": P1}),
    "logit": (two, {"logit": logit(P1)}),
    "any name": (two, {"resnet": P1}),
    "named like the truth": (two, {"label": P1}),
    "label and probability": (two, {"y_pred": two.top, "y_score": P1}),
    "score of class 0": (two, {"prob_0": two.scores[:, 0]}),
    "named after its class": (benign, {"prob_malignant": MALIGNANT}),
    "named after the other": (benign, {"benign": benign.scores[:, 0]}),
    "score beside a time": (two, {"prob": P1, "seconds": np.linspace(0.1, 0.9, ITEMS)}),
}
WITH_LABELS = {
    "prediction": (named, {"prediction": named.top}),
    "label": (named, {"label": named.top}),
    "any name": (named, {"model_output": named.top}),
    "floats": (three, {"pred": three.top.astype(float)}),
    "true and false": (two, {"pred": two.top == "1"}),
    "with confidence": (two, {"label": two.top, "score": two.scores.max(axis=1)}),
    "beside a time and a flag": (
        two,
        {"label": two.top, "ms": 50 * P1[::-1], "male": P1[::-1] > 0.5},
    ),
    "beside an unnamed list": (named, {"label": named.top} | lists(named, str)),
    "timm's top 1": (two, {"index": two.top, "prob": two.scores.max(axis=1)}),
    "timm's top 2 of 3": (three, ranked(three, 2)),
}
VALID = [*WITH_SCORES.values(), *WITH_LABELS.values()]
read_valid = cache(lambda index: read(*VALID[index]))
TRUTH_NAMES = (
    *("label", "labels", "target", "targets", "class", "y", "y_true", "true", "truth", "gt"),
    *("ground_truth", "true_label", "actual", "diagnosis", "category", "Label", "reference"),
    *("class_name", "finding", "annotation", "gold"),
)


@pytest.mark.slow
@pytest.mark.parametrize("shape", WITH_SCORES)
def test_scores_give_scikit_learns_figures(shape):
    case, table = WITH_SCORES[shape]
    assert values(case, table) == pytest.approx(case.expected)


@pytest.mark.parametrize("shape", WITH_LABELS)
def test_labels_give_the_same_f1_and_no_auroc(shape):
    case, table = WITH_LABELS[shape]
    assert values(case, table) == pytest.approx({"macro_f1": case.expected["macro_f1"]})


@pytest.mark.slow
@settings(max_examples=150)
@example(list(WITH_SCORES).index("timm"), "label", "one-hot", False)
@example(list(WITH_SCORES).index("score of class 0"), "y", "one-hot", True)
@given(
    st.sampled_from(range(len(VALID))),
    st.sampled_from(TRUTH_NAMES),
    st.sampled_from(["as it is", "floats", "upper case", "numbered", "one-hot"]),
    st.booleans(),
)
def test_a_copy_of_the_truth_changes_no_score_or_is_refused(index, name, form, first):
    case, table = VALID[index]
    numbers = np.searchsorted(case.classes, case.truth)
    copy = {
        "as it is": {name: case.truth},
        "floats": {name: [f"{label}.0" if label.isdigit() else label for label in case.truth]},
        "upper case": {name: np.char.upper(case.truth)},
        "numbered": {name: numbers},
        "one-hot": columns(name + "_{}", case, np.eye(len(case.classes))[numbers]),
    }[form]
    copy = {column: cells for column, cells in copy.items() if column not in table}
    before = read_valid(index)
    with suppress(InputError):
        after = read(case, copy | table if first else table | copy)
        assert after.scores.classes == before.scores.classes
        np.testing.assert_array_equal(after.scores.scores, before.scores.scores)


@pytest.mark.parametrize("name", ["label", "target", "y_true", "true"])
@pytest.mark.parametrize(
    "shape", ["probability", "any name", "JSON list", "class names", "0 and 1"]
)
def test_a_usual_copy_of_the_truth_is_not_even_refused(shape, name):
    case, table = WITH_SCORES[shape]
    decision = read(case, {name: case.truth} | table)
    assert decision.scores.top_classes().tolist() == case.top.tolist()
    assert f"'{name}'" in decision.layout.partition("unused")[2]


def test_a_one_hot_copy_under_the_class_names_loses_to_predicted_labels():
    one_hot = pd.get_dummies(named.truth, dtype=int).to_dict("list")
    assert values(named, one_hot | {"pred": named.top})["macro_f1"] == named.expected["macro_f1"]


def test_a_perfect_model_is_scored_with_a_question():
    decision = read(named, {"label": named.truth, "prediction": named.truth})
    assert "'prediction' equals the truth in every row" in " ".join(decision.scores.notes)


NEARLY_TRUE = np.where(np.arange(ITEMS) == 0, two.truth.astype(int) ^ 1, two.truth.astype(int))
AMBIGUOUS = {
    "two models": (named, {"resnet": named.top, "swin": np.roll(named.top, 1)}, "resnet", "swin"),
    "two scores": (two, {"prob": P1, "prob_tta": P1**2}, "prob", "prob_tta"),
    "another threshold": (two, {"prob": P1, "pred": (P1 > 0.2) * 1}, "prob", "pred"),
    "a perfect model": (two, {"quality": P1, "prediction": two.truth}, "quality", "prediction"),
    "folds": (two, {"fold_0": P1, "fold_1": P1**2, "fold_2": P1**3}, "fold_0", "fold_1"),
    "folds like classes": (two, {"pred_0": P1**2, "pred_1": P1}, "pred_1", "pred_*"),
    "two sets": (
        three,
        columns("prob_{}", three) | columns("score_{}", three, three.scores[::-1]),
        "prob_*",
        "score_*",
    ),
}


@pytest.mark.parametrize("prediction", [{"probability": P1}, {"resnet": two.top}])
def test_an_outdated_truth_beside_a_prediction_is_refused_with_both_ways_on(prediction):
    table = prediction | {"label": NEARLY_TRUE}
    with pytest.raises(rankshift.InputError, match=r"'label' differs .* in 1 of 30") as caught:
        values(two, table)
    assert "corrected_labels=True" in str(caught.value)
    assert "prediction_column='label'" in str(caught.value)
    settled = values(two, table, corrected_labels=True)
    assert settled["macro_f1"] == pytest.approx(two.expected["macro_f1"])


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_two_readings_are_both_shown_and_the_keyword_settles_it(kind):
    case, table, right, other = AMBIGUOUS[kind]
    with pytest.raises(rankshift.InputError, match="can be read in two ways") as caught:
        values(case, table)
    assert f"prediction_column={right!r}" in str(caught.value)
    assert f"prediction_column={other!r}" in str(caught.value)
    settled = values(case, table, prediction_column=right)
    assert settled["macro_f1"] == pytest.approx(case.expected["macro_f1"])


@pytest.mark.parametrize(
    ("case", "table", "words"),
    [
        (benign, {"prob": MALIGNANT}, "score of 'benign' or of 'malignant'.*\n.*--positive"),
        (three, {"prob": three.scores[:, 0]}, "one score, but the truth has 3 classes"),
        (three, {"label": three.truth, "prob": three.scores[:, 0]}, "'label' equals the truth"),
        (named, {"label": named.truth, "pred": named.scores.argmax(axis=1)}, "--class-order"),
        (named, columns("prob_{}", three), "--class-order"),
        (benign, columns("prob_{}", two), "--class-order"),
        (two, {"label": two.truth, "score": (100 * P1).round()}, "--scores percentages"),
        (two, {"prob": [f"{value:.0%}" for value in P1]}, "not a finite number"),
        (named, {"label": ["ulcer", *named.truth[1:]], "pred": three.top}, "may be a copy"),
        (two, {"prob": 100 * P1}, "--scores percentages"),
        (two, {"prob": np.where(np.arange(ITEMS) == 3, -1, P1)}, "row 4: column 'prob' holds -1"),
        (two, {"confidence": two.scores.max(axis=1)}, "no column names a known class"),
        (three, {"probs": ["[0.1, 0.9]", *lists(three, str)["probs"][1:]]}, "row 1.*list of 3"),
    ],
)
def test_what_the_file_alone_cannot_tell_is_asked(case, table, words):
    with pytest.raises(InputError, match=words):
        read(case, table)


@pytest.mark.parametrize(
    ("case", "table", "options"),
    [
        (benign, {"prob": MALIGNANT}, {"positive": "Malignant"}),
        (benign, {"prob": 1 - MALIGNANT}, {"positive": ["benign"]}),
        (two, {"prob": 1 - P1}, {"positive": 0}),
        (two, {"prob": 100 * P1}, {"scores": "percentages"}),
        (named, columns("prob_{}", three, named.scores[:, ::-1]), {"class_order": NAMED[::-1]}),
        (named, lists(named, str), {"class_order": ", ".join(NAMED)}),
    ],
)
def test_a_keyword_answers_it(case, table, options):
    assert values(case, table, **options) == pytest.approx(case.expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prediction_column": "porb"}, "no prediction file has 'porb'"),
        ({"label_column": "lable"}, "no column 'lable'\n  Did you mean 'label'"),
        ({"positive": "yes"}, "`positive`|positive="),
    ],
)
def test_a_mistyped_name_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        values(two, {"prob": P1}, **options)


@pytest.mark.parametrize("positive", ["benign", "malignant"])
@pytest.mark.parametrize(("column", "value"), [("prob", 0.5), ("logit", 0.0)])
def test_exactly_one_half_is_positive(positive, column, value):
    decision = read(benign, {column: np.full(ITEMS, value)}, positive=[positive])
    assert set(decision.scores.top_classes()) == {positive}


@pytest.mark.slow
def test_tiny_probabilities_and_huge_logits_keep_their_order():
    for table in ({"prob": P1**60}, {"logit": 300 * logit(P1)}):
        assert values(two, table)["mauroc"] == pytest.approx(two.expected["mauroc"])


def test_an_unused_column_that_could_be_the_prediction_is_named():
    decision = read(named, {"pred": named.top, "resnet": np.roll(named.top, 1)})
    assert "'resnet' could be a prediction, but is unused" in " ".join(decision.scores.notes)
    assert decision.layout.endswith("unused: 'resnet'")
