import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from rankshift.columns.marks import marks_of
from rankshift.errors import InputError
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings, UnlabelledSettings

FINDINGS = ["Blood", "Pleural Effusion", "Ulcer, deep"]
GENERATOR = np.random.default_rng(0)
ITEMS = [f"{n}.jpg" for n in range(30)]
MARKS = pd.DataFrame(GENERATOR.integers(0, 2, (30, 3)), ITEMS, FINDINGS).rename_axis("image")
SCORES = pd.DataFrame(GENERATOR.random((30, 3)), MARKS.index, FINDINGS)


def lists(marks=MARKS):
    return marks.apply(lambda row: list(row.index[row == 1]), axis=1)


def joined(separator, none="Normal"):
    return lists().map(lambda names: separator.join(names) or none).rename("labels").to_frame()


def long(table, name):
    return table.melt(ignore_index=False, var_name="finding", value_name=name)


@pytest.fixture
def gather(tmp_path):
    def run(truth=MARKS, scores=SCORES, settings=InputSettings, scores_are=None, **options):
        options["scores"] = scores_are
        scores.to_csv(tmp_path / "model.csv")
        if truth is not None:
            truth.to_csv(tmp_path / "truth.csv")
        sources = {
            "site": (None if truth is None else tmp_path / "truth.csv", tmp_path / "model.csv")
        }
        return gather_evidence(sources, settings(**{"findings": True} | options)).evidence

    return run


def true_marks(evidence):
    part = evidence.targets[0].parts[""]
    return pd.DataFrame(marks_of(part, FINDINGS), part["item"], FINDINGS).loc[ITEMS].to_numpy()


TRUTHS = {
    "columns in another order": MARKS[FINDINGS[::-1]],
    "true and false": MARKS.astype(bool),
    "prefixed": MARKS.add_prefix("true_").assign(age=range(30)),
    "bars": joined("|"),
    "semicolons": joined("; "),
    "commas": joined(", "),
    "json": lists().map(json.dumps).rename("findings").to_frame(),
    "python": lists().map(repr).rename("tags").to_frame(),
    "numpy": lists().map(lambda names: str(np.array(names))).rename("tags").to_frame(),
    "objects": MARKS.apply(lambda row: row.to_json(), axis=1).rename("labels").to_frame(),
    "a row per finding": lists().explode().fillna("Normal").rename("finding").to_frame(),
    "a row per mark": long(MARKS, "present"),
    "as NumPy writes marks": long(MARKS.map("{:e}".format), "present"),
    "full stops": joined("|").map(lambda text: text + "." * (text != "Normal")),
    "a row per label": long(MARKS, "label").sample(frac=1, random_state=0),
    "a row per annotator": pd.concat([MARKS.assign(rad_id="a"), MARKS.assign(rad_id="b")]),
    "melted, with others first": pd.concat(
        [MARKS[[]].assign(variable="Normal", value=0)] * 40 + [MARKS.melt(ignore_index=False)]
    ),
}


@pytest.mark.parametrize("truth", TRUTHS.values(), ids=TRUTHS)
def test_every_layout_gives_the_same_marks(gather, truth):
    evidence = gather(truth, negative="Normal")
    assert sorted(evidence.targets[0].findings) == FINDINGS
    np.testing.assert_array_equal(true_marks(evidence), MARKS)


def test_vectors_are_named_by_the_class_order(gather):
    truth = MARKS.apply(lambda row: str(row.tolist()), axis=1).rename("labels").to_frame()
    np.testing.assert_array_equal(true_marks(gather(truth, class_order=FINDINGS)), MARKS)


def records(row):
    return json.dumps([{"label": n, "score": s} for n, s in row.sort_values().items()])


PREDICTIONS = {
    "shuffled": SCORES.sample(frac=1, random_state=0)[FINDINGS[::-1]],
    "beside a copy of the truth": SCORES.add_suffix("_pred").join(MARKS),
    "beside its own truth": SCORES.join(MARKS.add_prefix("true_")),
    "beside calls": SCORES.add_prefix("prob_").join((SCORES > 0.5).add_prefix("pred_")),
    "logits": logit(SCORES),
    "logits and probabilities": logit(SCORES).add_prefix("logit_").join(SCORES.add_prefix("p_")),
    "a row per finding": long(SCORES, "score"),
    "objects": SCORES.apply(lambda row: json.dumps(dict(row)), axis=1).rename("probs").to_frame(),
    "beside other numbers": SCORES.assign(offset=np.linspace(-1, 1, 30), latency=50.5),
    "a row per box": long(SCORES, "score").assign(x_min=300.5),
    "records": SCORES.apply(records, axis=1).rename("predictions").to_frame(),
}


