import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from support import real_results
from support.generated_evidence import items, one, pick, predict

import rankshift

F1 = {"metric": "macro_f1"}


def truth(name="x", **more):
    return items(name, **more).drop(columns="dataset").rename(columns={"group": "patient"})


def scores(table, skill):
    cell = predict(table, "", "", skill, np.random.default_rng(int(10 * skill)))
    return pd.DataFrame(cell.scores, columns=cell.classes, index=table["item"])


def f1(table, frame):
    return f1_score(table["label"], frame.loc[table["item"]].idxmax(axis=1), average="macro")


def compare(targets, **more):
    return rankshift.compare(targets, resamples=20, **more)


def test_data_frames_go_in_and_come_out():
    table = truth()
    frame = scores(table, 1)
    labels = frame.idxmax(axis=1).rename("prediction").reset_index()
    given = {"=1+1": frame.iloc[::-1, ::-1], "bare": labels}
    results = compare({"site A": (table, given)}, group="Patient", metric="mauroc")
    assert pick(results.scores, **F1)["value"].tolist() == pytest.approx([f1(table, frame)] * 2)
    assert pick(results.scores, metric="mauroc")["model"].tolist() == ["=1+1"]
    assert (results.metric, one(results.targets)["groups"]) == ("macro_f1", 12)


def test_declared_folds_are_averaged_each_on_its_own_items():
    table = truth().assign(fold=np.arange(192) // 96)
    halves = [table[table["fold"] == fold] for fold in (0, 1)]
    given = {("m", fold, seed): scores(halves[fold], seed) for fold in (0, 1) for seed in (1, 2)}
    results = compare({"x": (table, given)}, group="patient", fold="fold")
    row = one(results.scores, **F1)
    assert row["value"] == pytest.approx(
        np.mean([f1(halves[k[1]], frame) for k, frame in given.items()])
    )
    assert row["varies"] == "groups and seeds"


@pytest.mark.slow
def test_all_faults_come_together_and_faulty_models_can_be_left_out():
    x, y = truth(), truth("y")
    blank = scores(y, 2)
    blank.iloc[4, 0] = np.nan
    targets = {
        "x": (x, {"good": scores(x, 1), "short": scores(x, 1)[1:], "blank": scores(x, 2)}),
        "y": (y, {"good": scores(y, 1), "short": scores(y, 1), "blank": blank}),
    }
    with pytest.raises(rankshift.InputError, match=r"(?s)1 of the 192.*row 5: column 'a' is empty"):
        compare(targets)
    results = compare(targets, skip_faulty=True)
    assert set(results.scores["model"]) == {"good"}
    assert set(results.left_out) == {"short", "blank"}


def test_a_true_class_that_the_space_doesnt_declare_is_refused(tmp_path):
    (tmp_path / "three.yaml").write_text("classes: [a, b, c]\n")
    with pytest.raises(rankshift.InputError, match="the truth of x, row 4: unknown class 'd'"):
        compare({"x": (truth(), {"m": scores(truth(), 1)})}, labels=tmp_path / "three.yaml")


def test_a_one_hot_column_that_marks_no_item_is_still_a_class():
    table = truth(classes="abc")
    frame = scores(table, 1)
    one_hot = pd.get_dummies(table.set_index("item")["label"], dtype=int).assign(d=0)
    found = one(compare({"x": (one_hot, {"m": frame})}).scores, metric="weighted_recall")["value"]
    assert found == pytest.approx(np.mean(frame.idxmax(axis=1).to_numpy() == table["label"]))


def test_unlabelled_items_are_counted_as_excluded():
    table = truth()
    frame = scores(table, 1)
    table.loc[:2, "label"] = None
    results = compare({"x": (table, {"m": frame})})
    assert results.exclusions[["reason", "items"]].to_numpy().tolist() == [["no label", 3]]
    assert one(results.scores, **F1)["value"] == pytest.approx(f1(table[3:], frame))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "datasets", "words"),
    [
        (truth().assign(label=lambda t: t["label"].mask(t.index < 40, "a")), {}, "share items"),
        (truth().assign(label=lambda t: np.sort(t["label"])), {}, "taken for different patients"),
        (truth("y"), {}, "taken for different patients"),
        (truth("y"), {"x": "one", "y": "one"}, None),
    ],
    ids=["another rater", "same names by chance", "same patient numbers", "declared"],
)
def test_only_shared_items_make_two_targets_one_dataset(other, datasets, words):
    targets = {n: (table, {"m": scores(table, 1)}) for n, table in (("x", truth()), ("y", other))}
    found = pick(compare(targets, group="patient", datasets=datasets).caveats, kind="input")["text"]
    assert words in found.item() if words else found.empty


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group": "patent"}, "no column 'patent'\n  Did you mean 'patient'"),
        ({"group": "patient", "group_pattern": "(.)"}, "exclude each other"),
        ({"final": ["y"]}, "`final`: unknown target 'y'"),
        ({"metric": "macro-f1"}, "Did you mean 'macro_f1'"),
        ({"interval": "gastrohun", "draws": {"x": [[0], [192]]}}, "counting rows from 0"),
    ],
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(rankshift.InputError, match=words):
        compare({"x": (truth(), {"m": scores(truth(), 1)})}, **options)


