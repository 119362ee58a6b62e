import html
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import f1_score
from support.generated_evidence import items, one, predict

from rankshift.cli.main import main

ARGUMENTS = ["compare", "--target", "site A", "truth.csv", "models", "--resamples", "20"]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """One model saved in five formats, and its macro F1."""
    monkeypatch.chdir(tmp_path)
    table = items("x")
    table.to_csv("truth.csv", index=False)
    cell = predict(table, "", "", 1, np.random.default_rng(0))
    frame = pd.DataFrame(cell.scores, columns=cell.classes).assign(item=table["item"])
    (tmp_path / "models").mkdir()
    frame.to_csv("models/german.csv", sep=";", decimal=",", encoding="utf-16")
    frame.to_csv("models/tabs.tsv", sep="\t", index=False)
    frame.to_excel("models/=book.xlsx", index=False)
    frame.to_json("models/records.json", orient="records")
    frame[::-1].to_parquet("models/columns.parquet")
    return f1_score(table["label"], frame.iloc[:, :4].idxmax(axis=1), average="macro")


@pytest.mark.slow
def test_every_format_is_scored_without_the_heavy_libraries(expected, tmp_path):
    program = (
        "import sys; from rankshift.cli.main import main; main(standalone_mode=False); "
        "assert not {'torch', 'mlflow', 'dvc'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, *ARGUMENTS, "--group", "group", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "german: german.csv (site A)" in done.stdout
    scores = pd.read_csv("out/scores.csv")
    for model in ("german", "tabs", "'=book", "records", "columns"):
        row = one(scores, model=model, metric="macro_f1")
        assert (row["value"], row["rank"]) == (pytest.approx(expected), 3)
    assert "SHA-256" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_each_layout_is_printed_once_and_kept_in_the_report(expected, tmp_path):
    result = CliRunner().invoke(main, [*ARGUMENTS, "--no-figures", "--out", "out"])
    layout = "item: 'item'; probabilities: 'a', 'b', 'c', 'd'"
    assert result.stdout.count(layout) == 1
    assert "truth.csv (truth): item: 'item'; truth: 'label'; unused: " in result.stdout
    page = html.unescape((tmp_path / "out/report.html").read_text())
    assert layout in page
    assert "<svg" not in page


def test_faults_of_all_files_are_named_and_nothing_is_written(expected, tmp_path):
    (tmp_path / "models/short.csv").write_text("item,a,b,c,d\nx-0-0.jpg,1,0,x,0\n")
    (tmp_path / "models/empty.csv").touch()
    result = CliRunner().invoke(main, [*ARGUMENTS, "--out", "out"])
    assert result.exit_code == 2
    for words in ("empty.csv is empty", "short.csv, row 2: column 'c'", "191 of the 192"):
        assert words in result.stderr
    assert not (tmp_path / "out").exists()


def test_results_never_overwrite_an_input(expected, tmp_path):
    (tmp_path / "models.csv").write_text("file,model\ntabs.tsv,net\n")
    result = CliRunner().invoke(main, [*ARGUMENTS, "--models", "models.csv", "--out", "."])
    assert result.exit_code == 2
    assert (tmp_path / "models.csv").read_text() == "file,model\ntabs.tsv,net\n"
