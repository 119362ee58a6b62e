"""Running tasks on Dask: a cluster on this machine, an existing one, or SLURM."""

import logging
import os
import pickle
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
from rankshift.errors import InputError, StageError
from rankshift.files import write_text
from rankshift.pipeline.execution.child import run_in_child
from rankshift.pipeline.execution.task import Task
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress, say, warn
from rankshift.tracking.process_settings import quiet_logger, temporary_environment

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15
POLL_SECONDS = 0.5


@dataclass(frozen=True)
class DaskExecutor:
    client: Client
    on_this_machine: bool
    gpus: tuple[str, ...]  # one per worker, where we started the workers
    token: Path  # a file that workers must see
    slurm: Any = None  # the cluster, if it is SLURM's
    jobs: int = 1

    @property
    def workers(self) -> int:
        return max(self.jobs, len(self.client.nthreads()))

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        environment = {k: v for k, v in os.environ.items() if k.startswith("MLFLOW_TRACKING_")}
        names = {}
        for task in tasks:
            call = _WorkerCall(pickle.dumps(task), self.token, self.gpus, environment)
            names[self.client.submit(call, key=f"cell-{uuid.uuid4().hex}")] = task.name
        failures = {}
        waiting = set(names)
        try:
            with progress("cells", len(tasks)) as advance:
                while waiting:
                    time.sleep(POLL_SECONDS)
                    if self.slurm is not None:
                        self.slurm.scale(jobs=self.jobs)  # replaces jobs that reached their time
                    gone = self.client.status == "closed"
                    for future in [future for future in waiting if gone or future.done()]:
                        waiting.remove(future)
                        name = names[future]
                        if (reason := _failure(future)) is not None:
                            failures[name] = reason
                        say(f"{name} failed; the others go on" if reason else f"{name} is done")
                        advance(1)
        finally:
            if waiting and self.client.status == "running":
                self.client.cancel(list(waiting))
        return failures


def _failure(future: Future) -> str | None:
    if future.status not in ("finished", "error"):
        return "the Dask scheduler went away\n  Start it, and run again."
    try:
        return future.result()
    except KilledWorker:
        return "its workers kept dying\n  Give them more memory or time."


@dataclass(frozen=True, repr=False)  # Dask logs a failed task, and this one may hold a login
class _WorkerCall:
    task: bytes
    token: Path
    gpus: tuple[str, ...]
    environment: dict[str, str]

    def __call__(self) -> str | None:
        if fault := _worker_fault(self.token, __version__):
            return f"the worker {get_worker().address} {fault}"
        environment = dict(self.environment)
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = self.gpus[int(get_worker().name) % len(self.gpus)]
        return run_in_child(self.task, environment, self.token)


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
    token = workspace.state / f"cluster-{uuid.uuid4().hex}"
    with temporary_environment({}), quiet_logger("distributed"), ExitStack() as stack:
        if scheduler is not None:
            cluster: Any = scheduler
        elif settings.slurm is not None:
            cluster = stack.enter_context(slurm_cluster(settings.slurm, workspace))
            cluster.scale(jobs=settings.workers or 1)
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
        stack.callback(token.unlink, missing_ok=True)
        if not client.nthreads():
            say("waiting for a Dask worker")
            client.wait_for_workers(1)
        answers = client.run(_worker_fault, token, __version__, on_error="return")
        if faults := [f"the worker {worker} {fault}" for worker, fault in answers.items() if fault]:
            raise StageError(*faults)
        if scheduler is None and settings.slurm is not None:
            yield DaskExecutor(client, False, gpus, token, cluster, settings.workers or 1)
        else:
            yield DaskExecutor(client, scheduler is None, gpus, token)


def _visible_gpus() -> tuple[str, ...]:
    from rankshift.training.devices import gpu_count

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


def _local_cluster(workers: int) -> LocalCluster:
    # Threads are enough, since each cell runs in a child process.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.ERROR,
    )


def slurm_cluster(slurm: Slurm, workspace: Workspace) -> Any:
    from dask_jobqueue import SLURMCluster

    gpus = [f"--gres=gpu:{slurm.gpus}"] if slurm.gpus else []
    host = ["--host", LOOPBACK] if slurm.host == LOOPBACK else []
    return SLURMCluster(
        queue=slurm.queue,
        account=slurm.account,
        cores=1,  # one cell at a time, with all of the job's processors
        job_cpu=slurm.cores,
        memory=slurm.memory,
        walltime=slurm.walltime,
        nanny=False,
        job_extra_directives=[*gpus, *slurm.directives],
        job_script_prologue=[f"export OMP_NUM_THREADS={slurm.cores}", *slurm.prologue],
        log_directory=str(workspace.state / "slurm"),
        worker_extra_args=["--no-dashboard", *host],
        scheduler_options={"host": slurm.host, "dashboard_address": f"{LOOPBACK}:0"},
    )
