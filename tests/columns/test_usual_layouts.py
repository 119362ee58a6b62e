"""Layouts that people's scripts write."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import cohen_kappa_score
from support.prediction_tables import NAMED, NAMES, NUMBERED, compare, figures, sample

import rankshift
from rankshift.cli.main import main

CASE = sample(NAMED)


def test_a_header_may_start_with_a_hash(tmp_path):
    text = CASE.score_table[["image", *NAMED]].to_csv(index=False)
    (tmp_path / "net.csv").write_text(f"# {text}")
    assert figures(compare(CASE.truth_table, tmp_path / "net.csv")) == pytest.approx(CASE.expected)


def test_a_missing_header_is_named(tmp_path):
    CASE.score_table[["image", *NAMED]].to_csv(tmp_path / "net.csv", index=False, header=False)
    with pytest.raises(rankshift.InputError, match=r"net\.csv.* has no header row"):
        compare(CASE.truth_table, tmp_path / "net.csv")


def test_ranked_columns_name_classes_and_no_positions():
    order, table = np.argsort(-CASE.scores, axis=1), pd.DataFrame({"image": NAMES})
    for rank, classes in enumerate(order.T, 1):
        table[f"top{rank}"] = np.array(NAMED)[classes]
        table[f"top{rank}_prob"] = CASE.scores[np.arange(len(NAMES)), classes]
    assert figures(compare(CASE.truth_table, table)) == pytest.approx(CASE.expected)


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    case = sample(NUMBERED)
    pd.DataFrame({"image": NAMES, "pred": case.top.astype(float)}).to_csv(tmp_path / "net.csv")
    found = figures(compare(case.truth_table, tmp_path / "net.csv"))
    assert found == pytest.approx({"macro_f1": case.expected["macro_f1"]})


@pytest.mark.slow
def test_rows_without_a_mark_could_be_a_class_or_unlabelled():
    marks = {name: (CASE.truth == name).astype(int) for name in NAMED[1:]}
    truth = pd.DataFrame({"image": NAMES} | marks)
    with pytest.raises(rankshift.InputError, match="rest_class='normal'"):
        compare(truth, CASE.score_table)
    found = compare(truth, CASE.score_table, rest_class="normal")
    assert figures(found) == pytest.approx(CASE.expected)
    assert compare(truth, CASE.score_table, rest_class="").counts["items"].tolist() == [20]


def test_a_grade_of_minus_one_is_kept_with_a_warning_until_declared_missing(tmp_path):
    grades = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (40, 2)), columns=["a", "b"])
    grades.loc[:3, "b"] = -1
    grades.to_csv(tmp_path / "grades.csv", index=False)
    line = ["raters", f"{tmp_path}/grades.csv", "--rater=a", "--rater=b", "--no-figures"]
    assert "--missing -1" in CliRunner().invoke(main, [*line, f"--out={tmp_path}/out"]).stderr
    kept = pd.read_csv(tmp_path / "out/kappa.csv")["kappa"].item()
    assert kept == pytest.approx(cohen_kappa_score(grades["a"], grades["b"]))
    found = rankshift.raters(grades, raters=["a", "b"], missing=-1).kappa["quadratic_kappa"].item()
    assert found == pytest.approx(cohen_kappa_score(*grades[4:].T.values, weights="quadratic"))
