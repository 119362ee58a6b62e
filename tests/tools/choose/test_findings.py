"""`choose` where an item may have several findings."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score
from support.finding_sites import FINDINGS, draw_findings
from support.unlabelled_sites import draw_site

import rankshift
from rankshift.errors import InputError


@pytest.fixture(scope="module")
def site():
    return draw_findings()


def choose(site, **more):
    return rankshift.choose(**site.keywords(**more))


def with_answers(site, out, ask, **more):
    asked = choose(site, ask=ask, out=out).asked
    return choose(site, answers=site.answers(asked), out=out, **more)


@pytest.mark.parametrize("metric", ["mauroc", "macro_f1"])
def test_the_vote_ranks_the_models_and_gives_no_score(site, metric):
    found = choose(site, metric=metric)
    assert list(found.choice["model"]) == ["m0", "m1", "m2", "m3"]
    assert found.choice["value"].isna().all()
    shares = found.shift.set_index("label")["value"][FINDINGS]
    calls = np.mean([table[FINDINGS] >= 0.5 for table in site.predictions.values()], axis=(0, 1))
    np.testing.assert_allclose(shares, calls, atol=0.01)


def test_with_every_item_answered_the_scores_are_scikit_learns(tmp_path):
    site = draw_findings(skills=(2, 1), items=120)
    site.predictions["m1"]["blood"] *= 1.7  # as some real models' exceed 1
    asked = choose(site, ask=120, out=tmp_path).asked
    marks = site.truth.set_index("item")[FINDINGS].astype(float)
    marks.iloc[:20, 1] = np.nan
    answers = marks.loc[asked["item"]].reset_index()
    found = choose(site, answers=answers, blank="unscored", threshold=0.4, out=tmp_path)
    scorers = {
        "mauroc": ("auroc", roc_auc_score),
        "macro_f1": ("f1", lambda truth, scores: f1_score(truth, scores >= 0.4)),
        "balanced_accuracy": (
            "balanced_accuracy",
            lambda t, s: balanced_accuracy_score(t, s >= 0.4),
        ),
    }
    means = found.estimates.set_index(["model", "metric"])["value"]
    each = found.findings.set_index(["model", "metric", "finding"])["value"].sort_index()
    for model, table in site.predictions.items():
        for metric, (of_one, scorer) in scorers.items():
            true = {name: scorer(marks[name], table[name]) for name in ("blood", "ulcer")}
            for name, value in true.items():
                assert each[model, of_one, name] == pytest.approx(value, abs=1e-6)
            polyp = scorer(marks["polyp"][20:], table["polyp"][20:])  # the others are estimated
            assert each[model, of_one, "polyp"] == pytest.approx(polyp, abs=0.06)
            assert means[model, metric] == pytest.approx(each[model, of_one].mean())
    assert "leave 20 marks of a finding unscored" in " ".join(found.warnings)


def test_a_few_labels_give_a_verdict_and_judge_each_findings_requirement(site, tmp_path):
    required = {"mauroc": 0.8, "sensitivity": 0.6}
    found = with_answers(site, tmp_path, 150, good_enough=required, margin=0.05)
    assert (found.model, found.verdict["status"][0], found.labels) == ("m0", "holds", 150)
    for row in found.choice.itertuples():
        true = roc_auc_score(site.truth[FINDINGS], site.predictions[row.model][FINDINGS])
        assert row.low <= row.low_items <= true <= row.high_items <= row.high
    rows = found.acceptance.set_index(["model", "metric"])
    assert list(rows.loc["m0", "status"]) == ["met", "met"]
    assert rows.loc[("m3", "mauroc"), "status"] != "met"
    weakest = found.findings.query("model == 'm0' and metric == 'sensitivity'").nsmallest(
        1, "value"
    )
    assert [*rows.loc[("m0", "sensitivity"), ["finding", "value"]]] == [
        *weakest[["finding", "value"]].iloc[0]
    ]


def test_a_rare_finding_is_marked_and_an_unseen_one_is_left_out(tmp_path):
    site = draw_findings(shares=(0.4, 0, 0), items=100)
    site.truth.loc[:1, "polyp"] = 1
    found = with_answers(site, tmp_path, 100, good_enough={"mauroc": 0.1, "specificity": 0.1})
    rows = found.findings.query("model == 'm0' and metric == 'auroc'").set_index("finding")
    assert rows["unreliable"].to_dict() == {"blood": False, "polyp": True}
    assert found.verdict["without"][0] == "polyp"
    assert set(found.acceptance["status"]) == {"unknown"}
    assert any("leave out ulcer" in text for text in found.warnings)


def test_every_layout_of_answers_says_the_same(site, tmp_path):
    asked = choose(site, ask=12, out=tmp_path).asked
    wide, lists = asked[["item"]].merge(site.truth).drop(columns="patient"), site.answers(asked)
    in_json = [json.dumps([name for name in FINDINGS if name in text]) for text in lists["label"]]
    layouts = [
        wide,
        wide.melt("item", var_name="finding", value_name="present"),
        lists.assign(label=lists["label"].str.replace(" | ", ";").str.upper()),
        lists.assign(label=in_json),
    ]
    assert "(no finding)" in set(lists["label"])
    for answers in layouts:
        assert choose(site, answers=answers, out=tmp_path).to_label.equals(lists)


def test_cannot_tell_beside_json_is_no_absence(site, tmp_path):
    form = choose(site, ask=3, out=tmp_path).to_label
    found = choose(site, answers=form.assign(label=["[]", "(can't tell)", ""]), out=tmp_path)
    assert list(found.to_label["label"]) == ["(no finding)", "(can't tell)", ""]
    with pytest.raises(InputError, match="row 2"):
        choose(site, answers=form.assign(label=["[]", "blood?", ""]), out=tmp_path)


def test_no_finding_is_an_answer_and_a_blank_is_none(site, tmp_path):
    form = choose(site, ask=8, out=tmp_path).to_label
    written = ["No finding", "", "ulcer, blood?", "?", "blood", "blood", "polyp", "none"]
    found = choose(site, answers=form.assign(label=written), blank="absent", out=tmp_path)
    kept = ["(no finding)", "", "blood? | ulcer", "(can't tell)"]
    assert (list(found.to_label["label"][:4]), found.labels) == (kept, 6)
    # Scoring fewer findings changes no prediction, and forgets no answer.
    assert set(choose(site, finding="blood", out=tmp_path).findings["positives"]) == {2}
    assert choose(site, out=tmp_path).to_label.equals(found.to_label)


@pytest.mark.parametrize(
    ("label", "said"),
    [("blood | ulcre", "row 1: unknown finding 'ulcre'"), ("none | blood", "contradicts itself")],
)
def test_an_answer_that_cannot_be_understood_is_refused(site, tmp_path, label, said):
    form = choose(site, ask=1, out=tmp_path).to_label
    with pytest.raises(InputError, match=said):
        choose(site, answers=form.assign(label=label), out=tmp_path)


def test_a_request_is_of_findings_or_of_classes(site, tmp_path):
    def version(folder):
        return json.loads(pq.read_schema(folder / "request.parquet").metadata[b"rankshift"])[
            "format"
        ]

    choose(site, ask=5, out=tmp_path / "a")
    rankshift.choose(draw_site(items=30).predictions, ask=5, out=tmp_path / "b", no_figures=True)
    assert (version(tmp_path / "a"), version(tmp_path / "b")) == (3, 2)
    with pytest.raises(InputError, match="asks for several findings"):
        choose(site, findings=False, out=tmp_path / "a")
    with pytest.raises(InputError, match="asks for one class"):
        choose(site, out=tmp_path / "b")


def test_findings_that_only_some_models_have_are_named(site):
    predictions = site.predictions | {"m3": site.predictions["m3"].drop(columns="polyp")}
    found = choose(site, predictions=predictions)
    assert any("not every model has them: polyp" in text for text in found.warnings)
    with pytest.raises(InputError, match="polyp"):
        choose(site, predictions=predictions, finding="polyp")
    with pytest.raises(InputError, match="mcc"):
        choose(site, metric="mcc")


def test_a_label_space_joins_findings_in_scores_and_answers(site, tmp_path):
    (space := tmp_path / "two.yaml").write_text("classes: {red: [blood, ulcer], polyp: []}")
    asked = choose(site, labels=space, ask=240, out=tmp_path / "out").asked
    found = choose(site, labels=space, answers=site.answers(asked), out=tmp_path / "out")
    truth, scores = (
        t[["blood", "ulcer"]].max(axis=1) for t in (site.truth, site.predictions["m1"])
    )
    row = found.findings.query("model == 'm1' and metric == 'auroc' and finding == 'red'")
    assert row["value"].item() == pytest.approx(roc_auc_score(truth, scores))
