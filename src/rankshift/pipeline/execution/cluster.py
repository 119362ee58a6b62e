"""Running tasks on Dask: a cluster on this machine, an existing one, or SLURM."""

import logging
import os
import pickle
import shutil
import signal
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dask.system import cpu_count
from distributed import Client, Future, KilledWorker, LocalCluster, get_worker

from rankshift import __version__
from rankshift.config.study import Cluster, Slurm
from rankshift.errors import InputError, StageError, first_line
from rankshift.files import write_text
from rankshift.pipeline.execution.attempts import SavedWork, all_attempts, may_start
from rankshift.pipeline.execution.child import run_in_child
from rankshift.pipeline.execution.slurm import LOOPBACK, SlurmJobs
from rankshift.pipeline.execution.task import Task
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress, say, warn
from rankshift.tracking.process_settings import quiet_logger, temporary_environment

CONNECT_SECONDS = 15
POLL_SECONDS = 0.5
CUT_OFF = "cut off"  # in place of a reason: the task may go on elsewhere
KEPT_DYING = (
    "its workers kept dying before it got any further\n"
    "  Give them more memory, or time enough for an epoch."
)


@dataclass(frozen=True)
class DaskExecutor:
    client: Client
    on_this_machine: bool
    gpus: tuple[str, ...]  # one per worker, where we started the workers
    token: Path  # a file that workers must see
    slurm: SlurmJobs | None = None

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
            submit(task.name, _WorkerCall(pickle.dumps(task), *where, self.gpus, environment))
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
    gpus: tuple[str, ...]
    environment: dict[str, str]

    def __call__(self) -> str | None:
        if fault := _worker_fault(self.token, __version__):
            return f"the worker {get_worker().address} {fault}"
        if not may_start(self.counter, self.work):
            return KEPT_DYING
        environment = dict(self.environment)
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = self.gpus[int(get_worker().name) % len(self.gpus)]
        reason = run_in_child(self.task, environment, self.token)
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
    gpus: tuple[str, ...] = ()
    slurm = None
    token = workspace.state / f"cluster-{uuid.uuid4().hex}"
    with temporary_environment({}), quiet_logger("distributed"), ExitStack() as stack:
        if scheduler is not None:
            cluster: Any = scheduler
        elif settings.slurm is not None:
            cluster = stack.enter_context(_scheduler_for(settings.slurm))
            address, logs = cluster.scheduler_address, workspace.state / "slurm"
            slurm = SlurmJobs(settings.slurm, settings.workers or 1, address, logs)
            stack.callback(slurm.close)
            slurm.start()
        else:
            gpus = _visible_gpus()
            workers = settings.workers or len(gpus) or 1
            if not gpus:
                _warn_of_oversubscription(workers)
            cluster = stack.enter_context(_local_cluster(workers))
        try:
            client = stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS))
        except (OSError, ValueError):
            raise InputError(
                f"no Dask scheduler answers at {scheduler}\n  Start it, or correct --scheduler."
            ) from None
        # Its removal also tells the workers' children that the run is over.
        write_text(token, "")
        stack.callback(shutil.rmtree, _counters(token), ignore_errors=True)
        stack.callback(token.unlink, missing_ok=True)
        while slurm and not slurm.any_arrived:
            _tend(slurm, client)
            time.sleep(POLL_SECONDS)
        if not slurm and not client.nthreads():
            say("waiting for a Dask worker")
            client.wait_for_workers(1)
        answers = client.run(_worker_fault, token, __version__, on_error="return")
        if faults := [f"the worker {worker} {fault}" for worker, fault in answers.items() if fault]:
            raise StageError(*faults)
        yield DaskExecutor(client, scheduler is None and not slurm, gpus, token, slurm)


def _visible_gpus() -> tuple[str, ...]:
    from rankshift.training.runtime.devices import gpu_count

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = gpu_count()
    return tuple(listed.split(",")[:count] if listed else map(str, range(count)))


def _warn_of_oversubscription(workers: int) -> None:
    # Lowering the thread count here would give other weights than a local run does.
    if workers > 1 and "OMP_NUM_THREADS" not in os.environ:
        warn(
            f"each of the {workers} workers will use every core, which is far slower than one "
            f"worker\n  Set OMP_NUM_THREADS={max(1, cpu_count() // workers)}."
        )


def _local_cluster(workers: int, host: str = LOOPBACK) -> LocalCluster:
    # Threads are enough, since each cell runs in a child process.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host=host,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.ERROR,
    )


def _scheduler_for(slurm: Slurm) -> LocalCluster:
    try:
        return _local_cluster(0, slurm.host)
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(
            f"params.yaml: no scheduler can listen on '{slurm.host}': {first_line(error)}\n"
            "  Set `cluster.slurm.host` to a name or address of this machine."
        ) from None
