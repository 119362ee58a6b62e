"""SLURM's commands are shell scripts here."""

import os
import socket
import ssl
import urllib.request
from pathlib import Path

import psutil
import pytest
from support.dying_tasks import EndsItsFirstJob, OutlastsItsJobs

from rankshift.config.study import Cluster, Slurm
from rankshift.errors import StageError
from rankshift.pipeline.execution import cluster, slurm
from rankshift.pipeline.execution.cluster import SavedWork, may_start

SUBMITS = 'echo "Submitted batch job 7"'
RUNS = """cp "$1" "$0.job.$$"
bash "$0.job.$$" >> "$0.log" 2>&1 &
echo "Submitted batch job $!"
"""


@pytest.fixture
def commands(tmp_path, monkeypatch):
    def write(**scripts):
        for name, script in {"scancel": 'echo "$1" >> "$0.log"', **scripts}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(slurm, "LONGEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.05)
    return write


def executor(study, workers=1, **settings):
    return cluster.dask_executor(
        None, Cluster(workers=workers, slurm=Slurm(**settings)), study.workspace
    )


def failure(study, **settings):
    with pytest.raises(StageError) as raised, executor(study, **settings):
        pass
    return str(raised.value)


def test_a_refusal_by_sbatch_is_quoted(draft, commands):
    commands(sbatch='echo "sbatch: error: invalid partition specified: gpu" >&2; exit 1')
    message = failure(draft, queue="gpu")
    assert "invalid partition specified: gpu" in message
    assert "-p gpu" in Path(message.rpartition("The job was ")[2]).read_text()


def test_a_missing_sbatch_is_named(draft, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sbatch is not on PATH" in failure(draft)


@pytest.mark.slow
def test_a_queued_job_is_waited_for_visibly_until_it_ends_without_a_worker(
    draft, commands, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(slurm, "START_SECONDS", 0)  # which must not count for a queued job
    log = draft / ".rankshift/slurm/dask-worker-7.err"
    commands(
        sbatch=SUBMITS,
        squeue=f"""echo >> "$0.log"
        [ $(wc -l < "$0.log") -le 10 ] && echo "PENDING Priority" && exit
        echo "Timed out trying to connect" > "{log}"
        echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1""",
    )
    message = failure(draft)
    assert capsys.readouterr().err.count("SLURM job 7 is queued (Priority)") == 1
    assert len((tmp_path / "squeue.log").read_text()) == 11
    for part in ("no worker reached", "`cluster.slurm.host`", str(log), "Timed out trying"):
        assert part in message


@pytest.mark.slow
def test_a_running_job_that_brings_no_worker_is_cancelled_with_the_queued_ones(
    draft, commands, tmp_path, monkeypatch
):
    monkeypatch.setattr(slurm, "START_SECONDS", 0.2)
    commands(
        sbatch='echo >> "$0.log"; echo "Submitted batch job $(wc -l < "$0.log")"',
        squeue='[ "$3" = 1 ] && echo "RUNNING None" || echo "PENDING Resources"',
    )
    assert "SLURM job 1 has run for" in failure(draft, workers=2)
    assert (tmp_path / "scancel.log").read_text().split() == ["1", "2"]


@pytest.mark.parametrize("answer", ["Submitted batch job 7 on cluster north", "7;north"])
def test_a_job_on_another_cluster_is_watched_and_cancelled_there(commands, tmp_path, answer):
    commands(
        sbatch=f'echo "{answer}"',
        squeue="""case "$*" in *--clusters=north*) printf "CLUSTER: north\\nPENDING Priority";;
        *) echo "Invalid job id specified" >&2; exit 1;; esac""",
        scancel='echo "$*" >> "$0.log"',
    )
    jobs = slurm.SlurmJobs(Slurm(), 1, "tcp://127.0.0.1:1", tmp_path / "logs", tmp_path / "login")
    jobs.start()
    jobs.tend(set())
    assert [job.status for job in jobs.jobs] == ["is queued (Priority)"]
    jobs.close()
    assert (tmp_path / "scancel.log").read_text() == "7 --clusters=north\n"


def test_replacements_that_keep_failing_end_the_wait(commands, tmp_path):
    commands(sbatch=SUBMITS)
    jobs = slurm.SlurmJobs(Slurm(), 1, "tcp://127.0.0.1:1", tmp_path / "logs", tmp_path / "login")
    jobs.start()
    jobs.tend({jobs.jobs[0].worker})
    commands(sbatch='echo >> "$0.log"; echo "no hours left" >&2; exit 1')
    with pytest.raises(StageError, match="no hours left"):
        for _ in range(10):
            jobs.tend(set())
    assert len((tmp_path / "sbatch.log").read_text()) == 3


def test_a_cell_counts_as_further_with_each_epoch_checkpoint_and_prediction(tmp_path):
    work = SavedWork((tmp_path / "unfinished",), tmp_path / "cell/record", tmp_path / "predictions")
    for name in ("unfinished/state.safetensors", "cell/a.safetensors", "predictions/abc/b.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
        if name.startswith("cell"):
            work.record.write_text('{"checkpoint": "abc"}')
        assert [may_start(tmp_path / "count", work) for _ in range(5)] == [True] * 4 + [False]


@pytest.fixture
def working(commands, monkeypatch):
    commands(sbatch=RUNS, squeue='kill -0 "$3" && echo RUNNING; true')
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)


@pytest.mark.slow
def test_jobs_ask_for_the_settings_and_are_replaced(draft, working, tmp_path):
    settings = {"queue": "gpu", "cores": 6, "gpus": 2, "walltime": "03:00:00"}
    with executor(draft, prologue="export SITE=here", **settings) as running:
        assert running.run([EndsItsFirstJob(tmp_path / "attempts")]) == {}
    assert (tmp_path / "attempts").read_text() == "here 6\n" * 2
    first, _ = (job.read_text() for job in tmp_path.glob("sbatch.job.*"))
    for line in ("-p gpu", "--cpus-per-task=6", "--gres=gpu:2", "-t 03:00:00", "--nthreads 1"):
        assert line in first


@pytest.mark.slow
def test_only_walltimes_without_progress_count(draft, working, tmp_path):
    advancing = OutlastsItsJobs("advancing", tmp_path / "advancing", saves=True, walltimes=5)
    stuck = OutlastsItsJobs("stuck", tmp_path / "stuck", saves=False, walltimes=9)
    with executor(draft, workers=2) as running:
        failures = running.run([advancing, stuck])
    assert list(failures) == ["stuck"]
    assert "kept dying" in failures["stuck"]
    assert (stuck.folder / "starts").read_text() == "x" * 4
    # Once more, if the other task killed the worker that still held this one's result.
    assert len((advancing.folder / "starts").read_text()) >= 6


def listening(process):
    return {c.laddr for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN}


@pytest.mark.slow
def test_the_scheduler_and_its_worker_serve_nothing_without_the_runs_key(draft, working):
    before, anyone = listening(psutil.Process()), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    with executor(draft) as running:
        (key,) = draft.folder.glob(".rankshift/slurm/*.pem")
        assert key.stat().st_mode & 0o077 == 0
        ((worker, pid),) = running.client.run(os.getpid).items()
        opened = (listening(psutil.Process()) - before) | listening(psutil.Process(pid))
        assert {host for host, _ in opened} == {"127.0.0.1"}
        dask_ports = {int(a.rpartition(":")[2]) for a in (worker, running.client.scheduler.address)}
        assert dask_ports <= {port for _, port in opened}
        for host, port in opened:
            if port in dask_ports:
                with (
                    pytest.raises((ssl.SSLError, ConnectionResetError)),
                    anyone.wrap_socket(socket.create_connection((host, port), 30)) as stream,
                ):
                    stream.recv(1)
            else:
                with pytest.raises(urllib.request.HTTPError, match="404"):
                    urllib.request.urlopen(f"http://{host}:{port}/health")
    assert not key.exists()
