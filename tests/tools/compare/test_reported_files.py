"""Small files in the shapes that people really have, each with its command and its right values."""

import json
import shlex
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from support.generated_evidence import one, pick

import rankshift
from rankshift.cli.main import main
from rankshift.report.figures import printing

READ_AS_THEY_ARE = (
    *("float-labels", "folder-per-model", "header-with-hash", "item-column-other-name"),
    *("labels-absent-class", "large-logit-margins", "numpy-array", "one-hot-with-weights"),
    *("one-probability-column", "ranked-columns", "score-columns-without-separator"),
    *("score-list-cell", "square-json", "swapped-columns", "truth-as-prediction-one-score"),
    *("truth-as-prediction-other-name", "truth-as-prediction-score-list", "two-label-columns"),
)
METRICS = ("macro_f1", "balanced_accuracy", "mcc", "mauroc")


@pytest.fixture
def case(reference_data, tmp_path, monkeypatch):
    """Copies a case here, and returns a function that runs its command, and its values."""
    monkeypatch.setattr(printing, "save", lambda *_: None)

    def prepare(name):
        shutil.copytree(reference_data.parent / "cases/files" / name, tmp_path / name)
        (tmp_path / name).chmod(0o755)
        monkeypatch.chdir(tmp_path / name)
        arguments = shlex.split((tmp_path / name / "cmd.txt").read_text())[1:]
        arguments += ["--no-figures"] if arguments[0] == "compare" else []
        expected = json.loads((tmp_path / name / "expected.json").read_text())
        return lambda *more: CliRunner().invoke(main, [*arguments, *more]), expected

    return prepare


def assert_scores(expected):
    scores = pd.read_csv("out/scores.csv")
    by_model = {name: values for name, values in expected.items() if isinstance(values, dict)}
    for model, values in (by_model or {"model": expected}).items():
        wanted = {metric: values[metric] for metric in METRICS if metric in values}
        found = {metric: one(scores, model=model, metric=metric)["value"] for metric in wanted}
        assert wanted
        assert found == pytest.approx(wanted, abs=1e-6)
    if "items" in expected:
        assert one(pd.read_csv("out/counts.csv"))["items"] == expected["items"]


@pytest.mark.parametrize("name", READ_AS_THEY_ARE)
def test_it_is_read_without_a_flag(case, name):
    run, expected = case(name)
    result = run()
    assert result.exit_code == 0, result.output
    assert_scores(expected)


def test_swapped_columns_draw_a_warning_for_that_model_alone(case):
    warnings = [
        line for line in case("swapped-columns")[0]().stderr.splitlines() if "chance" in line
    ]
    assert len(warnings) == 1
    assert "swapped" in warnings[0]
    assert "good" not in warnings[0]


def test_rows_without_a_mark_could_be_a_class_or_unlabelled(case):
    run, expected = case("implicit-rest-class")
    result = run()
    assert result.exit_code == 2
    assert "--rest-class nevus" in result.stderr
    assert run("--rest-class", "nevus").exit_code == 0
    assert_scores(expected)
    assert run("--rest-class", "").exit_code == 0
    marked = pd.read_csv("truth.csv").iloc[:, 1:].any(axis=1).sum()
    assert one(pd.read_csv("out/counts.csv"))["items"] == marked


def test_an_na_that_no_model_knows_names_the_flag(case):
    run, expected = case("na-means-missing")
    assert "--missing NA" in run().stderr
    assert "--missing" not in run("--missing", "NA").stderr
    assert_scores(expected)


def test_a_missing_header_is_named(case):
    result = case("no-header-row-numbers")[0]()
    assert result.exit_code == 2
    assert "model.csv has no header row" in result.stderr


def test_several_findings_get_the_command_that_scores_one(case):
    run, expected = case("multi-label")
    result = run()
    assert (result.exit_code, result.stderr.count("error:")) == (2, 1)
    assert "several findings" in result.stderr
    command = result.stderr.partition("rankshift ")[2].splitlines()[0]
    values = []
    for finding in ("edema", "effusion", "nodule"):
        done = CliRunner().invoke(main, shlex.split(command.replace("edema", finding)))
        assert done.exit_code == 0, done.output
        values.append(one(pd.read_csv("out/scores.csv"), metric="mauroc")["value"])
    assert sum(values) / 3 == pytest.approx(expected["mauroc"], abs=1e-6)


def test_a_row_per_rating(case):
    run, expected = case("raters-long")
    assert run().exit_code == 0
    kappa = pd.read_csv("out/kappa.csv")
    found = dict(zip(kappa["rater_a"] + "," + kappa["rater_b"], kappa["kappa"], strict=True))
    assert found == pytest.approx(
        {pair: expected[pair] for pair in ("A,B", "A,C", "B,C")}, abs=1e-6
    )


def test_grades_get_weighted_kappa_and_minus_one_a_warning(case):
    run, expected = case("raters-ordinal-unknown")
    assert "--missing -1" in run().stderr
    kappa = one(pd.read_csv("out/kappa.csv"))["kappa"]
    assert kappa == pytest.approx(expected["kappa_with_minus_one"], abs=1e-6)
    assert run("--missing", "-1").exit_code == 0
    row = one(pd.read_csv("out/kappa.csv"))
    for name in ("kappa", "quadratic_kappa"):
        assert row[name] == pytest.approx(expected[name], abs=1e-6)


def test_the_melanoma_sites_run_as_they_lie(reference_data):
    folder = reference_data / "melanoma-sites"
    expected = json.loads((reference_data / "expected-clinical.json").read_text())
    sites = ("d7d", "ros", "vm")
    targets = {site: (folder / f"{site}.csv", folder / "predictions" / site) for site in sites}
    results = rankshift.compare(targets, models=folder / "models.csv", resamples=20)
    cells = pick(results.cells, metric="mauroc")
    assert len(cells) == 3 * 9 * 3
    for cell in cells.itertuples():
        wanted = expected["melanoma_at_threshold_0.5"][cell.target][f"{cell.model}_{cell.seed}.csv"]
        assert cell.value == pytest.approx(wanted["auroc"], abs=1e-6)
