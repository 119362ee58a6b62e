"""The ways in which a command fails without a traceback, and help with the messages."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Literal

OptionStyle = Literal["flags", "keywords", "dataset keys"]
_KEYWORDS = {
    f"--{n}": f"{n}s" for n in ("target", "subgroup", "dataset", "rater", "repeat", "stage")
}
_KEYWORDS["--alias"] = "aliases"
_DATASET_KEYS = {"--item-column": "file", "--label-column": "label"}
_option_style: ContextVar[OptionStyle] = ContextVar("option_style", default="flags")
_command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())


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


class NotInstalled(StageError):
    """The light install lacks a library. No InputError, which could pass for one bad file."""

    exit_status = 2


class NotGoodEnough(StageError):
    """`--exit-code` is set, and the model is not shown to reach what `--good-enough` asks."""

    exit_status = 3


class StandingAlarm(StageError):
    """`monitor --exit-code` is set, and the predictions have changed."""

    exit_status = 3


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


def suggest(name: str, valid: Iterable[str], or_list: bool = True) -> str:
    """A sentence that names the nearest valid name, or else lists a few."""
    names = list(valid)
    if nearest := get_close_matches(name, names, n=1, cutoff=0.5):
        return f"Did you mean '{nearest[0]}'?"
    if not or_list:
        return ""
    if not names:
        return "None is declared."
    return "Choose from: " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else ".")


def first_line(error: BaseException) -> str:
    """The start of a library's message, to quote as a cause."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def option(flag: str, value: str | None = None) -> str:
    """An option as its user writes it: `--missing NA`, `missing='NA'` or `missing: "NA"`."""
    style, name = _option_style.get(), flag.removeprefix("--").replace("-", "_")
    if style == "flags":
        return flag if value is None else f"{flag} {shlex.quote(value)}"
    name = (_KEYWORDS if style == "keywords" else _DATASET_KEYS).get(flag, name)
    if value is None:
        return f"`{name}`"
    if style == "keywords":
        return f"{name}={value!r}"
    return f"`{name}: {json.dumps(value, ensure_ascii=False)}`"


def switch(flag: str) -> str:
    """As `option`, for one that takes no value on the command line."""
    forms = {"flags": "{}", "keywords": "{}=True", "dataset keys": "`{}: true`"}
    return forms[_option_style.get()].format(option(flag).strip("`"))


def repeated_option(flag: str, values: Sequence[str]) -> str:
    """As `option`, for one that is given once per value."""
    if _option_style.get() == "flags":
        return " ".join(option(flag, value) for value in values)
    return f"{option(flag).strip('`')}={list(values)!r}"


def has_flags() -> bool:
    """Whether a tool is running, whose options go beyond a study's keys."""
    return _option_style.get() != "dataset keys"


def rerun_with(options: Sequence[str]) -> str:
    """The command that is running with these options set, or else the options alone."""
    if _option_style.get() == "flags" and (command := _command_line.get()):
        flags = {text.split()[0] for text in options}  # Each may be given only once.
        pairs = zip(["", *command], command, strict=False)
        kept = [word for before, word in pairs if not {before, word.partition("=")[0]} & flags]
        return " ".join([shlex.join(kept), *options])
    return "give " + " and ".join(options)


@contextmanager
def naming_options(style: OptionStyle, command: Sequence[str] = ()) -> Iterator[None]:
    """Sets how messages in this block name options, and the `command` that they may repeat."""
    tokens = _option_style.set(style), _command_line.set(command)
    try:
        yield
    finally:
        _option_style.reset(tokens[0])
        _command_line.reset(tokens[1])


def comma_list(names: Iterable[str], most: int = 8) -> str:
    """The first `most` names between commas, then how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
