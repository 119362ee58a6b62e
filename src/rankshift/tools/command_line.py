"""From a tool's options back to a command that runs as printed, for the next steps."""

import csv
import io
import shlex
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from rankshift.options import Declared, OptionModel, declared


class _NoFile(Exception):
    """An input was given in Python, and has no path."""


def command_line(tool: str, options: OptionModel, **changed: Any) -> str:
    """`rankshift TOOL`, with what it shares of the `options` and what is `changed`.

    None in `changed` leaves an option out. Returns "" if an input is no file.
    """
    model = getattr(import_module(f"rankshift.tools.{tool}.options"), f"{tool.title()}Options")
    given = {name: getattr(options, name) for name in declared(type(options))} | changed
    known = declared(model)
    assert changed.keys() <= known.keys(), changed.keys() - known.keys()
    words, defaults = ["rankshift", tool], model.defaults(given)
    try:
        for name, option in known.items():
            if _is_set(value := given.get(name), defaults.get(name, option.info.default)):
                words += _words(option, value)
    except _NoFile:
        return ""
    return shlex.join(words)


def beside(out: Path | None, suffix: str) -> Path:
    """A folder for a further step's results, named after `out`."""
    if out is None or out.name in ("", ".."):
        return (out or Path()) / suffix
    return out.with_name(f"{out.name}-{suffix}")


def _is_set(value: object, default: object) -> bool:
    if isinstance(value, Mapping | tuple | list):
        return len(value) > 0
    is_default = isinstance(value, str | int | float) and value == default
    return value is not None and not is_default


def _words(option: Declared, value: Any) -> Iterator[str]:
    flag = option.flag
    if value is True:
        yield option.spelled
    elif flag.many:
        for entry in value.items() if isinstance(value, Mapping) else value:
            yield from [option.spelled, *_entry(option, entry)]
    elif option.is_positional:
        word = _word(value, flag.reads)
        yield f"./{word}" if word.startswith("-") else word
    elif isinstance(value, tuple):
        yield from [option.spelled, *(value if " " in flag.metavar else [_with_commas(value)])]
    else:
        yield from [option.spelled, _word(value, flag.reads)]


def _entry(option: Declared, entry: Any) -> list[str]:
    """The values of one use of a flag that may be repeated."""
    if not isinstance(entry, tuple):
        return [_word(entry, option.flag.reads)]
    key, value = entry
    if "=" in option.flag.metavar:
        return [f"{key}={value}"]
    values = value if isinstance(value, tuple | list) else [value]
    return [str(key), *(_word(one, option.flag.reads) for one in values)]


def _word(value: object, is_file: bool) -> str:
    if isinstance(value, Path) or (is_file and isinstance(value, str)):
        path, here = Path(value), Path.cwd()
        return str(path.relative_to(here) if path.is_relative_to(here) else value)
    if is_file:
        raise _NoFile
    return str(value)


def _with_commas(names: tuple[str, ...]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()
