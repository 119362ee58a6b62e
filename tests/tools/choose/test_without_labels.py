import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn.metrics import f1_score
from support.unlabelled_sites import CLASSES, draw_site, scores_table

import rankshift


def numbers(table):
    return table[list(CLASSES)].to_numpy()


def agreement(choice):
    return choice.choice.set_index("model")["agreement"]


@pytest.mark.parametrize("metric", ["macro_f1", "mcc", "mauroc"])
def test_models_are_ranked_and_nothing_is_called_a_score(metric):
    site = draw_site()
    found = rankshift.choose(site.predictions, items=site.truth, group="patient", metric=metric)
    assert list(found.choice["model"]) == ["m0", "m1", "m2", "m3", "m4"]
    assert list(found.choice["rank"]) == [1, 2, 3, 4, 5]
    assert found.choice[["value", "low", "high"]].isna().all(axis=None)
    assert found.verdict[["model", "status"]].to_numpy().tolist() == [["m0", "unknown"]]
    assert (found.model, found.groups, found.labels) == ("m0", 30, 0)


def test_agreement_is_with_the_plain_majority_in_which_a_copy_counts_once():
    site = draw_site(classes=("a", "b"))
    calls = {name: table["b"] > table["a"] for name, table in site.predictions.items()}
    majority = sum(calls.values()) >= 3
    found = agreement(rankshift.choose(site.predictions | {"copy": site.predictions["m4"]}))
    expected = {name: f1_score(majority, own, average="macro") for name, own in calls.items()}
    assert found[list(calls)].to_dict() == pytest.approx(expected)


def test_close_models_are_unstable_over_patients_and_distant_ones_are_not():
    site = draw_site(skills=(2, 2, 2, 0.3))
    rows = rankshift.choose(site.predictions).stability.set_index("model")
    assert rows.loc["m3", ["rank_low_groups", "rank_low_pools", "first_groups"]].tolist() == [
        4,
        4,
        0,
    ]
    assert rows["first_groups"].max() < 0.95
    assert rows["first_pools"].max() < 1


@pytest.mark.slow
@pytest.mark.parametrize("crowd", ["seeds", "copies", "near copies", "ensembles"])
def test_a_crowd_round_the_worst_model_changes_no_other_agreement(crowd):
    site, random = draw_site(), np.random.default_rng(1)
    before, worst = rankshift.choose(site.predictions), site.predictions["m4"]
    alone = agreement(before)
    predictions = dict(site.predictions)
    for number in range(20):
        scores = numbers(worst)
        if crowd == "near copies":
            scores = softmax(np.log(scores) + 0.1 * random.normal(size=scores.shape), axis=1)
        if crowd == "ensembles":
            share = random.uniform(0.4, 0.6)
            scores = share * scores + (1 - share) * numbers(site.predictions["m3"])
        name = ("m4", "", number) if crowd == "seeds" else f"more{number}"
        predictions[name] = scores_table(worst["item"], scores)
    found = rankshift.choose(predictions)
    assert agreement(found)[alone.index].to_numpy() == pytest.approx(alone.to_numpy(), abs=0.005)
    voters = found.voters.set_index("model")
    assert voters.loc["m0", "weight"] == pytest.approx(before.voters["weight"][0], abs=0.01)
    if crowd != "seeds":
        assert voters.loc["more3", "is_ensemble"] == (crowd == "ensembles")
        assert ("flatters" if crowd == "ensembles" else "share one vote") in " ".join(
            found.warnings
        )


@pytest.mark.slow
def test_two_distinct_models_get_no_ranking_but_can_be_asked_about(tmp_path):
    site = draw_site(skills=(2.5, 1))
    predictions = site.predictions | {"copy": site.predictions["m1"]}
    found = rankshift.choose(predictions, ask=80, out=tmp_path)
    assert found.model is None
    assert found.choice[["rank", "agreement"]].isna().all(axis=None)
    assert "there are only two" in " ".join(found.warnings)
    assert "there are only two" in (tmp_path / "report.html").read_text()
    answered = rankshift.choose(predictions, answers=site.answers(found.to_label), out=tmp_path)
    assert answered.model == "m0"


