"""Choosing where tasks run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rankshift.config.study import Cluster
from rankshift.errors import InputError, option, suggest
from rankshift.pipeline.execution.task import Executor, Task, run_task
from rankshift.pipeline.workspace import Workspace
from rankshift.process_settings import temporary_environment
from rankshift.progress import progress, say

EXECUTORS = ("local", "dask")


class LocalExecutor:
    """One warm process, so torch is imported once for all cells."""

    workers = 1
    on_this_machine = True

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        failures = {}
        with progress("cells", len(tasks)) as advance:
            for task in tasks:
                if (reason := run_task(task)) is not None:
                    say(f"{task.name} failed; the others go on")
                    failures[task.name] = reason
                advance(1)
        return failures


def chosen_executor(executor: str | None, scheduler: str | None) -> str:
    if executor not in (None, *EXECUTORS):
        raise InputError(
            f"there is no executor '{executor}'\n  {suggest(str(executor), EXECUTORS)}"
        )
    if executor == "local" and scheduler:
        raise InputError(
            f"{option('--scheduler')} has no use with {option('--executor', 'local')}\n"
            "  Drop one of the two."
        )
    return executor or ("dask" if scheduler else "local")


@contextmanager
def open_executor(
    kind: str, scheduler: str | None, cluster: Cluster, workspace: Workspace
) -> Iterator[Executor]:
    """`kind` is "local" or "dask". Without a `scheduler`, the `cluster` is started."""
    if kind == "local":
        yield LocalExecutor()
    elif scheduler is None and cluster.slurm is None:
        from rankshift.pipeline.execution.this_machine import ProcessExecutor

        with temporary_environment({}):  # torch sets variables on import
            yield ProcessExecutor(cluster.workers, workspace)
    else:
        from rankshift.pipeline.execution.cluster import dask_executor

        with dask_executor(scheduler, cluster, workspace) as executor:
            yield executor
