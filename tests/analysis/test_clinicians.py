import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support.generated_findings import SHARES, pick, site

import rankshift
from rankshift.errors import InputError
from rankshift.inputs.gathering import gather_evidence
from rankshift.inputs.settings import InputSettings
from rankshift.stats.readers import AtReadersSpecificity, makers_of_the_truth

FINDINGS = list(SHARES)
TRUTH, MODELS = site(0, skills=(0.5, 4.0), patients=100)


def flipped(seed, share, marks=TRUTH[FINDINGS]):
    """A reader who errs at random."""
    wrong = np.random.default_rng(seed).random(marks.shape) < share
    return (marks ^ wrong).astype(int).set_index(TRUTH["item"])


READERS = {"r1": flipped(1, 0.2), "r2": flipped(2, 0.15)}


def best_sensitivity(truth, called, scores, weights=None):
    specificity = metrics.recall_score(truth, called, pos_label=0, sample_weight=weights)
    fpr, tpr, _ = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    return tpr[1 - fpr >= specificity - 1e-9].max()


@pytest.mark.parametrize("seed", range(5))
def test_each_draw_sets_the_point_again(seed):
    generator = np.random.default_rng(seed)
    positive, called = generator.random((2, 80)) < 0.3
    scores, groups = (generator.random(80) + positive / 3).round(1), generator.integers(0, 20, 80)
    weights = generator.exponential(size=(20, 3))
    rates = AtReadersSpecificity(positive, called, scores, groups, 20).weighted(weights)
    for (sensitivity, _, of_model), drawn in zip(rates.T, weights[groups].T, strict=True):
        assert sensitivity == pytest.approx(
            metrics.recall_score(positive, called, sample_weight=drawn)
        )
        assert of_model == pytest.approx(best_sensitivity(positive, called, scores, drawn))


@pytest.mark.parametrize(("voters", "classes"), [(1, 2), (3, 2), (5, 2), (3, 4)])
def test_those_whose_vote_is_the_truth_are_told_from_the_others(voters, classes):
    generator = np.random.default_rng(voters)
    real = generator.integers(0, classes, 3000)
    errs = generator.random((voters + 2, 3000)) < 0.2
    calls = (real + errs * generator.integers(1, classes, errs.shape)) % classes
    vote = pd.DataFrame(calls[:voters]).apply(lambda votes: np.bincount(votes).argmax())
    assert makers_of_the_truth(calls, vote.to_numpy()) == list(range(voters))
    assert makers_of_the_truth(calls, real) == []


def test_four_readers_of_whom_three_must_agree_are_noticed_among_many_classes():
    generator = np.random.default_rng(0)
    real = generator.integers(0, 20, 3000)
    errs = generator.random((5, 3000)) < 0.1
    calls = (real + errs * generator.integers(1, 20, errs.shape)) % 20
    kept = errs[:4].sum(axis=0) <= 1
    assert makers_of_the_truth(calls[:, kept], real[kept]) == [0, 1, 2, 3]
    assert makers_of_the_truth(calls, real) == []


def listed(marks):
    return marks.apply(lambda row: "|".join(row.index[row == 1]) or "none", axis=1)


def long(name, marks):
    return marks.melt(ignore_index=False, var_name="finding", value_name=name)


LAYOUTS = {
    "prefixed columns": pd.concat([m.add_prefix(f"{r}_") for r, m in READERS.items()], axis=1),
    "lists": pd.DataFrame({name: listed(marks) for name, marks in READERS.items()}),
    "a row per reading": pd.concat(m.assign(reader=name) for name, m in READERS.items()),
    "a row per call": pd.concat(long("call", m).assign(reader=r) for r, m in READERS.items()),
    "a row per finding": long("r1", READERS["r1"]).assign(r2=long("r2", READERS["r2"])["r2"].array),
}


def gathered(readers, truth=TRUTH, models=MODELS, **options):
    settings = InputSettings(readers={"a": readers}, **options)
    return gather_evidence({"a": (truth, models)}, settings).evidence.targets[0].readers


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_table_of_readers_equals_a_file_for_each(layout, tmp_path):
    for name, marks in READERS.items():
        marks.to_csv(tmp_path / f"{name}.csv")
    options = {"findings": True, "negative": "none"}
    expected, found = gathered(tmp_path, **options), gathered(LAYOUTS[layout], **options)
    assert list(found) == list(expected) == ["r1", "r2"]
    for name, calls in expected.items():
        np.testing.assert_array_equal(calls.filter(like="(finding)"), READERS[name])
        pd.testing.assert_frame_equal(
            found[name].drop(columns="label"), calls.drop(columns="label"), check_like=True
        )


