import json
import os
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest
from support.dying_tasks import LooksAround, listening_ports
from support.servers import dask_scheduler, dask_worker, mlflow_server, postgres
from support.studies import Study, free_port, started, wait_for, warm_environment

from rankshift.config.study import Cluster
from rankshift.errors import InputError, StageError
from rankshift.pipeline.execution import cluster, this_machine
from rankshift.pipeline.execution.executors import open_executor

pytestmark = pytest.mark.slow


def test_two_workers_and_postgres_end_as_a_local_run_though_both_break(fresh, finished, tmp_path):
    port, log = free_port(), tmp_path / "run.log"
    uri = f"http://127.0.0.1:{port}"
    with_login = f"http://someone:s3cret@127.0.0.1:{port}"
    with (
        postgres() as database,
        dask_scheduler(tmp_path) as scheduler,
        dask_worker(scheduler, tmp_path) as doomed,
        dask_worker(scheduler, tmp_path),
    ):
        command = ["rankshift", "run", "--executor", "dask", "--scheduler", scheduler]
        env = warm_environment(MLFLOW_TRACKING_URI=with_login)
        with mlflow_server(database, tmp_path, port):
            launch = started(command, fresh.folder, log, env)
            process = launch.__enter__()
            wait_for(lambda: list(fresh.folder.glob(".rankshift/cells/*/training.json")))
            wait_for(psutil.Process(doomed.pid).children)  # so that it dies within a cell
            doomed.kill()
        try:
            assert process.wait(600) == 1, log.read_text()
        finally:
            launch.__exit__(None, None, None)
        assert len(list(fresh.folder.glob("checkpoints/*/*/*.safetensors"))) == 6
        assert f"the MLflow store at {uri} failed" in log.read_text()
        assert "Traceback" not in log.read_text()

        with mlflow_server(database, tmp_path, port):
            again = fresh.rankshift("run", MLFLOW_TRACKING_URI=with_login)
            assert again.trained == []
            assert fresh.results() == finished.results()
            fresh.assert_tracked_once(uri)
            assert not (fresh / "mlruns/mlflow.db").exists()

            far = Study(tmp_path / "far away")
            far.folder.mkdir()
            options = ["--resamples", "50", "--no-figures", "--out", "reports"]
            far.rankshift("analyze", *options, MLFLOW_TRACKING_URI=with_login)
            keys = ["target", "space", "model", "metric"]
            remote, local = (
                s.table("scores").set_index(keys).sort_index() for s in (far, finished)
            )
            assert remote["value"].equals(local["value"])
            logged = str([found.to_dictionary() for found in fresh.runs(uri=uri)])

    pages = [(study / "reports/report.html").read_text() for study in (fresh, far)]
    logs = [path.read_text() for path in tmp_path.glob("*.log")]
    assert not any("s3cret" in text for text in (again.text, logged, *pages, *logs))


def test_the_default_cluster_trains_the_missing_cell(study, finished):
    with study.editing() as params:
        params["models"]["two"] |= {"folds": [0, 1], "repeats": [1]}
        params["cluster"] = {"workers": 2}
    output = study.rankshift("run", "--executor", "dask")
    assert output.trained == ["two/fold-0_seed-1", "two/fold-1_seed-1"]
    assert "Traceback" not in output.text
    assert study.table("scores")["value"].equals(finished.table("scores")["value"])
    assert len(study.versions()) == 8


def test_workers_on_this_machine_each_get_a_gpu_and_open_no_port(draft, tmp_path, monkeypatch):
    monkeypatch.setattr(this_machine, "_visible_gpus", lambda: ("3", "5"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    before = listening_ports(psutil.Process())
    with open_executor("dask", None, Cluster(), draft.workspace) as executor:
        assert executor.run([LooksAround(name, tmp_path) for name in "ab"]) == {}
    seen = [json.loads((tmp_path / name).read_text()) for name in "ab"]
    assert sorted(seen) == [["3", before], ["5", before]]


def test_workers_must_see_the_study_before_any_work_starts(draft, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "run_token", lambda _: nullcontext(tmp_path / "not mounted"))
    with (
        dask_scheduler(tmp_path) as scheduler,
        dask_worker(scheduler, tmp_path),
        pytest.raises(StageError, match="doesn't see"),
        cluster.dask_executor(scheduler, Cluster(), draft.workspace),
    ):
        pass


@pytest.mark.parametrize(
    ("workers", "threads", "warned"), [(2, None, True), (2, "4", False), (1, None, False)]
)
def test_workers_that_would_crowd_the_cores_are_told_their_share(
    draft, monkeypatch, capsys, workers, threads, warned
):
    monkeypatch.setattr(this_machine, "_visible_gpus", tuple)
    monkeypatch.setattr(this_machine, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS")
    if threads:
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
    with open_executor("dask", None, Cluster(workers=workers), draft.workspace):
        assert ("Set OMP_NUM_THREADS=4." in capsys.readouterr().err) == warned


def test_a_scheduler_that_is_not_there_is_named(draft, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    address = f"tcp://127.0.0.1:{free_port()}"
    with (
        pytest.raises(InputError, match=address),
        cluster.dask_executor(address, Cluster(), draft.workspace),
    ):
        pass
