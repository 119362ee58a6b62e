"""Every file of a folder is a model, or is passed over for a true reason."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import logit
from sklearn.metrics import f1_score, roc_auc_score
from support.prediction_tables import BINARY, NAMED, NAMES, compare, figures, sample, values

import rankshift
from rankshift import InputError
from rankshift.cli.main import main
from rankshift.predictions.stored import StoredPredictions

MODELS = {name: sample(BINARY, seed) for seed, name in enumerate(("alpha", "beta", "gamma"))}
ALPHA = MODELS["alpha"]
TRUTH = ALPHA.truth_table


def write(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    return path


def one_score(case, name="prob", **others):
    return pd.DataFrame({"file": NAMES, **others, name: case.scores[:, 1]})


def assert_all_models(results):
    assert set(results.scores["model"]) == set(MODELS)
    for model, case in MODELS.items():
        assert figures(results, model) == pytest.approx(case.expected)


def chosen_models(predictions, **options):
    return set(rankshift.choose(predictions, **options).choice["model"])


@pytest.mark.slow
@pytest.mark.parametrize("place", ["{}.csv", "{}/result.csv"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda case: one_score(case, "y_score", y_true=case.truth),
        lambda case: one_score(case, "risk", label=case.truth),
        lambda case: case.score_table.assign(label=case.truth),
        lambda case: pd.DataFrame(
            {"slide_id": NAMES, "Y": case.truth.astype(float), "Y_hat": case.top.astype(float)}
        ).assign(p_0=case.scores[:, 0], p_1=case.scores[:, 1]),
    ],
)
def test_the_file_that_is_given_as_the_truth_is_a_model_too(shape, place, tmp_path):
    paths = [write(tmp_path / place.format(name), shape(case)) for name, case in MODELS.items()]
    assert_all_models(compare(paths[0], tmp_path))
    named = {"prediction_column": "risk"} if "risk" in shape(ALPHA) else {}
    assert chosen_models(tmp_path, items=paths[0], **named) == set(MODELS)


@pytest.mark.slow
def test_a_truth_with_other_numbers_is_no_model(tmp_path):
    size = np.linspace(0.1, 0.9, 30)
    for name, case in MODELS.items():
        write(tmp_path / f"{name}.csv", one_score(case, size=size))
    results = compare(write(tmp_path / "t.csv", TRUTH.assign(size=size, confidence=0.9)), tmp_path)
    assert_all_models(results)
    assert "'t.csv' (given as the truth" in " ".join(results.warnings)


@pytest.fixture
def runs(tmp_path):
    for name, case in MODELS.items():
        folder = tmp_path / "runs" / name
        write(
            folder.with_suffix(".csv") if name == "gamma" else folder / "result.csv",
            one_score(case),
        )
        if name != "gamma":
            write(folder / "site_summary.csv", pd.DataFrame({"metric": ["f1"], "value": [0.9]}))
            write(folder / "ids.csv", TRUTH[["image"]])
            (folder / "site_settings.txt").write_text("{'epochs': 10}")
            (folder / "config.json").write_text('{"lr": 0.1, "size": 224}')
    write(tmp_path / "runs/table.csv", pd.DataFrame({"model": list(MODELS), "f1": 0.5}))
    return tmp_path / "runs"


@pytest.mark.slow
def test_files_and_folders_are_models_and_their_notes_are_not(runs):
    results = compare(TRUTH, runs)
    assert_all_models(results)
    said = " ".join(results.warnings)
    assert all(name in said for name in ("table.csv", "alpha/ids.csv", "beta/site_settings.txt"))
    assert chosen_models(runs) == chosen_models(runs, items=TRUTH) == set(MODELS)


@pytest.mark.parametrize("place", ["delta.csv", "delta/out.csv"])
@pytest.mark.parametrize("text", ["", "file,prob\n", "file,prob\nother.png,0.5\n"])
def test_a_faulty_model_is_not_passed_over(text, place, runs):
    write(runs / place, TRUTH).write_text(text)
    with pytest.raises(InputError, match="delta"):
        compare(TRUTH, runs)


@pytest.mark.slow
def test_our_own_results_are_never_a_model(runs):
    rankshift.choose(runs, ask=30, out=runs / "chosen", no_figures=True)
    write(runs / "chosen/answers.csv", TRUTH.assign(label=ALPHA.top))
    compare(TRUTH, runs, out=runs / "alpha/compared", no_figures=True)
    assert_all_models(compare(TRUTH, runs))
    with pytest.raises(InputError, match="is a folder of rankshift's results"):
        compare(TRUTH, runs / "chosen")


@pytest.mark.slow
def test_choose_reads_a_studys_predictions(tmp_path):
    others = tuple(f"other_{name}" for name in NAMES)
    for name, case in MODELS.items():
        for seed in (0, 1):
            (cell := tmp_path / name / f"fold-0_seed-{seed}").mkdir(parents=True)
            (cell / "index.json").write_text('{"format": 1, "files": {"new.parquet": {}}}')
            for target, items in {"new": tuple(NAMES), "home": others}.items():
                stored = StoredPredictions(items, BINARY, (1, 1), case.scores)
                stored.write(cell / f"{target}.parquet")
    assert chosen_models(tmp_path, items=TRUTH) == set(MODELS)
    with pytest.raises(InputError, match="List the items of one with `items`"):
        chosen_models(tmp_path)
    for file in tmp_path.glob("*/*/home.parquet"):
        file.unlink()
    assert chosen_models(tmp_path) == set(MODELS)


def test_a_studys_repeats_are_not_ranked(tmp_path):
    for seed, case in enumerate(list(MODELS.values())[:2]):
        (cell := tmp_path / f"predictions/net/fold-0_seed-{seed}").mkdir(parents=True)
        (cell / "index.json").write_text('{"format": 1, "files": {"new.parquet": {}}}')
        StoredPredictions(tuple(NAMES), BINARY, (1, 1), case.scores).write(cell / "new.parquet")
    cells = [{"model": "net", "name": f"fold-0_seed-{s}", "repeat": s == 1} for s in (0, 1)]
    (tmp_path / "plan").mkdir()
    (tmp_path / "plan/cells.json").write_text(json.dumps({"cells": cells}))
    found = figures(compare(TRUTH, tmp_path / "predictions"))
    assert found == pytest.approx(next(iter(MODELS.values())).expected)


SHIFTED = np.where(np.arange(30) < 12, np.roll(ALPHA.truth, 1), ALPHA.truth)


@pytest.mark.parametrize(
    "own",
    [
        {"y_true": SHIFTED},
        {"target": SHIFTED},
        {"gt": np.where(SHIFTED == "1", "sick", "well")},
        {"y_true_0": SHIFTED == "0", "y_true_1": SHIFTED == "1"},
    ],
)
def test_a_files_own_truth_must_agree_unless_the_labels_were_corrected(own):
    columns = own | {"prob": ALPHA.scores[:, 1]}
    with pytest.raises(InputError, match=r"(?s)in 12 of 30 rows.*corrected_labels=True"):
        values(ALPHA, columns)
    assert values(ALPHA, columns, corrected_labels=True) == pytest.approx(ALPHA.expected)


@pytest.mark.parametrize(
    "own",
    [{"y_true": 0}, {"label": ALPHA.top}, {"gt": np.where(ALPHA.truth == "1", "sick", "well")}],
)
def test_a_placeholder_the_models_own_labels_or_another_code_contradict_nothing(own):
    assert values(ALPHA, own | {"prob": ALPHA.scores[:, 1]}) == pytest.approx(ALPHA.expected)


@pytest.mark.parametrize("one_hot", [False, True])
def test_an_older_truth_is_no_model_unless_it_is_declared_one(one_hot, tmp_path):
    case, truth = sample(NAMED), sample(NAMED).truth_table
    older = truth.assign(label=["ulcer", *truth["label"][1:]])
    if one_hot:
        truth, older = (
            pd.get_dummies(t.set_index("image")["label"], dtype=int).reset_index()
            for t in (truth, older)
        )
    write(tmp_path / "net.csv", case.score_table)
    write(tmp_path / "older.csv", older)
    with pytest.raises(InputError, match=r"older.csv: .* may be an older copy"):
        compare(truth, tmp_path)
    declared = pd.DataFrame({"file": ["older.csv"], "model": ["older"]})
    assert set(compare(truth, tmp_path, models=declared).scores["model"]) == {"net", "older"}


def test_an_accurate_models_labels_are_no_older_truth(tmp_path):
    np.save(tmp_path / "net.npy", np.array(["1", *ALPHA.truth[1:]]).astype(int))
    found = figures(compare(TRUTH, tmp_path, by_position=True))["macro_f1"]
    assert found == pytest.approx(f1_score(ALPHA.truth, ["1", *ALPHA.truth[1:]], average="macro"))


def test_naming_one_files_labels_does_not_score_anothers_copy_of_the_truth():
    tables = {
        "net": ALPHA.score_table.assign(label=ALPHA.truth),
        "top": TRUTH.assign(label=ALPHA.top),
    }
    results = compare(TRUTH, tables, prediction_column="label")
    assert figures(results, "net") == pytest.approx(ALPHA.expected)


def test_a_lone_column_that_is_named_as_the_truth_is_refused():
    with pytest.raises(InputError, match="prediction_column='y_true'"):
        values(ALPHA, {"y_true": SHIFTED})


@pytest.mark.slow
def test_a_log_probability_is_no_logit():
    logs = np.log(ALPHA.scores[:, 1])
    assert values(ALPHA, {"log_prob": logs}) == pytest.approx(ALPHA.expected)
    with pytest.raises(InputError, match="scores='log-probabilities' or scores='logits'"):
        values(ALPHA, {"score": logs})
    declared = values(ALPHA, {"score": logs}, scores="log-probabilities")
    assert declared == pytest.approx(ALPHA.expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("logits", logit),
        ("percentages", lambda p: 100 * p),
        ("log-probabilities", np.log),
        ("probabilities", lambda p: np.where(p > 0.5, 3 * p, p)),
    ],
)
def test_the_kind_of_one_files_scores_is_not_forced_on_the_others(kind, change):
    tables = {name: one_score(case, "score") for name, case in MODELS.items()}
    tables["beta"]["score"] = change(tables["beta"]["score"])
    assert_all_models(compare(TRUTH, tables, scores=kind))
    long = pd.concat(table.assign(model=name) for name, table in tables.items())
    assert_all_models(compare(TRUTH, long, scores=kind))


@pytest.mark.slow
def test_a_table_may_have_a_column_per_model(tmp_path):
    columns = {f"p_{name}": case.scores[:, 1] for name, case in MODELS.items()}
    path = write(tmp_path / "all.csv", TRUTH.assign(**columns))
    with pytest.raises(InputError, match=r"model_column=\['p_alpha', 'p_beta', 'p_gamma'\]"):
        compare(TRUTH, path)
    assert_all_models(compare(path, path, model_column=list(columns)))
    with pytest.raises(InputError, match=r"rise together\n.*model_column=\['p_alpha'"):
        chosen_models(path)
    assert chosen_models(path, model_column=list(columns)) == set(MODELS)
    with pytest.raises(InputError, match="no prediction file has 'p_betta'"):
        compare(TRUTH, path, model_column=["p_alpha", "p_betta"])


def test_or_a_set_of_class_scores_per_model(tmp_path):
    cases = {"resnet": sample(NAMED), "swin": sample(NAMED, seed=1)}
    sets = [case.score_table.set_index("image").add_prefix(f"{n}_") for n, case in cases.items()]
    path = write(tmp_path / "all.csv", pd.concat(sets, axis=1).reset_index())
    results = compare(cases["swin"].truth_table, path, model_column=["resnet_*", "swin_*"])
    for name, case in cases.items():
        assert figures(results, name) == pytest.approx(case.expected)
    assert chosen_models(path, model_column=["resnet_*", "swin_*"]) == set(cases)


@pytest.mark.slow
def test_only_the_items_that_every_model_scored_are_used_when_asked():
    train = TRUTH.assign(image="train/" + TRUTH["image"], label="0")
    whole = pd.concat([train, TRUTH.assign(image="test/" + TRUTH["image"])])
    tables = {
        name: one_score(case).assign(file=lambda rows: "test/" + rows["file"])[start:]
        for start, (name, case) in enumerate(MODELS.items())
    }
    with pytest.raises(InputError, match="only_predicted=True"):
        compare(whole, tables)
    results = compare(whole, tables, only_predicted=True)
    assert set(results.exclusions.set_index("reason")["items"].items()) == {("not predicted", 32)}
    for name, case in MODELS.items():
        expected = f1_score(case.truth[2:], case.top[2:], average="macro")
        assert figures(results, name)["macro_f1"] == pytest.approx(expected)
    assert chosen_models(tables, items=whole, only_predicted=True) == set(MODELS)
    with pytest.raises(InputError, match="ambiguous match"):
        compare(whole, one_score(ALPHA), only_predicted=True)


def suggested_run(*arguments):
    """Follows the advice of the command's error."""
    refused = CliRunner().invoke(main, [*map(str, arguments), "--resamples", "2", "--no-figures"])
    advice = next(line for line in refused.output.splitlines() if "one finding at a time" in line)
    return CliRunner().invoke(main, shlex.split(advice.partition("time: ")[2])[1:])


