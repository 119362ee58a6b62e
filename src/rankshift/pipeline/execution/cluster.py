"""Running tasks on Dask: an existing cluster, or one of SLURM jobs."""

import logging
import os
import pickle
import shutil
import signal
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Security, get_worker

from rankshift import __version__
from rankshift.config.study import Cluster, Slurm
from rankshift.errors import InputError, StageError, first_line
from rankshift.files import content_hash, read_json, write_json
from rankshift.pipeline.execution.child import run_in_child, run_token
from rankshift.pipeline.execution.slurm import LOOPBACK, SlurmJobs
from rankshift.pipeline.execution.task import Task
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import quiet_logger, temporary_environment
from rankshift.progress import progress, say

CONNECT_SECONDS = 15
POLL_SECONDS = 0.5
CUT_OFF = "cut off"  # in place of a reason: the task may go on elsewhere
KEPT_DYING = (
    "its workers kept dying before it got any further\n"
    "  Give them more memory, or time enough for an epoch."
)
MOST_FRUITLESS_ATTEMPTS = 4  # in a row


@dataclass(frozen=True)
class DaskExecutor:
    client: Client
    token: Path  # a file that workers must see
    slurm: SlurmJobs | None = None
    on_this_machine = False

    @property
    def workers(self) -> int:
        return max(self.slurm.wanted if self.slurm else 1, len(self.client.nthreads()))

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        environment = {k: v for k, v in os.environ.items() if k.startswith("MLFLOW_TRACKING_")}
        counters = _counters(self.token)
        waiting: dict[Future, tuple[str, _WorkerCall, str]] = {}

        def submit(name: str, call: _WorkerCall) -> None:
            attempts = all_attempts(counters)
            waiting[self.client.submit(call, key=f"cell-{uuid.uuid4().hex}")] = name, call, attempts

        for task in tasks:
            where = self.token, counters / uuid.uuid4().hex, _saved_work(task)
            submit(task.name, _WorkerCall(pickle.dumps(task), *where, environment))
        failures = {}
        try:
            with progress("cells", len(tasks)) as advance:
                while waiting:
                    time.sleep(POLL_SECONDS)
                    gone = self.client.status == "closed"
                    for future in [future for future in waiting if gone or future.done()]:
                        name, call, attempts = waiting.pop(future)
                        reason = _failure(future)
                        # The call counts its attempts itself, provided that workers start any.
                        if reason == CUT_OFF and all_attempts(counters) != attempts:
                            submit(name, call)
                            continue
                        if reason is not None:
                            failures[name] = KEPT_DYING if reason == CUT_OFF else reason
                        say(f"{name} failed; the others go on" if reason else f"{name} is done")
                        advance(1)
                    if self.slurm and waiting and not gone:
                        _tend(self.slurm, self.client)
        finally:
            if waiting and self.client.status == "running":
                self.client.cancel(list(waiting))
        return failures


@dataclass(frozen=True)
class SavedWork:
    """Where a task keeps what it has done so far."""

    folders: tuple[Path, ...] = ()
    record: Path | None = None  # a finished cell's, which names its folder in `predictions`
    predictions: Path | None = None

    def state(self) -> str:
        folders = list(self.folders)
        if self.record and self.predictions and self.record.exists():
            folders += [self.record.parent, self.predictions / read_json(self.record)["checkpoint"]]
        saved = []
        for file in sorted(file for folder in folders for file in folder.rglob("[!.]*")):
            if file.suffix in (".safetensors", ".parquet"):
                with suppress(FileNotFoundError):
                    saved.append((str(file), file.stat().st_mtime_ns))
        return content_hash(saved)


def may_start(counter: Path, work: SavedWork) -> bool:
    """Notes an attempt. False if too many have ended with nothing saved.

    A long cell may outlast any number of walltimes. `counter` is a file on the shared file system,
    as an attempt that is killed can't report.
    """
    state, last = work.state(), read_json(counter) if counter.exists() else {}
    fruitless = last["fruitless"] + 1 if last.get("state") == state else 0
    write_json(counter, {"state": state, "fruitless": fruitless})
    return fruitless < MOST_FRUITLESS_ATTEMPTS


def all_attempts(folder: Path) -> str:
    """Changes whenever any task that counts in `folder` starts."""
    return content_hash([read_json(file) for file in sorted(folder.glob("[!.]*"))])


def _counters(token: Path) -> Path:
    return token.with_name(f"{token.name}-attempts")


