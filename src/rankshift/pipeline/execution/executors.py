"""Choosing where work runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rankshift.config.study import Cluster
from rankshift.pipeline.execution.work import Executor, Work, attempt
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress, say


class InProcess:
    """One warm process, so torch is imported once for all cells."""

    workers = 1
    on_this_machine = True

    def run(self, works: Sequence[Work]) -> dict[str, str]:
        failures = {}
        with progress("cells", len(works)) as advance:
            for work in works:
                if (reason := attempt(work)) is not None:
                    say(f"{work.name} failed; the others go on")
                    failures[work.name] = reason
                advance(1)
        return failures


@contextmanager
def open_executor(
    kind: str, scheduler: str | None, cluster: Cluster, workspace: Workspace
) -> Iterator[Executor]:
    if kind == "local":
        yield InProcess()
    else:
        from rankshift.pipeline.execution.cluster import dask_executor

        with dask_executor(scheduler, cluster, workspace) as executor:
            yield executor
