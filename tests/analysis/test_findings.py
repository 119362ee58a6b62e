import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.generated_findings import SHARES, pick, site

import rankshift
from rankshift.errors import InputError

pytestmark = pytest.mark.slow


def compare(targets, **options):
    return rankshift.compare(
        targets, **{"findings": True, "group": "patient", "resamples": 64} | options
    )


@pytest.fixture(scope="module")
def sites():
    return {"home": site(0), "away": site(1, skills=(2.2, 1.6, 0.4))}


@pytest.fixture(scope="module")
def results(sites):
    return compare(sites, subgroups=[], sensitivity=0.8, good_enough={"specificity": 0.3})


def test_each_findings_scores_equal_scikit_learns_at_the_threshold_from_home(sites, results):
    (home, at_home), (truth, away) = sites["home"], sites["away"]
    for finding in SHARES:
        positives = np.sort(at_home["m1"][finding][home[finding] == 1])[::-1]
        threshold = positives[int(np.ceil(0.8 * len(positives))) - 1]
        assert pick(results.thresholds, model="m1", finding=finding).threshold == threshold
        y, scores = truth[finding], away["m1"][finding]
        expected = {
            "auroc": metrics.roc_auc_score(y, scores),
            "average_precision": metrics.average_precision_score(y, scores),
            "f1": metrics.f1_score(y, scores >= threshold),
            "sensitivity": metrics.recall_score(y, scores >= threshold),
            "ppv": metrics.precision_score(y, scores >= threshold),
        }
        for metric, value in expected.items():
            row = pick(results.findings, target="away", model="m1", finding=finding, metric=metric)
            assert row.value == pytest.approx(value) and row.low < value < row.high
            assert row.positives == y.sum() and not row.optimistic


def test_a_macro_score_is_the_mean_of_the_findings(results):
    means = results.findings.groupby(["target", "model", "metric"])["value"].mean()
    names = {"mauroc": "auroc", "mean_average_precision": "average_precision", "macro_f1": "f1"}
    for row in results.scores[results.scores["metric"].isin(names)].itertuples():
        assert row.value == pytest.approx(means[row.target, row.model, names[row.metric]])
        assert row.optimistic == ((row.target, row.metric) == ("home", "macro_f1"))


def test_the_winner_at_home_fails_where_it_is_poor(results):
    assert (results.space, results.metric) == ("findings", "mauroc")
    home = pick(results.verdict, choice="home", target="away")
    assert (home.model, home.status) == ("m2", "fails")
    assert pick(results.agreement, metric="mauroc").spearman == -1
    within = results.agreement_within.query("kind == 'finding' and metric == 'mauroc'")
    assert len(within) == 2 * 3


def test_a_requirement_on_one_finding_is_made_of_each(results):
    each = results.findings.query("metric == 'specificity'").groupby(["target", "model"])["value"]
    for row in results.acceptance.itertuples():
        assert row.status != "met" or each.min()[row.target, row.model] == row.value > 0.3
    assert pick(results.acceptance, target="home", model="m2").status == "met"
    assert "specificity 0.3 per finding" in " ".join(results.answer())


def test_the_results_are_written_and_read_back(results, tmp_path):
    page = results.write_report(tmp_path).read_text()
    assert "Who wins each finding" in page and "Each class" not in page and "top class" not in page
    loaded = rankshift.load_results(tmp_path)
    pd.testing.assert_frame_equal(loaded.findings, results.findings, check_dtype=False)


def test_an_unscored_mark_leaves_out_that_finding_alone():
    truth, models = site(2)
    truth.loc[:59, "blood"] = -1
    results = compare({"a": (truth, models)}, uncertain="unscored")
    for finding, rows in (("blood", slice(60, None)), ("polyp", slice(None))):
        expected = metrics.roc_auc_score(truth[finding][rows], models["m0"][finding][rows])
        row = pick(results.findings, model="m0", finding=finding, metric="auroc")
        assert (row.value, row.items) == (pytest.approx(expected), len(truth[rows]))


def test_a_rare_finding_is_marked_and_cannot_silently_decide_the_mean():
    truth, models = site(3, skills=(2.0, 1.6))
    truth["worm"] = (np.arange(len(truth)) < 2).astype(int)
    models["m0"]["worm"], models["m1"]["worm"] = 0.6 - truth["worm"] / 2, 0.1 + truth["worm"] / 2
    results = compare({"a": (truth, models)})
    assert results.recommended == "m1" and results.scores["unreliable"].all()
    assert (results.findings["unreliable"] == (results.findings["finding"] == "worm")).all()
    assert pick(results.verdict, choice="recommended").without == "worm"
    assert "The lead of m1 there rests on what is left out" in " ".join(results.answer())


def test_findings_that_only_some_files_have_are_named_and_not_scored():
    truth, models = site(4)
    models["m0"] = models["m0"].drop(columns="ulcer").assign(worm=0.25)
    results = compare({"a": (truth.assign(stone=truth["blood"]), models)})
    assert set(results.findings["finding"]) == {"blood", "polyp"}
    said = " ".join(results.warnings)
    assert "Only the truth has stone. Only predictions have worm. ulcer is missing from m0" in said
    with pytest.raises(InputError, match="m0 on a scores no 'ulcer'"):
        compare({"a": (truth, models)}, finding=["ulcer"])


def test_sites_with_other_findings_are_compared_on_the_shared_ones(sites):
    truth, models = sites["away"]
    results = compare({"home": sites["home"], "away": (truth.drop(columns="ulcer"), models)})
    assert results.spaces == ("findings-common", "findings")
    assert set(results.class_counts.query("space == 'findings-common'")["label"]) == {
        "blood",
        "polyp",
    }
    assert "shared findings" in " ".join(results.answer())


@pytest.mark.slow
def test_the_answer_says_which_findings_a_final_sites_mean_lacks(sites):
    truth, models = sites["away"]
    both = {"home": sites["home"], "away": (truth.drop(columns="ulcer"), models)}
    assert "At away, it is without ulcer." in " ".join(compare(both, final="away").answer())


def test_a_label_space_merges_a_sites_names(tmp_path):
    truth, models = site(5)
    space = tmp_path / "findings.yaml"
    space.write_text("classes: {bleeding: [blood, Hemorrhage], lesion: [polyp, ulcer]}\n")
    results = compare({"a": (truth.rename(columns={"blood": "Hemorrhage"}), models)}, labels=space)
    merged = (table[["polyp", "ulcer"]].max(axis=1) for table in (truth, models["m0"]))
    row = pick(results.findings, space="findings", model="m0", finding="lesion", metric="auroc")
    assert row.value == pytest.approx(metrics.roc_auc_score(*merged))
    assert set(results.findings["finding"]) == {"bleeding", "lesion"}


def test_subgroups_and_calls_without_scores():
    truth, models = site(6)
    truth["sex"] = np.where(np.arange(len(truth)) < 120, "f", "m")
    models["m0"] = (models["m0"][list(SHARES)] >= 0.5).astype(int).assign(item=truth["item"])
    results = compare({"a": (truth, models)}, subgroups="sex")
    assert results.metric == "macro_f1"
    expected = metrics.f1_score(
        truth[list(SHARES)][:120], models["m0"][list(SHARES)][:120], average="macro"
    )
    row = pick(results.subgroups, subgroup="f", model="m0", metric="macro_f1")
    assert row.value == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{"metric": "mcc"}, {"class_mix": "balanced"}, {"positive": "blood"}]
)
def test_options_for_one_class_per_item_are_refused(options):
    with pytest.raises(InputError, match="several findings"):
        compare({"a": site(7)}, **options)