def _saved_work(task: Task) -> SavedWork:
    # Workers import this module, and need neither.
    from rankshift.pipeline.execution.cell_task import CellTask
    from rankshift.pipeline.store import RECORD, CellStore

    if not isinstance(task, CellTask):
        return SavedWork((task.folder,) if hasattr(task, "folder") else ())  # a search's trials
    store, fingerprint = CellStore(task.workspace, cache_hashes=False), task.cell.fingerprint
    record = store.cells_dir / fingerprint / RECORD
    return SavedWork((store.unfinished_dir / fingerprint,), record, store.predictions_dir)


def _tend(slurm: SlurmJobs, client: Client) -> None:
    cluster: Any = client.cluster  # in this process
    slurm.tend({worker.name for worker in list(cluster.scheduler.workers.values())})


def _failure(future: Future) -> str | None:
    if future.status not in ("finished", "error"):
        return "the Dask scheduler went away\n  Start it, and run again."
    try:
        return future.result()
    except KilledWorker:
        return CUT_OFF


@dataclass(frozen=True, repr=False)  # Dask logs a failed task, and this one may hold a login
class _WorkerCall:
    task: bytes
    token: Path
    counter: Path
    work: SavedWork
    environment: dict[str, str]

    def __call__(self) -> str | None:
        if fault := _worker_fault(self.token, __version__):
            return f"the worker {get_worker().address} {fault}"
        if not may_start(self.counter, self.work):
            return KEPT_DYING
        reason = run_in_child(self.task, self.environment, self.token)
        # At its walltime all of a job's processes get SIGTERM, and the child may go first.
        return CUT_OFF if f"ended with status {-signal.SIGTERM}\n" in (reason or "") else reason


def _worker_fault(token: Path, version: str) -> str | None:
    if version != __version__:
        return f"has rankshift {__version__}, not {version}\n  Install the same version on all."
    if not token.exists():
        return (
            f"doesn't see {token.parent.parent}\n"
            "  Put the study and its data on a file system that all mount at the same path."
        )
    return None


@contextmanager
def dask_executor(
    scheduler: str | None, settings: Cluster, workspace: Workspace
) -> Iterator[DaskExecutor]:
    """Uses the `scheduler`, or else starts one for the jobs of `settings.slurm`."""
    cluster: Any = scheduler
    slurm = None
    with temporary_environment({}), quiet_logger("distributed"), ExitStack() as stack:
        if scheduler is None and settings.slurm is not None:
            logs = workspace.state / "slurm"
            login = stack.enter_context(_login(logs))
            cluster = stack.enter_context(_scheduler_for(settings.slurm, login))
            address = cluster.scheduler_address
            slurm = SlurmJobs(settings.slurm, settings.workers or 1, address, logs, login)
            stack.callback(slurm.close)
            slurm.start()
        try:
            client = stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS))
        except (OSError, ValueError):
            raise InputError(
                f"no Dask scheduler answers at {scheduler}\n  Start it, or correct --scheduler."
            ) from None
        token = stack.enter_context(run_token(workspace))
        stack.callback(shutil.rmtree, _counters(token), ignore_errors=True)
        while slurm and not slurm.any_arrived:
            _tend(slurm, client)
            time.sleep(POLL_SECONDS)
        if not slurm and not client.nthreads():
            say("waiting for a Dask worker")
            client.wait_for_workers(1)
        answers = client.run(_worker_fault, token, __version__, on_error="return")
        if faults := [f"the worker {worker} {fault}" for worker, fault in answers.items() if fault]:
            raise StageError(*faults)
        yield DaskExecutor(client, token, slurm)


@contextmanager
def _login(folder: Path) -> Iterator[Path]:
    """A file with this run's key and certificate, which only its user can read.

    Whoever reaches a scheduler or worker without one could run code as that user.
    """
    made = Security.temporary()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".pem") as file:
        file.write(made.tls_worker_key + made.tls_worker_cert)
        file.flush()
        yield Path(file.name)


def _scheduler_for(slurm: Slurm, login: Path) -> LocalCluster:
    files = ("tls_ca_file", "tls_client_cert", "tls_scheduler_cert")
    security = Security(require_encryption=True, **dict.fromkeys(files, str(login)))
    try:
        # Dask always opens an HTTP port too, so that gets no page.
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            return LocalCluster(
                n_workers=0,
                processes=False,
                host=slurm.host,
                protocol="tls://",
                security=security,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(
            f"params.yaml: no scheduler can listen on '{slurm.host}': {first_line(error)}\n"
            "  Set `cluster.slurm.host` to a name or address of this machine."
        ) from None
