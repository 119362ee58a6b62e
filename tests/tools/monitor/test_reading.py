"""What `monitor` takes as it is, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score
from support.clinics import Clinic, draw_clinic, statuses
from support.dicoms import write_patient

from rankshift import InputError, monitor
from rankshift.analysis.decision_rule import DecisionRule, FindingsRule, ScoreRule
from rankshift.columns.scans import model_id
from rankshift.output import OutputFolder, Outputs
from rankshift.predictions.origin import Origin, write_origin


@pytest.fixture(scope="module")
def clinic():
    return draw_clinic([0, 0, 3])


def in_classes(table, classes=("normal", "polyp", "ulcer")):
    logits = np.log(table[["score"]].to_numpy()) * np.arange(len(classes)) + np.arange(len(classes))
    return table[["item"]].assign(**dict(zip(classes, softmax(logits, axis=1).T, strict=True)))


def saved(table, path, identity=None, rule=None):
    path.parent.mkdir(exist_ok=True, parents=True)
    table.to_csv(path, index=False)
    if identity:
        write_origin(path, Origin(identity, list(table.columns[1:]), rule))
    return path


def test_a_file_per_month_is_one_model(clinic, tmp_path):
    for month, rows in clinic.rows[clinic.rows["month"] != ""].groupby("month"):
        saved(rows[["item", "score"]], tmp_path / f"{month}.csv")
    found = clinic.monitor(predictions=tmp_path, items=saved(clinic.items, tmp_path / "items.csv"))
    pd.testing.assert_frame_equal(found.periods, clinic.monitor().periods)


def test_several_models_are_paired_by_name_and_share_the_chance_of_a_false_alarm(clinic):
    steady = draw_clinic([0, 0, 0])
    found = clinic.monitor(
        predictions={"hit": clinic.predictions, "Spared": steady.predictions},
        reference={"hit": clinic.reference, "spared": steady.reference},
    )
    assert (statuses(found), list(found.standing["model"])) == ("ssssCs", ["hit"])
    halved = clinic.monitor(false_alarms=0.025).periods["evidence"]
    assert list(found.periods["evidence"][::2]) == list(halved)


def test_predictions_may_hold_the_reference_and_items_may_be_spelled_otherwise(clinic):
    items = clinic.items.assign(item="exams\\" + clinic.items["item"])
    found = clinic.monitor(predictions=clinic.rows[["item", "score"]], items=items)
    pd.testing.assert_frame_equal(found.periods, clinic.monitor().periods)


def test_bare_labels_have_only_shares(clinic):
    labels = clinic.rows[["item"]].assign(prediction=np.where(clinic.rows["score"] > 0.5, "b", "a"))
    is_new = clinic.rows["month"] != ""
    found = clinic.monitor(predictions=labels[is_new], reference=labels[~is_new])
    assert (statuses(found), set(found.signs["sign"])) == ("ssC", {"predicted share"})


def test_the_threshold_of_predicts_model_flags_the_items(clinic, tmp_path):
    rule = DecisionRule(ScoreRule(("polyp", "ulcer")), 0.3, "home")
    reference = in_classes(clinic.reference)
    decided = rule.with_decisions(reference.set_index("item")).reset_index()
    path = saved(decided, tmp_path / "reference.csv", "a" * 24, rule.to_json())
    signs = clinic.monitor(predictions=in_classes(clinic.predictions), reference=path).signs
    flagged = signs.set_index(["period", "sign", "label"])["value"]
    expected = (reference["normal"] <= 0.7).mean()
    assert flagged["reference", "predicted share", "positive"] == pytest.approx(expected, abs=1e-5)


def test_scans_are_read_with_a_row_per_video_and_their_unexamined_frames(tmp_path):
    clinic = draw_clinic([0, 0], patients=12, reference=24, frames=10)
    rows = clinic.rows.assign(video=clinic.rows["patient"] + ".mp4", frame=clinic.rows.index % 10)
    frames = in_classes(rows).assign(item=rows["video"] + "#frame=" + rows["frame"].astype(str))
    is_black = (rows["month"] == "2025-02") & (rows["frame"] < 3)
    frames.loc[is_black, ["normal", "polyp", "ulcer"]] = np.nan
    frames = pd.concat([rows[["video", "frame"]].assign(seconds=0.5), frames], axis=1)
    frames = frames.assign(
        not_examined=np.where(is_black, "black", ""), model_id=model_id("a" * 24)
    )
    for month, scan in frames.groupby(rows["month"]):
        folder = tmp_path / (f"scans/{month}" if month else "first")
        with OutputFolder(folder, Outputs("scan", {"frames.csv": bool})).writing() as staging:
            saved(scan, staging / "frames.csv")
    videos = rows[["video", "date"]].drop_duplicates()
    given = {"predictions": tmp_path / "scans", "reference": tmp_path / "first", "items": videos}
    found = clinic.monitor(**given, group=None)
    assert (statuses(found), list(found.periods["items"])) == ("sC", [120, 84])
    change = list(found.changes.loc[0, ["sign", "before", "after"]])
    assert change == ["not examined", 0, pytest.approx(0.3)]

    other = frames[rows["month"] == "2025-02"].assign(model_id=model_id("b" * 24))
    saved(other, tmp_path / "scans/2025-02/frames.csv")
    with pytest.raises(InputError, match=r"2025-02/frames\.csv was made by another model"):
        clinic.monitor(**given, group=None)


def test_another_model_is_refused_by_its_origin_its_name_or_its_scores(clinic, tmp_path):
    reference = saved(clinic.reference, tmp_path / "old/resnet.csv", "a" * 24)
    other = saved(clinic.predictions, tmp_path / "new/swin.csv", "b" * 24)
    with pytest.raises(InputError, match="made by another model"):
        clinic.monitor(predictions=other, reference=reference)
    with pytest.raises(InputError, match="of the model 'swin', and the reference is of another"):
        clinic.monitor(predictions=other.parent, reference=reference.parent)
    with pytest.raises(InputError, match="of the model 'b', and the reference is of another: a"):
        clinic.monitor(
            predictions=clinic.predictions.assign(model="b"),
            reference=clinic.reference.assign(model="a"),
        )
    updated = clinic.predictions.assign(model=["v1"] * 180 + ["v2"] * 90)
    with pytest.raises(InputError, match="names other models for other items: v1, v2"):
        clinic.monitor(predictions=updated)
    with pytest.raises(InputError, match="different scores, so they are not of the same model"):
        clinic.monitor(predictions=clinic.rows[["item"]].assign(score=0.3))
    saved(clinic.predictions.round(5), other)  # which its origin no longer describes
    assert statuses(clinic.monitor(predictions=other, reference=reference)) == "ssC"


@pytest.mark.slow
def test_a_model_of_several_findings_is_flagged_and_scored_at_its_own_thresholds(tmp_path):
    edema, effusion = draw_clinic([0, 3], 80).rows, draw_clinic([0, 0], 80, seed=1).rows
    scores = edema[["item"]].assign(edema=edema["score"], effusion=effusion["score"])
    marks = edema[["item"]].assign(edema=edema["label"], effusion=effusion["label"])
    rule, is_new = FindingsRule(("edema", "effusion"), (0.7, 0.2), "home"), edema["month"] != ""
    reference = saved(scores[~is_new], tmp_path / "first.csv", "a" * 24, rule.to_json())
    is_labelled = edema["month"] == "2025-01"
    found = Clinic(edema).monitor(
        predictions=scores[is_new], reference=reference, answers=marks[is_labelled]
    )
    assert (statuses(found), set(found.changes["label"]) - {""}) == ("sC", {"edema"})
    truth, given = (table[is_labelled].iloc[:, 1:] for table in (marks, scores))
    f1 = f1_score(truth, given >= [0.7, 0.2], average="macro")
    expected = {"mauroc": roc_auc_score(truth, given), "macro_f1": f1}
    assert dict(found.scores[["metric", "value"]].to_numpy()) == pytest.approx(expected)


@pytest.mark.slow
def test_of_two_named_classes_neither_is_taken_for_the_positive_one(clinic):
    tables = {n: in_classes(getattr(clinic, n), "ab") for n in ("predictions", "reference")}
    answers = clinic.rows[["item"]].assign(label=np.where(clinic.rows["label"], "b", "a"))[-90:]
    found = clinic.monitor(**tables, answers=answers)
    assert (statuses(found), list(found.scores["metric"])) == ("ssC", ["macro_f1"])
    with pytest.raises(InputError, match="needs a yes-or-no question"):
        clinic.monitor(**tables, threshold=0.2)


def test_other_classes_are_refused(clinic):
    predictions = in_classes(clinic.predictions, ("Normal", "polyp", "blood"))
    with pytest.raises(InputError, match=r"other classes .* has blood, and lacks ulcer"):
        clinic.monitor(predictions=predictions, reference=in_classes(clinic.reference))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[:-2], r"lacks 2 of the 270 items .*\n  first missing: frame568.png"),
        (lambda t: t.assign(date=t["date"][:-1]), "row 570: column 'date' is empty for frame569"),
        (lambda t: t.assign(date=[*t["date"][:-1], "2052-03-01"]), "row 570: .* 2025 and 2052"),
        (lambda t: t.drop(columns="date"), "has no column 'date'"),
        (lambda t: pd.concat([t, t[-1:].assign(patient="x")]), "row 571: column 'patient' differs"),
    ],
)
def test_a_faulty_table_of_items_is_refused_with_the_place(clinic, change, message):
    with pytest.raises(InputError, match=message):
        clinic.monitor(items=change(clinic.items))


def test_a_reference_of_a_few_patients_is_refused():
    with pytest.raises(InputError, match="the reference has only 3 patient"):
        draw_clinic(reference=3).monitor()


def test_patients_may_come_from_a_dicom_tag_and_are_shown_as_pseudonyms(tmp_path):
    rows = pd.DataFrame({"item": [f"f{n}" for n in range(40)], "date": "2025-01-03"})
    rows["score"] = np.linspace(0, 1, 40)
    for n, item in enumerate(rows["item"]):
        write_patient(tmp_path / item, f"MRN77{n // 2:02}")
    scores = rows[["item", "score"]]
    given = {"reference": scores[:20], "items": rows[["item", "date"]], "date": "date"}
    found = monitor(scores[20:], group="PatientID", images=tmp_path, false_alarms=0.25, **given)
    assert list(found.periods["groups"]) == [10]
    assert found.changed_items["group"].str.fullmatch(r"anon-\w+").sum() == 20
    with pytest.raises(InputError, match="For the DICOM tag"):
        monitor(scores[20:], group="PatientID", **given)