@pytest.fixture(scope="module")
def expected(reference_data):
    return json.loads((reference_data / "expected.json").read_text())


def test_the_challenges_18_teams_match_the_reference(made_once, reference_data, expected):
    results = real_results.teams_by_class(made_once, reference_data)
    expected = expected["cv2024_challenge"]
    found = results.scores.set_index(["target", "space", "model", "metric"])["value"]
    found = found.rename(lambda model: model.replace(" ", "_"), level="model")
    assert len(found) == 2 * 2 * 18 * 9
    for (target, space, model, metric), value in found.items():
        if (wanted := expected["scores"][target][space][model].get(metric)) is not None:
            assert value == pytest.approx(wanted, abs=1e-6)
    for space, by_metric in expected["validation_to_test"].items():
        for metric, wanted in by_metric.items():
            key = {"space": space, "metric": metric}
            agreement = one(results.agreement, **key)
            chosen = one(
                results.selection,
                **key,
                selected_on="validation",
                evaluated_on="test",
                evaluated_metric=metric,
            )
            for figure in ("spearman", "p_t", "kendall"):
                assert agreement[figure] == pytest.approx(wanted[figure], abs=1e-6)
            assert chosen["model"].replace(" ", "_") == wanted["selected"]
            assert chosen["rank"] == wanted["rank_on_test"]
            assert chosen["regret"] == pytest.approx(wanted["regret"], abs=1e-6)
            best = one(results.scores, **key, target="test", best=True)["model"]
            assert best == wanted["best_on_test"]
    gaps = pick(results.gaps, space="native", **F1).to_dict("records")
    clinical = json.loads((reference_data / "expected-clinical.json").read_text())["cv2024"]
    assert len(gaps) == 18
    for row in gaps:
        wanted = clinical["macro_f1_gap"][row["model"].replace(" ", "_")]
        assert {name: row[name] for name in wanted} == pytest.approx(wanted, abs=1e-6)
    warnings = "\n".join(results.warnings)
    for words in ("DeepScope.*logits", "Chill.*1,023", "STEM.*5 all zero", "eAI leaves 14"):
        assert re.search(words, warnings)


def test_the_16_gastrohun_models_match_the_published_interval(reference_data, expected):
    folder = reference_data / "gastrohun" / "scenario-a"
    results = compare(
        {"test": (folder / "truth.csv", folder / "predictions")},
        group="patient",
        interval="gastrohun",
        draws={"test": folder / "published_draws.json"},
    )
    assert len(results.models) == 16
    for model, wanted in expected["gastrohun"]["scenario_a"].items():
        found = pick(results.scores, model=model).set_index("metric")["value"].to_dict()
        row = one(results.published_interval, model=model, **F1)
        found |= {f"published_draws_macro_f1_{name}": row[name] for name in ("mean", "margin")}
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-6)
    row = one(results.published_interval, model="convnext_large", **F1)
    assert (round(100 * row["mean"], 2), round(100 * row["margin"], 2)) == (88.25, 0.22)
    assert (row["low"], row["high"]) == pytest.approx((0.852, 0.911), abs=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"group": "patient", "group_pattern": "(.)"},
        {"held_out": "y"},
        {"datasets": {"y": "one"}},
        {"draws": {"x": [[0], [1]]}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_errors_name_keywords_not_flags(options):
    with pytest.raises(rankshift.InputError, match=f"`{next(iter(options))}`") as caught:
        compare({"x": (truth(), {"m": scores(truth(), 1)})}, **options)
    assert "--" not in str(caught.value)
