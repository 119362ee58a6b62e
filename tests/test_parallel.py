import os
import shutil
import signal

import pytest
from click.testing import CliRunner
from support.unlabelled_sites import draw_site

from rankshift import InputError, StageError, parallel
from rankshift.analysis import scoring
from rankshift.cli.main import main


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_only_our_commands_fork(two_processes):
    def work(number):
        return number, os.getpid()

    assert {pid for _, pid in parallel.parallel_map(work, range(9))} == {os.getpid()}
    with parallel.allowing_processes():
        numbers, pids = zip(*parallel.parallel_map(work, range(9)), strict=True)
    assert numbers == tuple(range(9))
    assert os.getpid() not in pids


def test_a_fault_keeps_its_message_and_a_killed_process_gets_one(two_processes):
    def refuse(_):
        raise InputError("first", "second")

    with parallel.allowing_processes():
        with pytest.raises(InputError, match="first\nsecond"):
            list(parallel.parallel_map(refuse, range(9)))
        with pytest.raises(StageError, match="lack of memory"):
            list(parallel.parallel_map(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(9)))


@pytest.mark.slow
def test_compare_writes_the_same_bytes_with_one_process_and_with_two(
    two_processes, monkeypatch, tmp_path
):
    monkeypatch.setattr(scoring, "ITEMS_WORTH_A_FORK", 0)
    folder, written = draw_site(items=150).write(tmp_path), []
    for processes in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", processes)
        shutil.rmtree(out := tmp_path / "out", ignore_errors=True)  # the next steps name it
        command = ["compare", "--target", "a", tmp_path / "items.csv", folder, "--group", "patient"]
        assert (
            CliRunner()
            .invoke(main, list(map(str, [*command, "--resamples", 20, "--out", out])))
            .exit_code
            == 0
        )
        written.append({f.relative_to(out): f.read_bytes() for f in out.rglob("*") if f.is_file()})
    assert len(written[0]) > 50
    assert written[0] == written[1]