@pytest.mark.slow
def test_the_answer_says_for_which_findings_the_model_is_ahead(tmp_path):
    readers = LAYOUTS["a row per reading"].iloc[50:]  # r1 read only some
    options = {"findings": True, "group": "patient", "resamples": 200, "readers": {"a": readers}}
    results = rankshift.compare({"a": (TRUTH, MODELS)}, out=tmp_path, **options)
    for finding in FINDINGS:
        known = TRUTH[finding][50:], READERS["r1"][finding][50:], MODELS["m0"][finding][50:]
        row = pick(results.readers, reader="r1", model="m0", finding=finding)
        assert (row.model_sensitivity, row.items) == (pytest.approx(best_sensitivity(*known)), 350)
        assert row.low < row.difference == row.model_sensitivity - row.sensitivity < row.high
    assert set(results.reader_means.query("model == 'm0'")["status"]) == {"behind"}
    assert "specificity is ahead for blood" in " ".join(results.answer())
    assert "readers" not in set(results.caveats["kind"])
    assert "also where a reader read only some" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "readers-roc.svg").is_file()


def one_class(names):
    """The truth and models of one finding, as two classes."""
    truth = TRUTH[["item", "patient"]].assign(label=TRUTH["blood"].map(dict(enumerate(names))))
    models = {
        name: pd.DataFrame({"item": t["item"], names[0]: 1 - t["blood"], names[1]: t["blood"]})
        for name, t in MODELS.items()
    }
    return truth, models


@pytest.mark.slow
def test_readers_may_answer_a_yes_or_no_question_with_classes_or_with_yes_and_no():
    calls = READERS["r1"]["blood"]
    readers = pd.DataFrame({"a": calls.map({0: "clear", 1: "bleeding"}), "b": calls})
    readers["copy"] = TRUTH["blood"].to_numpy()
    options = {"positive": "bleeding", "resamples": 64, "readers": {"site": readers}}
    results = rankshift.compare({"site": one_class(["clear", "bleeding"])}, **options)
    expected = best_sensitivity(TRUTH["blood"], calls, MODELS["m0"]["blood"])
    for reader in "ab":
        assert pick(results.readers, reader=reader, model="m0").model_sensitivity == pytest.approx(
            expected
        )
    assert "At site, copy may have helped make the truth" in " ".join(results.warnings)
    assert pick(results.readers, reader="copy", model="m0").unreliable


@pytest.mark.slow
def test_with_several_classes_readers_are_scored_and_never_recommended():
    generator = np.random.default_rng(0)
    labels = generator.choice(list("xyz"), 200)
    truth = pd.DataFrame({"item": [f"{n}.png" for n in range(200)], "label": labels})

    def noisy(share):
        return np.where(generator.random(200) < share, generator.choice(list("xyz"), 200), labels)

    models = {name: truth[["item"]].assign(prediction=noisy(0.6)) for name in ("m0", "expert")}
    readers = truth.assign(expert=noisy(0.2), trainee=np.where(np.arange(200) < 80, "", noisy(0.6)))
    readers["copy"] = labels
    results = rankshift.compare({"a": (truth, models)}, resamples=64, readers={"a": readers})
    assert set(results.scores["model"]) == {"m0", "expert"}
    row = pick(results.reader_scores, metric="macro_f1", reader="trainee", model="m0")
    expected = (
        metrics.f1_score(labels[80:], called[80:], average="macro")
        for called in (readers["trainee"], models["m0"]["prediction"])
    )
    assert (row.reader_value, row.value) == pytest.approx(tuple(expected))
    assert "behind expert" in (answer := " ".join(results.answer()))
    assert "for lack of a reliable interval, beside copy" in answer


def test_a_readers_unknown_class_is_named():
    readers = TRUTH[["item"]].assign(r1=["clear"] * 399 + ["bleedng"])
    with pytest.raises(InputError, match=r"(?s)row 400: 'r1' holds the unknown.*'bleeding'"):
        gathered(readers, *one_class(["clear", "bleeding"]))


