import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score
from support.generated_evidence import one
from support.prediction_tables import BINARY, ITEMS, NAMED, NAMES, compare, figures, sample

from rankshift import InputError

two, named = sample(BINARY), sample(NAMED)
ONE_HOT = pd.get_dummies(named.truth, dtype=int).assign(image=NAMES)


def truth(**columns):
    return pd.DataFrame({"image": NAMES} | columns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "table"),
    [
        (two, truth(diagnosis=named.truth, target=two.truth)),
        (named, truth(diagnosis=named.truth, target=two.truth)),
        (named, truth(label=named.scores.argmax(axis=1), class_name=named.truth)),
        (named, truth(label=named.truth, gt=named.truth)),
        (named, truth(age=np.arange(ITEMS), pathology=named.truth, site="a")),
        (two, truth(diagnosis="", target=two.truth)),
        (two, truth(label=[f"{float(label):.18e}" for label in two.truth])),
        (two, truth(melanoma=two.truth.astype(float))),
        (two, truth(true=two.truth, male=np.arange(ITEMS) // 15)),
        (named, ONE_HOT.set_index("image").add_prefix("true_").reset_index()),
        (named, ONE_HOT.assign(score_weight=1.0)),
        (named, ONE_HOT.assign(biopsy=np.arange(ITEMS) % 2)),
    ],
)
def test_the_truth_is_the_column_that_the_predictions_fit(case, table):
    assert figures(compare(table, case.score_table)) == pytest.approx(case.expected)


def test_predictions_may_be_named_like_the_truths_column():
    table = truth(level=two.truth, visit=np.arange(ITEMS) % 3)
    assert figures(compare(table, truth(level=two.scores[:, 1]))) == pytest.approx(two.expected)


def test_two_truths_that_fit_are_both_shown():
    table = truth(label=np.roll(named.truth, 1), diagnosis=named.truth)
    with pytest.raises(InputError, match=r"(?s)two readings.*='label'.*='diagnosis'"):
        compare(table, named.score_table)
    results = compare(table, named.score_table, label_column="diagnosis")
    assert figures(results) == pytest.approx(named.expected)


def test_where_no_truth_fits_the_other_candidate_is_named():
    table = truth(diagnosis=named.truth, target=["1?", *two.truth[1:]])
    with pytest.raises(InputError, match=r"'target' could hold them too.*label_column='target'"):
        compare(table, two.score_table)


def test_a_column_of_numbers_is_never_taken_for_the_truth_by_chance():
    with pytest.raises(InputError, match="label_column="):
        compare(truth(smoker=two.truth, age=np.arange(ITEMS)), two.score_table)


@pytest.mark.slow
def test_items_are_the_unique_column_that_both_have_or_the_named_one():
    table, scores = named.truth_table, named.score_table[::-1]
    for frame in (table, scores):
        frame["Study"] = frame.pop("image").str.removesuffix(".png")
    assert figures(compare(table, scores)) == pytest.approx(named.expected)
    scores = scores.rename(columns={"Study": "key"})
    with pytest.raises(InputError, match="item_column"):
        compare(table, scores)
    assert figures(compare(table, scores, item_column="Study")) == pytest.approx(named.expected)


def test_a_predicted_class_that_the_site_lacks_is_wrong():
    kept = named.truth != "ulcer"
    results = compare(named.truth_table[kept], truth(pred=named.top)[kept])
    wanted = f1_score(named.truth[kept], named.top[kept], labels=NAMED[:2], average="macro")
    assert figures(results) == pytest.approx({"macro_f1": wanted})
    assert "the truth has no class 'ulcer'" in " ".join(results.warnings)


def test_one_score_serves_a_site_with_a_single_class():
    kept = two.truth == "0"
    results = compare(two.truth_table[kept], truth(prob=two.scores[:, 1])[kept])
    recall = one(results.scores, metric="weighted_recall")["value"]
    assert recall == pytest.approx(np.mean(two.top[kept] == "0"))


@pytest.mark.slow
def test_na_draws_a_warning_only_where_no_model_knows_it():
    table = truth(label=np.where(np.arange(ITEMS) < 3, "NA", named.truth))
    assert "missing='NA'" in " ".join(compare(table, truth(pred=named.top)).warnings)
    assert "missing=" not in " ".join(
        compare(table, truth(pred=table["label"][::-1].array)).warnings
    )
    with pytest.raises(InputError, match=r"no column scores 'NA'.*\n.*missing='NA'"):
        compare(table, named.score_table)
    assert one(compare(table, named.score_table, missing="NA").counts)["items"] == ITEMS - 3


@pytest.mark.slow
def test_na_patients_are_one_group_until_declared_missing():
    table = named.truth_table.assign(patient=["NA"] * 10 + list("ab") * 10)
    results = compare(table, named.score_table, group="patient")
    assert "'NA' (10 rows) is read as one group" in " ".join(results.warnings)
    results = compare(table, named.score_table, group="patient", missing=["NA"])
    assert one(results.targets)["groups"] == 10 + 2


def test_two_hospitals_each_have_their_own_patient_1():
    table = named.truth_table.assign(patient=np.arange(ITEMS) % 5, site=np.arange(ITEMS) // 15)
    results = compare(table, named.score_table, group="patient", group_within="site")
    assert one(results.targets)["groups"] == 10


@pytest.mark.parametrize("listed", [False, True], ids=["marks", "in one cell"])
def test_several_findings_are_scored_one_at_a_time(listed):
    marks = pd.DataFrame({"edema": two.truth == "1", "nodule": np.arange(ITEMS) % 3 == 0})
    cells = ["|".join(marks.columns[row]) or "No Finding" for row in marks.to_numpy()]
    table = truth(**{"Finding Labels": cells}) if listed else truth(**marks)
    scores = truth(edema=two.scores[:, 1], nodule=named.scores[:, 0])
    with pytest.raises(InputError, match=r"(?s)several findings.*label_column='edema'"):
        compare(table, scores)
    results = compare(table, scores, label_column="nodule", prediction_column="nodule")
    wanted = roc_auc_score(marks["nodule"], scores["nodule"])
    assert figures(results)["mauroc"] == pytest.approx(wanted)


def test_rows_left_empty_have_no_label_though_a_class_is_unmarked():
    table = ONE_HOT[named.truth != "ulcer"].drop(columns="ulcer").astype(object)
    table.iloc[0, :2] = None
    assert one(compare(table, named.score_table).counts)["items"] == len(table) - 1