@pytest.mark.parametrize("scores", PREDICTIONS.values(), ids=PREDICTIONS)
def test_every_shape_of_predictions_gives_the_same_scores(gather, scores):
    (cell,) = gather(scores=scores).predictions
    assert cell.of_findings and cell.classes == tuple(FINDINGS)
    np.testing.assert_allclose(cell.scores, SCORES, atol=1e-12)


@pytest.mark.parametrize("name", ["shuffled", "logits", "a row per finding", "beside calls"])
def test_without_a_truth_the_files_name_the_findings(gather, name):
    evidence = gather(None, PREDICTIONS[name], UnlabelledSettings)
    (cell,), items = evidence.predictions, evidence.targets[0].parts[""]["item"]
    assert cell.classes == tuple(FINDINGS)
    np.testing.assert_allclose(cell.scores, SCORES.loc[items], atol=1e-12)


@pytest.mark.parametrize("calls", [MARKS, joined("|", "").rename(columns={"labels": "prediction"})])
def test_calls_are_no_scores(gather, calls):
    evidence = gather(1 - MARKS, calls)
    assert evidence.predictions[0].labels_only
    np.testing.assert_array_equal(evidence.predictions[0].scores, MARKS)


@pytest.mark.parametrize(("mark", "flag"), [("", "blank"), (-1, "uncertain")])
@pytest.mark.parametrize(
    ("meaning", "value"), [("present", 1), ("absent", 0), ("unscored", np.nan)]
)
def test_blank_and_uncertain_marks_are_never_guessed(gather, mark, flag, meaning, value):
    truth = MARKS.astype(object)
    truth.iloc[4, 1] = mark
    with pytest.raises(InputError, match=f"(?s)row 6: column 'Pleural Effusion'.*--{flag} absent"):
        gather(truth)
    expected = MARKS.to_numpy(float, copy=True)
    expected[4, 1] = value
    np.testing.assert_array_equal(true_marks(gather(truth, **{flag: meaning})), expected)


def test_a_blank_in_a_finding_that_is_not_scored_needs_no_meaning(gather):
    evidence = gather(MARKS.assign(Fracture=[None, -1, 1] * 10))
    assert "Fracture" in evidence.targets[0].findings


def test_an_empty_list_is_a_blank(gather):
    with pytest.raises(InputError, match=r"(?s)column 'labels' is empty.*--blank"):
        gather(joined("|", ""))
    np.testing.assert_array_equal(true_marks(gather(joined("|", ""), blank="absent")), MARKS)


def test_a_mistyped_finding_in_a_list_does_not_count_as_absent(gather):
    truth = joined("|")
    truth.iloc[3, 0] = "Pleural Efusion"
    with pytest.raises(InputError, match="row 5: 'Pleural Efusion' may be a misspelling"):
        gather(truth)


def test_a_column_of_marks_that_can_not_be_read_is_not_passed_over(gather):
    with pytest.raises(InputError, match=r"holds '(un)?seen'"):
        gather(long(MARKS.map({1: "seen", 0: "unseen"}.get), "present"))


def test_a_stray_mark_is_named(gather):
    truth = MARKS.copy()
    truth.iloc[2, 0] = 2
    with pytest.raises(InputError, match="row 4: column 'Blood' holds '2'"):
        gather(truth)


@pytest.mark.parametrize("name", TRUTHS)
def test_without_the_flag_such_a_truth_is_refused_with_it_as_the_fix(gather, name):
    with pytest.raises(InputError, match=r"(?s)several findings.*--findings"):
        gather(TRUTHS[name], findings=False)


@pytest.mark.parametrize("columns", [("label", "label2"), ("finding_0", "finding_1")])
def test_without_the_flag_findings_in_numbered_columns_are_refused_too(gather, columns):
    first, second = columns
    truth = pd.DataFrame({first: lists().str[0].fillna("Blood"), second: lists().str[1]})
    with pytest.raises(InputError, match=rf"(?s)in '{second}', so images.*a\|b.*--findings"):
        gather(truth, findings=False)
    assert gather(truth, findings=False, label_column=first).targets


def test_a_second_rater_or_a_coarser_label_is_no_second_finding(gather):
    truth = pd.DataFrame({"label": FINDINGS * 10}, MARKS.index)
    for other in (FINDINGS * 5 + FINDINGS[::-1] * 5, ["red", "pale", "pale"] * 10):
        assert "label2" not in str(gather(truth.assign(label2=other), findings=False).warnings)
    said = gather(truth.assign(label2=[FINDINGS[1], *[""] * 29]), findings=False).warnings
    assert "row 2: the item has 'Blood' in 'label' and 'Pleural Effusion' in 'label2'" in said[0]


