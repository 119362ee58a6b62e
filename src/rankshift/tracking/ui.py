"""MLflow's UI on a study's store, in a server that ends when this process does."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from rankshift.errors import InputError, StageError
from rankshift.tracking.address import SCHEME
from rankshift.tracking.connection import Connection, connect

# Leads the server's process group, and ends it once its standard input closes, as it does even
# when this process is killed.
WATCHDOG = """
import os, signal, subprocess, sys, threading
def stop():
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
threading.Thread(target=stop, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL))
"""


def serve_ui(
    uri: str, study: str | None, host: str, port: int, show: Callable[[str], None]
) -> None:
    """Serves until it is stopped. `show` gets the address of the study's runs, once it answers."""
    _check_port(host, port)
    with connect(uri) as store:
        page = _runs_page(store, study)
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": uri,  # not an argument, which other users could read
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
        "PYTHONWARNINGS": "ignore",  # MLflow's own deprecations
    }
    command = [sys.executable, "-c", WATCHDOG, sys.executable, "-m", "mlflow", "server"]
    command += ["--host", host, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", f"{SCHEME}:/", "--uvicorn-opts", "--log-level warning"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, process_group=0
    ) as server:
        try:
            while server.poll() is None and not _answers(host, port):
                time.sleep(0.1)
            if server.poll() is None:
                show(f"http://{f'[{host}]' if ':' in host else host}:{port}/{page}")
                server.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
    raise StageError("MLflow's server has stopped\n  See its messages above.")


def _check_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(
            f"can't serve on port {port} of {host}: {cause}\n"
            "  Stop what uses that port, or give another --port or --host."
        ) from None


def _answers(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=1):
        return True
    return False


def _runs_page(store: Connection, study: str | None) -> str:
    """Without the `workflowType`, MLflow opens a page about traces."""
    experiment = store.client.get_experiment_by_name(study) if study else None
    if experiment is None:
        newest = store.client.search_experiments(filter_string="tags.`rankshift.format` != ''")
        experiment = newest[0] if newest else None
    runs = f"/{experiment.experiment_id}/runs" if experiment else ""
    return f"#/experiments{runs}?workflowType=machine_learning"
