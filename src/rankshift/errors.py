"""The two ways in which a command fails without a traceback, and help with the messages."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_KEYWORDS = {"--subgroup": "subgroups", "--dataset": "datasets"}
_called_from_python = ContextVar("called_from_python", default=False)


class RankshiftError(Exception):
    """One or more faults. Each names the file, the place, the cause and the fix."""

    exit_status = 1

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class InputError(RankshiftError):
    """The user's files, settings or arguments are at fault."""

    exit_status = 2


class StageError(RankshiftError):
    """The input was fine, but a check or a piece of work failed."""


class Faults:
    """Gathers faults, so that a user sees all of them in one go."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, *faults: str) -> None:
        self.found.extend(fault for fault in faults if fault not in self.found)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.faults)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or else lists a few."""
    names = list(valid)
    if nearest := get_close_matches(name, names, n=1, cutoff=0.5):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "None is declared."
    return "Choose from: " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else ".")


def option(flag: str, value: str | None = None) -> str:
    """An option as its user would write it: `--group patient`, or `group='patient'` in Python."""
    if not _called_from_python.get():
        return flag if value is None else f"{flag} {shlex.quote(value)}"
    keyword = _KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_"))
    return f"`{keyword}`" if value is None else f"{keyword}={value!r}"


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Within this block, `option` names keywords of the Python API instead of flags."""
    token = _called_from_python.set(True)
    try:
        yield
    finally:
        _called_from_python.reset(token)
