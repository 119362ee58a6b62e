"""A piece of work, and what can do several so that one failure doesn't stop the others."""

import errno
import traceback
from collections.abc import Sequence
from typing import Protocol

from rankshift.errors import RankshiftError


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
