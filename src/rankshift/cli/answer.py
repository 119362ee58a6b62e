"""A tool's answer in the terminal, which doesn't wait for the report."""

import os
import sys
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

if TYPE_CHECKING:
    from rankshift.tools.skeleton import Outcome


class AnswerPrinter:
    """Holds back what points to an output file, which may be missing or an earlier run's."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._warnings: list[str] = []

    def before_writing(self, outcome: "Outcome") -> None:
        files = outcome.outputs().files

        def is_ready(line: str) -> bool:
            return not any(name in line for name in files)

        answer = list(outcome.answer())
        warnings = [f"warning: {text}" for text in outcome.further_warnings()]
        opening = list(takewhile(is_ready, answer))
        self._lines = answer[len(opening) :]
        self._warnings = [line for line in warnings if not is_ready(line)]
        for heading, facts in outcome.reading.items():
            _print([f"{heading}:", *(f"  {k}: {v}" for k, v in facts.items()), ""], sys.stdout)
        _print(list(filter(is_ready, warnings)), sys.stderr)
        _print(opening, sys.stdout)

    def after_writing(self, page: Path) -> None:
        _print(self._lines, sys.stdout)
        _print([*self._warnings, f"Wrote {page}"], sys.stderr)


def _print(lines: list[str], stream: TextIO) -> None:
    """A reader who has seen enough, as `head` has, doesn't end the command."""
    try:
        if lines:
            click.echo("\n".join(lines), err=stream is sys.stderr)
    except BrokenPipeError:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
