"""Tasks, and executors that run several so that one failure doesn't stop the others."""

import errno
import traceback
from collections.abc import Sequence
from typing import Protocol

from rankshift.errors import RankshiftError


class Task(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self) -> None: ...


class Executor(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def on_this_machine(self) -> bool: ...

    def run(self, tasks: Sequence[Task]) -> dict[str, str]:
        """The reason for each failure, by name."""
        ...


def run_task(task: Task) -> str | None:
    """The reason why the task failed, or None if it succeeded."""
    try:
        task()
    except RankshiftError as error:
        return str(error).removeprefix(f"{task.name}: ")
    except OSError as error:
        return f"{error}\n  Free some space." if error.errno == errno.ENOSPC else str(error)
    except Exception as error:
        traceback.print_exc()  # an unexpected error, so probably a bug
        return f"{type(error).__name__}: {error}"
    return None
