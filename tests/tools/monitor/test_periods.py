"""Statuses, and what an alarm says."""

import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import recall_score
from support.clinics import draw_clinic, statuses

import rankshift
from rankshift.cli.main import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def test_an_alarm_says_when_in_what_and_where_but_not_that_the_model_is_worse():
    clinic = draw_clinic([0, 0, 4, 4], patients=60, scanner="B")
    found = clinic.monitor(subgroups="scanner")
    assert statuses(found) == "ssCC"
    alarm = found.standing.iloc[0]
    assert list(alarm[["began", "raised", "subgroups"]]) == ["2025-03", "2025-03", "scanner=B"]
    rows = clinic.rows[clinic.rows["scanner"] == "B"]
    flagged = (rows["score"] >= 0.5).groupby(rows["month"] >= "2025-03").mean()
    share = found.changes.set_index("sign").loc["predicted share"]
    assert list(share[["before", "after"]]) == pytest.approx(list(flagged), abs=1e-5)
    answer = " ".join(found.answer())
    assert "changed, since about 2025-03" in answer
    assert "By scanner, it shows for B" in answer
    assert "worse" not in answer


def test_thin_and_empty_periods_are_not_judged_and_leave_an_alarm_standing():
    found = draw_clinic([0, 0, 0, 3, 3], patients=[30, 0, 2, 30, 1]).monitor()
    assert statuses(found) == "s..C."
    assert list(found.periods["groups"]) == [30, 0, 2, 30, 1]
    assert list(found.periods["items"]) == [90, 0, 6, 90, 3]
    assert len(found.standing) == 1
    assert "There is a gap, with no predictions, in 2025-02." in found.answer()


@pytest.mark.slow
def test_no_later_period_subgroup_or_order_of_rows_changes_an_earlier_one():
    clinic = draw_clinic([0, 0.5, 1, 1, 0, 0, 2], patients=[30, 3, 40, 80, 30, 20, 50])
    rows = clinic.rows
    rows.loc[(rows["month"] >= "2025-05") & (rows["scanner"] == "C"), "scanner"] = "A new one"
    rows["patient"] = "p" + (rows["patient"].str[1:].astype(int) % 190).astype(str)  # some return
    whole = clinic.monitor(subgroups="scanner").periods
    assert {"steady", "changed", "too_few"} == set(whole["status"])
    for last in (1, 3, 4, 6):
        earlier = clinic.where(rows["month"] <= f"2025-0{last}")
        earlier.rows = earlier.rows.sample(frac=1, random_state=last)
        pd.testing.assert_frame_equal(earlier.monitor(subgroups="scanner").periods, whole[:last])


def test_frames_of_one_video_count_once_even_if_no_group_is_given():
    clinic = draw_clinic([0] * 4, patients=8, reference=20, frames=100)
    found = clinic.monitor(group=None)
    assert (statuses(found), set(found.periods["groups"])) == ("ssss", {8})
    assert any("'patient' is taken as the group" in text for text in found.warnings)
    unnamed = clinic.monitor(group=None, items=clinic.items.drop(columns="patient"))
    assert set(unnamed.periods["groups"]) == {800}
    assert any("false alarms are far likelier" in line for line in unnamed.answer())
    assert unnamed.next_steps["kind"][0] == "patients"


def test_scores_that_are_saved_with_fewer_digits_are_no_change():
    clinic = draw_clinic([0, 0], patients=200)
    clinic.rows["score"] **= 12
    assert statuses(clinic.monitor(reference=clinic.reference.round(4))) == "ss"


@pytest.mark.parametrize(
    ("every", "periods"),
    [("week", ["2024-W52", "2025-W01", "2025-W02"]), ("quarter", ["2024-Q4", "2025-Q1"])],
)
def test_periods_follow_the_calendar(every, periods):
    clinic = draw_clinic()
    days = {"2025-01": "2024-12-29", "2025-02": "2024-12-30", "2025-03": "2025-01-06"}
    clinic.rows["date"] = clinic.rows["month"].map(days)
    assert list(clinic.monitor(every=every).periods["period"]) == periods