@pytest.mark.slow
def test_the_suggested_finding_is_one_that_the_models_scored(tmp_path):
    truth = pd.DataFrame({"file": NAMES, "Mass": 1, "Nodule": 1, "Lung Edema": ALPHA.truth})
    net = write(tmp_path / "net.csv", one_score(ALPHA, "prob_Lung Edema", prob_Hernia=0.25))
    target = ["--target", "site", write(tmp_path / "truth.csv", truth), net]
    done = suggested_run("compare", *target, "--prediction-column", "x", "--out", tmp_path / "out")
    assert done.exit_code == 0, done.output
    scores = pd.read_csv(tmp_path / "out/scores.csv").set_index("metric")["value"]
    assert scores["mauroc"] == pytest.approx(ALPHA.expected["mauroc"])


def test_the_advice_for_chexpert_works(reference_data, tmp_path):
    truth, models = (reference_data / "chexpert" / n for n in ("groundtruth.csv", "predictions"))
    done = suggested_run("compare", "--target", "test", truth, models, "--out", tmp_path)
    assert done.exit_code == 0, done.output
    edema = {"label_column": "Edema", "prediction_column": "Edema"}
    with pytest.raises(InputError, match="scores='probabilities'"):
        compare(truth, models, **edema)
    results = compare(truth, models, **edema, scores="probabilities")
    true = pd.read_csv(truth, index_col=0)["Edema"]
    for file in models.iterdir():
        given = pd.read_csv(file, index_col=0)["Edema"][true.index]
        expected = f1_score(true, given >= 0.5, average="macro"), roc_auc_score(true, given)
        found = figures(results, file.stem.removesuffix("_predictions"))
        assert (found["macro_f1"], found["mauroc"]) == pytest.approx(expected)
