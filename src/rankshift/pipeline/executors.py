"""Doing pieces of work so that one failure doesn't stop the others."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from rankshift.config.study import Cluster
from rankshift.errors import RankshiftError
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import progress, say


class Work(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self) -> None: ...


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def on_this_machine(self) -> bool: ...

    def run(self, works: Sequence[Work]) -> dict[str, str]:
        """The reason for each failure, by name."""
        ...


def attempt(work: Work) -> str | None:
    """The reason why the work failed, if it did."""
    try:
        work()
    except RankshiftError as error:
        return str(error).removeprefix(f"{work.name}: ")
    except OSError as error:
        return f"{error}" + "\n  Free some space." * (error.errno == errno.ENOSPC)
    except Exception as error:
        traceback.print_exc()  # no fault that we know of, so whoever mends it needs this
        return f"{type(error).__name__}: {error}"
    return None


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
        from rankshift.pipeline.cluster import dask_executor

        with dask_executor(scheduler, cluster, workspace) as executor:
            yield executor
