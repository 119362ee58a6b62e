"""The commands that an answer ends with run as they are printed."""

import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.unlabelled_sites import CLASSES, draw_site, scores_table

import rankshift
from rankshift.cli.main import main

pytestmark = pytest.mark.slow
QUICK = "--resamples 2 --no-figures"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path):
    with chdir(tmp_path):
        yield


def run(command, status=0):
    words = shlex.split(command)
    done = CliRunner().invoke(main, words[words[0] == "rankshift" :], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def steps_in(folder):
    return pd.read_csv(Path(folder, "next_steps.csv"), keep_default_na=False)


def test_every_step_after_a_comparison_runs_and_does_what_it_says():
    home, away = draw_site((2, 2, 1.5), 200), draw_site((0, 0.8, 1.2), 200, seed=1)
    leak = np.eye(3)[home.truth["label"].map(CLASSES.index)]
    home.predictions["m0"] = scores_table(home.truth["item"], leak)
    home.predictions["m2"] = scores_table(home.truth["item"], np.tile([0.2, 0.7, 0.1], (200, 1)))
    home.write(Path("St Mary's"))
    away.write(Path("$away"))
    targets = """--target 'St Mary'"'"'s' "St Mary's/items.csv" "St Mary's/predictions" """
    printed = run(
        f"compare {targets} --target away $away/items.csv $away/predictions {QUICK} --out o"
    )
    steps = steps_in("o")
    assert list(steps["kind"][:4]) == ["check", "check", "adapt", "patients"]
    assert "site" in set(steps["kind"])
    for text, command in steps[["text", "command"]].head(3).to_numpy():
        assert f"{text}\n   {command}\n" in printed
    assert "--trust m0" in Path("o/report.html").read_text()
    outputs = {command: run(command) for command in steps["command"].unique()}
    by_kind = {row.kind: outputs[row.command] for row in steps[::-1].itertuples()}
    assert "suspect" in printed
    assert "suspect" not in by_kind["check"]
    assert "30 patients" in by_kind["patients"]
    assert list(Path().glob("o-*/adapter.json"))


def test_the_steps_of_choose_lead_from_no_labels_to_a_verdict():
    site = draw_site((3, 1, 0.5), 400)
    site.write(Path())
    run("choose predictions --items items.csv --group patient --no-figures --out o")
    assert "Ask for 100 labels" in steps_in("o")["text"][0]
    run(steps_in("o")["command"][0].replace("100", "29"))
    assert "Label the 29 frames" in steps_in("o")["text"][0]
    run(steps_in("o")["command"][0])  # before any is answered
    site.answers("o/to_label.csv").to_csv("o/to_label.csv", index=False)
    assert "A verdict takes 1 more label." in run(steps_in("o")["command"][0])
    assert "--ask 1 " in steps_in("o")["command"][0]
    run(steps_in("o")["command"][0])
    site.answers("o/to_label.csv").to_csv("o/to_label.csv", index=False)
    run(steps_in("o")["command"][0])
    assert "too few answers" not in Path("o/verdict.csv").read_text()
    run(steps_in("o").query("kind == 'adapt'")["command"].item())
    assert list(Path().glob("o-*/adapter.json"))


def test_a_page_shows_no_command_with_an_absolute_path_and_frames_have_no_command(tmp_path):
    site = draw_site((2, 1), 100)
    folder = site.write(tmp_path / "elsewhere")
    Path("here").mkdir()
    with chdir("here"):
        run(f"compare --target a {folder.parent}/items.csv {folder} {QUICK} --out o")
        assert str(tmp_path) not in Path("o/report.html").read_text()
        run(steps_in("o")["command"][0])
    found = rankshift.compare({"a": (site.truth, site.predictions)}, resamples=2)
    assert set(found.next_steps["command"]) == {""}


@pytest.mark.parametrize(("level", "status"), [(0.5, 0), (0.82, 3), (0.99, 3)])
def test_exit_code_is_3_unless_the_model_is_shown_to_be_good_enough(level, status):
    site = draw_site((2.4, 1), 300)
    site.write(Path())
    gate = f"--group patient --no-figures --good-enough macro_f1={level} --exit-code"
    run(f"compare --target a items.csv predictions --resamples 2 {gate} --out c", status)
    expected = {0.5: "met", 0.82: "unknown", 0.99: "missed"}[level]
    assert pd.read_csv("c/acceptance.csv")["status"][0] == expected
    run(f"choose predictions --items items.csv --ask 150 {gate} --out o", 3)
    site.answers("o/to_label.csv").to_csv("answers.csv", index=False)
    printed = run(f"choose predictions --answers answers.csv {gate} --out o", status)
    assert pd.read_csv("o/acceptance.csv")["status"][0] == expected
    assert ("No model is good enough at this site." in printed) == (expected == "missed")


def test_exit_code_without_a_requirement_is_refused():
    assert "--good-enough macro_f1=0.8" in run("choose predictions --exit-code --out o", 2)
