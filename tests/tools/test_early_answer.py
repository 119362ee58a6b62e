"""The terminal gets the answer before the report is built, and that never costs the report."""

import errno
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.unlabelled_sites import draw_site

from rankshift.cli.main import main
from rankshift.tools.compare.tool import Comparison

COMMAND = ["compare", "--target", "a", "items.csv", "predictions"]
COMMAND += ["--resamples", "20", "--no-figures", "--out", "out"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    draw_site(skills=(2, 1.5, 1), items=60, patients=8).write(tmp_path)
    with chdir(tmp_path):
        yield


def contents():
    return {path.name: path.read_bytes() for path in Path("out").glob("*.*") if path.is_file()}


@pytest.mark.slow
def test_the_answer_precedes_the_report_and_what_names_a_file_follows_it(monkeypatch):
    answer = ["Take m0.", "scores.csv has more.", "That is all."]
    monkeypatch.setattr(Comparison, "answer", lambda self: answer)
    monkeypatch.setattr(Comparison, "further_warnings", lambda self: ["see gaps.csv", "few items"])
    monkeypatch.setattr(Comparison, "save_report", lambda *_: print("REPORT", flush=True))
    done = CliRunner().invoke(main, COMMAND, catch_exceptions=False)
    assert done.output.splitlines()[-7:] == [
        "warning: few items",
        "Take m0.",
        "REPORT",
        "scores.csv has more.",
        "That is all.",
        "warning: see gaps.csv",
        "Wrote out/report.html",
    ]


@pytest.mark.slow
def test_a_report_that_fails_after_the_answer_is_an_error_and_keeps_the_earlier_one(monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = CliRunner().invoke(main, COMMAND, catch_exceptions=False)
    before = contents()
    monkeypatch.setattr(Comparison, "save_report", full_disk)
    done = CliRunner().invoke(main, [*COMMAND, "--seed", "1"], catch_exceptions=False)
    assert (first.exit_code, done.exit_code) == (0, 1)
    assert -1 < done.output.find("\nTake ") < done.output.index("error: ")
    assert "Wrote" not in done.output
    assert contents() == before != {}


@pytest.mark.slow
def test_a_closed_pipe_costs_neither_the_report_nor_the_exit_status():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        command = [sys.executable, "-m", "rankshift", *COMMAND]
        done = subprocess.run(command, stdout=pipe, stderr=pipe, check=False)
    assert done.returncode == 0
    assert "report.html" in contents()
