"""A team's services, on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.studies import SCRIPTS, environment, free_port, is_listening, started, wait_for
from support.warm_start import warm_python


@contextmanager
def postgres():
    candidates = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not any(candidates):
        pytest.skip("PostgreSQL is not installed")
    programs = Path(next(filter(None, candidates))).resolve().parent
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root

    def call(*command):
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        call(programs / "initdb", "db", "-U", "mlflow", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F"
        call(programs / "pg_ctl", "-D", "db", "-o", options, "-l", "log", "-w", "start")
        try:
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
        finally:
            call(programs / "pg_ctl", "-D", "db", "-m", "immediate", "stop")


@contextmanager
def mlflow_server(database, folder, port):
    command = [warm_python(), "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", database]
    command += ["--artifacts-destination", folder / "artifacts"]
    env = environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    with started(command, folder, folder / "server.log", env) as process:
        wait_for(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield


@contextmanager
def dask_scheduler(folder):
    port = free_port()
    command = [SCRIPTS / "dask", "scheduler", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with started(command, folder, folder / "scheduler.log", environment()):
        wait_for(lambda: is_listening(port))
        yield f"tcp://127.0.0.1:{port}"


def dask_worker(scheduler, folder):
    """A process that can be killed alone. Those of its tasks start warm."""
    code = f"import sys, dask.__main__ as m; sys.executable = '{warm_python()}'; m.main()"
    command = [sys.executable, "-c", code, "worker", scheduler]
    command += ["--host", "127.0.0.1", "--nthreads", "1"]
    command += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return started(command, folder, folder / "workers.log", environment())