@pytest.mark.slow
def test_chexpert_gives_the_expected_scores_and_readers(reference_data):
    folder = reference_data / "chexpert"
    expected = json.loads((reference_data / "expected-findings.json").read_text())["chexpert"]
    results = rankshift.compare(
        {"test": (folder / "groundtruth.csv", folder / "predictions")},
        findings=True,
        readers={"test": folder / "radiologists"},
        resamples=32,
    )
    found = results.findings.query("metric == 'auroc'").set_index(["model", "finding"])["value"]
    for file, scores in expected["models"].items():
        model = file.removesuffix("_predictions")
        assert dict(found[model]) == pytest.approx(scores.pop("auroc"), abs=1e-6)
        for metric, value in scores.items():
            assert pick(results.scores, model=model, metric=metric).value == pytest.approx(
                value, abs=1e-6
            )
    assert len(results.readers) == 3 * 5 * 10
    for row in results.readers.itertuples():
        due = expected["readers"][row.reader][row.finding]
        due = (
            due["sensitivity"],
            due["specificity"],
            due["model_sensitivity"][f"{row.model}_predictions"],
        )
        assert (row.sensitivity, row.specificity, row.model_sensitivity) == pytest.approx(
            due, abs=1e-6
        )
    assert "readers" not in set(results.caveats["kind"])


def test_a_column_that_is_not_taken_for_a_reader_is_named():
    readers = TRUTH[["item"]].assign(r1="clear", r2="unclear")
    settings = InputSettings(readers={"a": readers})
    evidence = gather_evidence({"a": one_class(["clear", "bleeding"])}, settings).evidence
    assert "'r2' hold no reader's calls" in " ".join(evidence.warnings)


def test_readers_may_be_numbered_from_zero():
    rows = pd.concat(marks.assign(radiologist=n) for n, marks in enumerate(READERS.values()))
    found = gathered(rows, findings=True)
    np.testing.assert_array_equal(found["1"].filter(like="(finding)"), READERS["r2"])


@pytest.mark.parametrize("blank", [None, "absent"])
@pytest.mark.parametrize("layout", ["prefixed columns", "lists"])
def test_what_a_reader_left_out_of_a_shared_table_is_not_called_absent(layout, blank):
    table = LAYOUTS[layout].astype(object)
    table.loc[table.index[:50], table.columns.str.startswith("r1")] = None
    found = gathered(table, findings=True, blank=blank)
    assert (list(found["r1"]["item"]), len(found["r2"])) == (list(TRUTH["item"][50:]), len(TRUTH))


def test_the_truths_own_file_may_hold_the_readers(tmp_path):
    truth, models = one_class(["clear", "bleeding"])
    calls = READERS["r1"]["blood"].map({0: "clear", 1: "bleeding"}).to_numpy()
    truth.rename(columns={"label": "consensus"}).assign(anna=calls).to_csv(
        path := tmp_path / "all.csv", index=False
    )
    ((name, found),) = gathered(path, path, models, label_column="consensus").items()
    assert (name, list(found["label"])) == ("anna", list(calls))
    TRUTH.to_csv(path, index=False)
    with pytest.raises(InputError, match="is the truth, and its readers can't be told"):
        gathered(path, path, findings=True)


def test_a_readers_mistyped_finding_does_not_count_as_absent():
    table = LAYOUTS["lists"].replace("blood", "bloood")
    with pytest.raises(InputError, match="'bloood' may be a misspelling of 'blood'"):
        gathered(table, findings=True)


def test_a_reader_may_read_some_of_the_items_that_differ_only_in_their_folders():
    def in_folders(table):
        return table.assign(item=table["item"] + "/study1")

    models = {name: in_folders(table) for name, table in MODELS.items()}
    some = in_folders(READERS["r1"].reset_index())[100:150]
    (found,) = gathered(some, in_folders(TRUTH), models, findings=True).values()
    assert list(found["item"]) == list(some["item"])
    np.testing.assert_array_equal(found.filter(like="(finding)"), some[FINDINGS])


def test_calls_of_items_outside_the_truth_are_not_judged():
    readers = pd.DataFrame({"item": [*TRUTH["item"], "x.jpg"], "r1": ["clear"] * 400 + ["other"]})
    assert len(gathered(readers, *one_class(["clear", "bleeding"]))["r1"]) == 400
