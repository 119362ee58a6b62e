import re
import subprocess
import sys
import tarfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics
from support.generated_evidence import analyze, evidence

import rankshift
from rankshift.analysis.results import COLUMNS, Results
from rankshift.cli.main import main
from rankshift.config.analysis import Options

# Names that a CSV reader would take for numbers, gaps or formulas, and a page for markup.
TRUTH = pd.DataFrame(
    {"item": list("abcdef"), "label": ["NA", "007", "=1"] * 2, "g": list("ppqqrr")}
)
GUESS = TRUTH[["item"]].assign(prediction=["NA", "007", "007", "NA", "=1", "=1"])


@pytest.fixture(scope="module")
def compared():
    models = {"1.10": GUESS, "-<b>": TRUTH[["item", "label"]]}
    targets = {"2024": (TRUTH, models), "2025": (TRUTH, models)}
    return rankshift.compare(targets, group="g", metric="mcc", resamples=20, final="2024")


def assert_same_tables(loaded, results):
    for name, table in results.tables().items():
        pd.testing.assert_frame_equal(
            getattr(loaded, name),
            table.reset_index(drop=True),
            check_dtype=False,
            check_exact=True,
            check_index_type=False,
        )


@pytest.mark.slow
def test_results_come_back_as_they_were_written(compared, tmp_path):
    compared.write(tmp_path)
    loaded = rankshift.load_results(tmp_path)
    assert_same_tables(loaded, compared)
    for name in {field.name for field in fields(Results)} - COLUMNS.keys():
        assert getattr(loaded, name) == getattr(compared, name)
    assert re.search(r"-<b> 1\.000 \(0\.\d+ to 1\.000\)† \*", repr(loaded))  # it makes no error
    assert "-&lt;b&gt;" in loaded._repr_html_()
    with pytest.raises(rankshift.InputError, match="no predictions"):
        loaded.predictions("2024")


@pytest.mark.slow
def test_a_folder_without_a_summary_or_with_fewer_tables_opens(compared, tmp_path):
    compared.write(tmp_path)
    (tmp_path / "rankshift-results.json").unlink()
    assert_same_tables(rankshift.load_results(tmp_path), compared)
    (tmp_path / "confusion.csv").unlink()
    compared.scores.drop(columns="p_best").to_csv(tmp_path / "scores.csv", index=False)
    loaded = rankshift.load_results(tmp_path)
    assert list(loaded.confusion) == COLUMNS["confusion"]
    assert loaded.scores["p_best"].isna().all()
    assert (loaded.spaces, loaded.selected_on) == (compared.spaces, "2025")


@pytest.mark.slow
def test_the_verdict_and_a_reversals_tables_come_back_also_over_older_results(compared, tmp_path):
    compared.save_tables(tmp_path)
    reversed_skills = evidence({"x": {"m": 2.5, "n": 0.5}, "y": {"m": 0.5, "n": 2.5}})
    results = analyze(reversed_skills, Options(metric="mauroc", resamples=20, class_mix="y"))
    results.write(tmp_path)
    loaded = rankshift.load_results(tmp_path)
    assert_same_tables(loaded, results)
    for name in ("verdict", "verdict_by_metric", "gaps", "reversal_classes", "disagreements"):
        assert len(getattr(loaded, name))
    assert (loaded.spaces, loaded.metric) == (("native", "native-at-y"), "mauroc")


@pytest.mark.slow
def test_the_folder_of_the_compare_command_opens_with_its_options(tmp_path):
    truth, guess, out = tmp_path / "truth.csv", tmp_path / "guess.csv", tmp_path / "out"
    TRUTH.to_csv(truth, index=False)
    GUESS.to_csv(guess, index=False)
    arguments = ["--target", "007", truth, guess, "--resamples", 20, "--no-figures", "--out", out]
    CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)
    loaded = rankshift.load_results(out)
    assert (loaded.options.resamples, loaded.selected_on) == (20, "007")


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(rankshift.InputError, match=r"has no scores\.csv"):
        rankshift.load_results(tmp_path)
    with pytest.raises(rankshift.InputError, match=r"has no params\.yaml"):
        rankshift.Study(tmp_path)


def test_importing_rankshift_loads_no_library():
    program = "import sys, rankshift; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "torch", "mlflow", "dvc"} & set(loaded)


@pytest.mark.slow
def test_a_study_of_the_first_release_needs_no_work_and_gives_its_results(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/study-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    study = rankshift.Study(tmp_path)
    assert study.plan().is_up_to_date
    results = study.results()
    assert results.space == "findings"
    assert results.rules.empty  # the archive keeps only the main tables
    written = pd.read_csv(tmp_path / "reports/scores.csv")
    assert np.allclose(results.scores["value"], written["value"])


@pytest.mark.slow
def test_a_targets_predictions_have_truth_group_and_mapped_classes(kinds_finished):
    results = rankshift.load_results(kinds_finished.folder)
    frame = results.predictions("site-b")
    table = pd.read_csv(kinds_finished / "data/site-b/labels.csv").set_index("file")
    assert list(frame["group"]) == list(table["patient"][frame["item"]])
    assert list(frame["label"]) == list(table["finding"][frame["item"]])
    assert set(frame.query("label in ('clot', 'fresh blood')")["truth"]) == {"bleeding"}
    assert np.allclose(frame.filter(like="p_").sum(axis=1), 1)
    cells = frame.groupby(["model", "fold", "seed"])[["truth", "predicted"]]
    f1 = cells.apply(lambda c: metrics.f1_score(c["truth"], c["predicted"], average="macro"))
    scores = results.scores.query(
        "target == 'site-b' and space == 'findings' and metric == 'macro_f1'"
    )
    expected = scores.set_index("model")["value"].to_dict()
    assert f1.groupby("model").mean().to_dict() == pytest.approx(expected)
    assert set(results.predictions("site-b", "native")["model"]) == {"vendor"}
    with pytest.raises(rankshift.InputError, match="Did you mean 'findings'"):
        results.predictions("site-b", "finding")