def test_the_answer_says_what_holds_after_the_horizon():
    answer = " ".join(draw_clinic([0] * 9, patients=6).monitor(horizon=6).answer())
    assert "within any 6 months is at most 5%. Over all 9 so far, it is at most 7.5%." in answer


@pytest.mark.slow
def test_answers_give_each_periods_scores_against_the_requirement():
    clinic = draw_clinic([0, 0, 3], patients=200, frames=2)
    answers = clinic.rows.loc[clinic.rows["month"] != "2025-02", ["item", "label"]]
    parts = [answers[:700], answers[600:]]
    found = clinic.monitor(answers=parts, good_enough="specificity=0.7")
    scores = found.scores[found.scores["metric"] == "specificity"].set_index("period")
    assert list(scores.index) == ["reference", "2025-01", "2025-03"]
    for period, row in scores.iterrows():
        rows = clinic.rows[clinic.rows["month"] == period.replace("reference", "")]
        expected = recall_score(rows["label"], rows["score"] >= 0.5, pos_label=0)
        assert row["low"] < row["value"] == pytest.approx(expected)
    assert list(found.acceptance["status"]) == ["met", "missed"]
    assert any("is not good enough in 2025-03" in line for line in found.answer())


@pytest.mark.slow
def test_labels_can_fail_a_job_that_no_sign_would():
    clinic = draw_clinic([0], patients=100)
    answers = clinic.rows[["item"]].assign(label=1 - clinic.rows["label"])
    given = {"answers": answers, "good_enough": "auroc=0.8"}
    assert statuses(clinic.monitor(**given)) == "s"
    with pytest.raises(rankshift.StageError, match="labels of 2025-01 miss a requirement"):
        clinic.monitor(**given, exit_code=True)


@pytest.mark.slow
def test_a_job_fails_while_an_alarm_stands_and_its_next_steps_run(tmp_path):
    clinic = draw_clinic([0, 3, 3, 0], patients=50)
    with chdir(tmp_path):
        for month, status in (("2025-04", 0), ("2025-02", 3)):
            line = clinic.where(clinic.rows["month"] <= month).write(tmp_path)
            done = run(f"{line} --group patient --exit-code --no-figures --out out")
            assert done.exit_code == status, done.output
        ask, adapt = (
            c.removeprefix("rankshift") for c in pd.read_csv("out/next_steps.csv").command
        )
        assert run(f"{ask} --no-figures").exit_code == 0
        form = Path("out-labels-2025-02/to_label.csv")
        asked = pd.read_csv(form)[["item"]].merge(clinic.rows)
        assert (len(asked), set(asked["month"])) == (100, {"2025-02"})
        asked[["item", "label"]].to_csv(form, index=False)

        clinic.where(clinic.rows["month"] <= "2025-03").write(tmp_path)
        assert "would bias" in run(f"{line} --answers {form} --out out").output
        assert run(f"{line} --group patient --no-figures --out out").exit_code == 0
        done = run(f"{adapt} --no-figures")
        assert done.exit_code == 0, done.output


@pytest.mark.slow
def test_the_command_draws_its_charts_without_torch_mlflow_or_dvc(tmp_path):
    clinic = draw_clinic([0, 0, 3], patients=[30, 0, 30])
    clinic.rows["scanner"] = np.where(clinic.rows["scanner"] == "A", "<b>A</b>", "=B")
    line = f"{clinic.write(tmp_path)} --subgroup scanner --out out"
    command = [sys.executable, "-X", "importtime", "-m", "rankshift", *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"torch", "mlflow", "dvc", "distributed", "optuna"}
    page = (tmp_path / "out/report.html").read_text()
    assert "limit" in (tmp_path / "out/figures/alarm.svg").read_text()
    assert "&lt;b&gt;A" in page
    assert "<b>A" not in page


def test_a_scanner_that_moves_the_other_way_is_not_said_to_show_nothing():
    clinic = draw_clinic([0, 4], patients=150, reference=300, scanner="A")
    rows = clinic.rows
    rows.loc[(rows["month"] == "2025-02") & (rows["scanner"] == "B"), "score"] /= 50
    answer = " ".join(clinic.monitor(subgroups="scanner").answer())
    assert re.search(r"shows for [AB] .*, goes the other way for [AB] .*not shown for C", answer)
    assert "That is about the" in answer
