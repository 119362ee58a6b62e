"""Real processes that are killed, starved or doubled must end as an unbroken run does."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
from support.studies import Study, environment, run, started, wait_for

from rankshift.pipeline.commands.repro import _backup_of_dvc_files

pytestmark = pytest.mark.slow

RUN = ["rankshift", "run", "--verbose"]
KILLS = int(os.environ.get("RANKSHIFT_TEST_KILLS", "4"))
# Each is followed by other work, so that the kills spread over the whole run.
MILESTONES = [
    "training ",
    "training ",
    "stage train",
    "stage register",
    "stage analyze",
    "stage publish",
]


def is_killed_after(milestone, seconds, study, log):
    """False if the run got to its end first."""
    with started(RUN, study.folder, log) as process:
        wait_for(lambda: milestone in log.read_text() or process.poll() is not None)
        time.sleep(seconds)
    assert process.returncode in (0, -signal.SIGKILL), log.read_text()
    log.unlink()
    return process.returncode != 0


def test_sigkill_at_random_moments_changes_nothing(untouched, finished, tmp_path):
    chance, kills = random.Random(0), 0
    for number in itertools.count():
        study = untouched.copy(tmp_path / f"study-{number}")
        while kills < KILLS:
            milestone = MILESTONES[kills * len(MILESTONES) // KILLS]
            if not is_killed_after(milestone, chance.uniform(0, 1), study, tmp_path / "log"):
                break  # No kill counts in a finished study, so the others go to a new one.
            kills += 1
        study.rankshift("run")
        assert study.results() == finished.results()
        study.assert_tracked_once()
        if kills == KILLS:
            return


def test_ctrl_c_stops_cleanly_and_the_cell_resumes_in_its_run(fresh, tmp_path):
    with fresh.editing() as params:
        params["models"] = {"one": params["models"]["one"] | {"folds": [0]}}
        params["recipes"]["plain"]["epochs"] = 15
    log = tmp_path / "log"
    with started(RUN, fresh.folder, log) as process:
        wait_for(lambda: list(fresh.folder.glob(".rankshift/unfinished/*/state*")))
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert "Traceback" not in log.read_text()
    (stopped,) = fresh.runs()
    assert stopped.info.status == "KILLED"
    fresh.stages(page=False)
    assert [found.info.run_id for found in fresh.runs()] == [stopped.info.run_id]
    fresh.assert_tracked_once(cells=1, epochs=15)


def test_two_runs_at_once_train_each_cell_once(tiny_new, tiny_finished, tmp_path):
    fresh, log = tiny_new.copy(tmp_path / "study"), tmp_path / "log"
    shutil.rmtree(fresh / "mlruns")
    with started(RUN, fresh.folder, log) as first, started(RUN, fresh.folder, log) as second:
        assert (first.wait(600), second.wait(600)) == (0, 0), log.read_text()
    assert log.read_text().count("\ntraining ") == 2
    assert fresh.results() == tiny_finished.results()
    fresh.assert_tracked_once(cells=2, epochs=2)


def test_a_full_disk_loses_nothing(untouched, finished, tmp_path):
    """On a small file system where we may mount one, and else under a limit on file size."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=9m", "tmpfs", str(disk)]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        study = untouched.copy(disk / "study")

        def limit():
            if not mounted:
                resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

        # A limit reaches only a process that starts cold.
        env = None if mounted else environment()
        output = run(RUN, study.folder, 1, env, preexec_fn=limit)
        assert "Traceback" not in output.text
        assert ("No space left" if mounted else "too large") in output.text
        study = Study(study.copy(tmp_path / "larger disk").folder)
    finally:
        if mounted:
            subprocess.run(["umount", str(disk)], check=True)
    study.rankshift("run")
    assert study.results() == finished.results()
    study.assert_tracked_once()


def test_a_failed_cell_leaves_a_partial_report_that_names_it(study, finished):
    aliases = study.aliases()
    with study.editing() as params:
        params["recipes"]["wild"] = {"base": "plain", "lr": 1e30, "optimizer": "sgd"}
        broken = params["models"]["two"] | {"recipe": "wild", "folds": [1]}
        params["models"] = {"broken": broken, **params["models"]}
        params["models"]["two"]["repeats"] = [1]
    output = study.rankshift("run", status=1)
    assert "error: the cell broken/fold-1_seed-0 failed" in output.text
    assert "Traceback" not in output.text
    assert len(output.trained) == 3
    page = (study / "reports/report.html").read_text()
    assert "partial" in page.lower()
    assert "broken/fold-1_seed-0" in page
    assert study.table("scores")["value"].equals(finished.table("scores")["value"])
    assert study.aliases() == aliases
    statuses = {found.info.run_name: found.info.status for found in study.runs()}
    assert statuses["broken/fold-1_seed-0"] == "FAILED"


def test_damaged_outputs_are_noticed_and_made_again(tiny, tiny_finished, capsys):
    tiny.stages(page=False)  # links the copies, so that the damage reaches the stores too
    for name in (
        "checkpoints/one/fold-0_seed-0/checkpoint.safetensors",
        "predictions/two/fold-0_seed-0/south.parquet",
    ):
        with (tiny / name).open("r+b") as stream:
            stream.seek(-900, os.SEEK_END)
            stream.write(b"damage")
    tiny.stages(page=False)
    assert "one/fold-0_seed-0 is damaged" in capsys.readouterr().err
    assert tiny.results() == tiny_finished.results()
    tiny.assert_tracked_once(cells=2, epochs=2)

    def stored(source):
        files = source.folder.glob("mlruns/**/*.safetensors")
        return {file.relative_to(source.folder): file.read_bytes() for file in files}

    assert len(stored(tiny)) == 2
    assert stored(tiny) == stored(tiny_finished)


def test_a_lock_file_that_dvc_left_half_written_is_put_back(study):
    whole = (study / "dvc.lock").read_text()
    try:
        with _backup_of_dvc_files(study.workspace):
            (study / "dvc.lock").write_text(whole[:777])
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        pass
    with _backup_of_dvc_files(study.workspace):
        assert (study / "dvc.lock").read_text() == whole


def test_dvcs_list_of_paths_in_use_may_be_left_empty_by_a_kill(tiny):
    (tiny / ".dvc/tmp/rwlock").write_text("")
    (tiny / "metrics.json").unlink()
    tiny.rankshift("run")
    assert (tiny / "metrics.json").exists()