@pytest.mark.slow
def test_labels_on_disk_and_the_order_of_rows_change_nothing(tmp_path):
    site, outputs = draw_site(), []
    for _ in range(2):
        folder = site.write(tmp_path)
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)
        rankshift.choose(folder, items=tmp_path / "items.csv", group="patient", ask=40, out=out)
        outputs.append({file.name: file.read_bytes() for file in out.iterdir() if file.is_file()})
        site.truth = site.truth.assign(label="polyp").iloc[::-1]
    assert {"choice.csv", "to_label.csv", "request.parquet", "report.html"} <= outputs[0].keys()
    assert outputs[0] == outputs[1]


SHAPES = {
    "prefixed": lambda t: t.rename(columns={c: f"prob_{c}" for c in CLASSES}),
    "with other columns": lambda t: t.assign(milliseconds=12.5, y_true="ulcer", frame_number=7),
    "logits": lambda t: t.assign(**{c: np.log(t[c]) + 3 for c in CLASSES}),
    "percentages": lambda t: t.assign(**{c: 100 * t[c] for c in CLASSES}),
    "lists": lambda t: t[["item"]].assign(probs=[str(row) for row in numbers(t).tolist()]),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_the_classes_are_told_from_the_predictions_alone(shape):
    site = draw_site(items=200)
    shaped = {name: SHAPES[shape](table) for name, table in site.predictions.items()}
    found, plain = rankshift.choose(shaped), rankshift.choose(site.predictions)
    assert agreement(found).to_dict() == pytest.approx(agreement(plain).to_dict())
    classes = ["0", "1", "2"] if shape == "lists" else list(CLASSES)
    assert list(found.shift["label"][2:]) == classes


@pytest.mark.slow
def test_bare_labels_in_a_long_table_are_ranked_but_have_no_auroc():
    site = draw_site()
    long = pd.concat(
        table[["item"]].assign(model=name, prediction=table[list(CLASSES)].idxmax(axis=1))
        for name, table in site.predictions.items()
    )
    assert rankshift.choose(long).model == "m0"
    with pytest.raises(rankshift.InputError, match="labels without scores"):
        rankshift.choose(long, metric="mauroc")


def test_a_file_that_lacks_items_is_named_even_if_it_is_the_first():
    site = draw_site()
    site.predictions["m0"] = site.predictions["m0"].iloc[5:]
    with pytest.raises(rankshift.InputError, match=r"m0 .* no scores for 5 of the 600"):
        rankshift.choose(site.predictions)


def test_signs_of_shift_are_the_plain_averages():
    here, home = draw_site(skills=(1, 1, 1)), draw_site(skills=(3, 3, 3), seed=1)
    respelled = {model.upper(): table for model, table in home.predictions.items()}
    shift = rankshift.choose(here.predictions, home=respelled).shift.set_index(["sign", "label"])
    for column, site in (("value", here), ("home", home)):
        scores = np.stack(list(map(numbers, site.predictions.values())))
        a, b, c = calls = scores.argmax(axis=2)
        differing = np.mean([a != b, a != c, b != c])
        assert shift.loc[("disagreement", ""), column] == pytest.approx(differing)
        assert shift.loc[("confidence", ""), column] == pytest.approx(scores.max(axis=2).mean())
        assert shift.loc[("predicted share", "ulcer"), column] == pytest.approx((calls == 2).mean())


@pytest.mark.slow
def test_the_command_imports_neither_torch_nor_mlflow_nor_dvc(tmp_path):
    folder = draw_site(items=100).write(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "rankshift", "choose", folder]
    done = subprocess.run(
        [*command, "--ask", "9", "--out", tmp_path / "out"], capture_output=True, text=True
    )
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "the best guess for this site is m" in done.stdout
    assert "pandas" in imported
    assert not imported & {"torch", "mlflow", "dvc"}


def test_on_the_18_teams_agreement_finds_a_model_near_the_best(reference_data):
    folder = reference_data / "cv2024-challenge"
    found = agreement(rankshift.choose(folder / "test"))
    scores = rankshift.compare(
        {"test": (folder / "test_data.xlsx", folder / "test")}, resamples=1
    ).scores
    true = scores.query("metric == 'macro_f1' and space == 'native'").set_index("model")["value"]
    assert true.max() - true[found.idxmax()] <= 0.025
    assert spearmanr(found, true[found.index])[0] >= 0.8