def test_the_sum_beside_a_decision_of_predict_needs_no_warning(gather):
    scores = SCORES.div(SCORES.sum(axis=1), axis=0).assign(positive_score=lambda s: s["Blood"])
    reading = {"truth": None, "settings": UnlabelledSettings, "findings": False}
    assert "'positive_score'" in gather(scores=scores, **reading).warnings[0]
    decided = scores.assign(threshold=0.3, decision=["positive", "negative"] * 15)
    assert not gather(scores=decided, **reading).warnings


def test_a_files_own_truth_must_be_the_truth(gather):
    with pytest.raises(InputError, match="its own 'true_Blood' differs from the truth in 30"):
        gather(scores=SCORES.join((1 - MARKS).add_prefix("true_")))


def test_annotators_who_disagree_are_not_merged(gather):
    truth = pd.concat([joined("|").assign(rad_id="a"), joined("|").assign(rad_id="b")])
    np.testing.assert_array_equal(true_marks(gather(truth)), MARKS)
    truth.iloc[-1, 0] = "Blood|Fracture"
    with pytest.raises(InputError, match=r"annotators of '29\.jpg' disagree"):
        gather(truth)


def test_scores_that_may_be_percentages_need_the_flag(gather):
    with pytest.raises(InputError, match="--scores percentages"):
        gather(scores=SCORES * 100)
    (cell,) = gather(scores=SCORES * 100, scores_are="percentages").predictions
    np.testing.assert_allclose(cell.scores, SCORES)


def test_without_the_flag_a_truth_with_blank_and_uncertain_marks_names_it_too(gather):
    with pytest.raises(InputError, match=r"(?s)several findings.*--findings"):
        gather(MARKS.replace(0, np.nan).assign(Blood=[-1, 1, None] * 10), findings=False)


def test_a_mark_of_absent_counts_where_each_item_has_one_row(gather):
    truth = long(MARKS, "present").groupby(level=0).sample(1, random_state=0)
    expected = truth.pivot(columns="finding", values="present").loc[ITEMS, FINDINGS]
    np.testing.assert_array_equal(true_marks(gather(truth, blank="unscored")), expected)
    with pytest.raises(InputError, match="'label' may say whether that finding is present"):
        gather(truth.rename(columns={"present": "label"}))


def test_a_second_column_of_findings_is_not_passed_over(gather):
    truth = pd.DataFrame({"label": lists().str[0].fillna("[]"), "label2": lists().str[1]})
    with pytest.raises(InputError, match="'label', 'label2' all list findings"):
        gather(truth)


def test_annotators_who_disagree_in_columns_of_marks_are_refused(gather):
    with pytest.raises(InputError, match=r"annotators of '0\.jpg' disagree"):
        gather(pd.concat([MARKS.assign(rad_id="a"), (1 - MARKS).assign(rad_id="b")]))


@pytest.mark.parametrize(
    ("first", "order"), [(0, FINDINGS[1:]), (0, ["Polyp", *FINDINGS]), (1, FINDINGS)]
)
def test_the_class_order_must_fit_the_numbers(gather, first, order):
    numbers = range(first, first + 3)
    with pytest.raises(InputError, match=r"model\.csv has 3 findings, numbered"):
        gather(scores=SCORES.set_axis(numbers, axis=1).add_prefix("prob_"), class_order=order)
    with pytest.raises(InputError, match=r"truth\.csv has 3 findings, numbered"):
        gather(MARKS.set_axis(numbers, axis=1).add_prefix("y_"), class_order=order)


def test_hugging_faces_numbered_labels_are_scores(gather):
    scores = SCORES.set_axis(range(3), axis=1).add_prefix("LABEL_")
    (cell,) = gather(scores=scores, class_order=FINDINGS).predictions
    np.testing.assert_allclose(cell.scores, SCORES)


def test_a_truth_that_may_lack_the_items_without_a_finding_draws_a_warning(gather):
    truth = TRUTHS["a row per finding"]
    assert "lack these negatives" in " ".join(gather(truth[truth["finding"] != "Normal"]).warnings)
    assert "lack these negatives" not in " ".join(gather(truth.drop(ITEMS[0])).warnings)


def test_one_long_table_may_hold_the_truth_and_several_models(tmp_path):
    rows = long(SCORES, "score").assign(label=long(MARKS, "label")["label"].array)
    pd.concat([rows.assign(model="a"), rows.assign(model="b")]).to_csv(path := tmp_path / "all.csv")
    evidence = gather_evidence({"site": (path, path)}, InputSettings(findings=True)).evidence
    np.testing.assert_array_equal(true_marks(evidence), MARKS)
    assert [cell.model for cell in evidence.predictions] == ["a", "b"]
