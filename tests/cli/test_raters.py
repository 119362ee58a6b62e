import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import cohen_kappa_score
from support.browser import check_report
from support.generated_evidence import one

from rankshift.cli.main import main
from rankshift.report.figures import printing

TABLE = """file,patient,=1+1,<script>,again,Split
1.jpg,p1,NA,NA,NA,train
2.jpg,p1,a_b & $50%,NA,a_b & $50%,train
3.jpg,p2,a_b & $50%,A B & $50%,NA,train
4.jpg,p2,ulcer,ulcer,ulcer,test
5.jpg,p3,ulcer,NA,,test
6.jpg,p3,NA,,,test
"""
RATERS = ["--rater", "=1+1", "--rater", "<script>"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(printing, "save", lambda *_: None)
    (tmp_path / "labels.csv").write_text(TABLE)
    return lambda *more: CliRunner().invoke(main, ["raters", "labels.csv", "--out", "out", *more])


@pytest.mark.slow
def test_it_reports_pairs_splits_repeats_and_models(run, tmp_path):
    (tmp_path / "net.csv").write_text("file,prediction\n4.jpg,ulcer\n1.jpg,other\n5.jpg,other\n")
    more = ["--repeat", "=1+1", "again", "--predictions", "net.csv", "--alias", "other", "NA"]
    result = run(*RATERS, "--group", "patient", *more)
    assert result.exit_code == 0
    kappa = pd.read_csv("out/kappa.csv")
    assert list(kappa)[:5] == ["subset", "rater_a", "rater_b", "items", "kappa"]
    assert set(kappa["subset"]) == {"all", "train", "test"}
    pair = one(kappa, subset="all", kind="raters", rater_a="'=1+1")
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(list("naauu"), list("nnaun")))
    assert one(kappa, subset="all", kind="repeat")["items"] == 4
    assert one(kappa, rater_a="net", rater_b="<script>")["kappa"] == 1
    assert "'NA' (7 ratings) is read as a class" in result.stderr


@pytest.mark.slow
def test_the_page_shows_names_as_text(run, tmp_path):
    (tmp_path / "net.csv").write_text("file,prediction\n4.jpg,ulcer\n1.jpg,NA\n5.jpg,NA\n")
    run(*RATERS, "--group", "patient", "--repeat", "=1+1", "again", "--predictions", "net.csv")
    assert "=1+1 and <script>" in check_report(tmp_path / "out" / "report.html")


def test_text_can_be_declared_as_missing(run):
    assert run(*RATERS, "--missing", "na").exit_code == 0
    assert one(pd.read_csv("out/kappa.csv"), subset="all")["items"] == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (RATERS[:2], "two or more raters"),
        ([*RATERS, "--rater", "agian"], "Did you mean 'again'?"),
        ([*RATERS, "--rater", "<SCRIPT>"], "given twice"),
        ([*RATERS, "--group", "hospital"], "no column 'hospital'"),
        ([*RATERS, "--repeat", "patient", "again"], "who is no --rater"),
        ([*RATERS, "--predictions", "net.csv"], "unknown class 'polyp'"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, tmp_path, arguments, cause):
    (tmp_path / "net.csv").write_text("file,prediction\n4.jpg,polyp\n")
    result = run(*arguments)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not (tmp_path / "out").exists()


LONG = "image,reader,grade,patient,seconds\n" + "".join(
    f"{item}.jpg,{reader},{grade},p{item // 2},{item}\n"
    for reader, grades in {"A": "low mid high high low mid", "B": "low low high mid low"}.items()
    for item, grade in enumerate(grades.split())
)
TWO_READERS = ["--rater", "A", "--rater", "B", "--group", "patient"]


def test_a_row_per_rating_with_ordered_classes(run, tmp_path):
    (tmp_path / "labels.csv").write_text(LONG)
    result = run(*TWO_READERS, "--order", "low,mid,high")
    assert "rater: 'reader'; rating: 'grade'" in result.stdout
    row = one(pd.read_csv("out/kappa.csv"))
    for column, weights in (("kappa", None), ("linear_kappa", "linear")):
        wanted = cohen_kappa_score([0, 1, 2, 2, 0], [0, 0, 2, 1, 0], weights=weights)
        assert row[column] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("table", "arguments", "cause"),
    [
        (LONG + "0.jpg,A,high,p0,1\n", [], "row 13: column 'grade' differs"),
        (LONG + "0.jpg,C,high,p9,1\n", [], "row 13: column 'patient' differs"),
        (LONG, ["--rater", "C"], "column 'reader' has no rater 'C'"),
        (LONG, ["--order", "low,high"], "--order lacks 'mid'"),
        (LONG.replace("seconds", "rating"), [], "--label-column"),
    ],
    ids=["two ratings", "two patients", "unknown rater", "short order", "two rating columns"],
)
def test_a_faulty_long_table_is_refused(run, tmp_path, table, arguments, cause):
    (tmp_path / "labels.csv").write_text(table)
    result = run(*TWO_READERS, *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_copy_of_a_raters_labels_is_no_model(run, tmp_path):
    (tmp_path / "net.csv").write_text("file,label,net\n1.jpg,NA,ulcer\n4.jpg,ulcer,NA\n")
    assert run(*RATERS, "--predictions", "net.csv").exit_code == 0
    assert one(pd.read_csv("out/kappa.csv"), rater_a="net", rater_b="<script>")["agreement"] == 0


@pytest.mark.slow
def test_raters_and_coverage_need_no_training_library():
    code = (
        "import sys, rankshift.tools.raters.sections, rankshift.tools.coverage.sections\n"
        "import rankshift.tools.raters.reading\n"
        "sys.exit(bool({'torch', 'mlflow', 'dvc'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
