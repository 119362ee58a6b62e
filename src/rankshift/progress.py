"""Messages for the person waiting: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

SECONDS_BETWEEN_LINES = 20


def say(message: str) -> None:
    """Prints a line to standard error, in one write, so that no other process's gets into it."""
    print(f"{message}\n", end="", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Prints a warning to standard error."""
    say(f"warning: {message}")


@contextmanager
def progress(title: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of steps just done. No title shows nothing."""
    if title is None:
        yield lambda steps: None
        return
    show = _bar if sys.stderr.isatty() else _lines
    with show(title, total) as advance:
        yield advance


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda steps: bar.advance(task, steps)


@contextmanager
def _lines(title: str, total: int) -> Iterator[Callable[[int], None]]:
    started = printed = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, printed
        done += steps
        now = time.monotonic()
        if now - printed >= SECONDS_BETWEEN_LINES and 0 < done < total:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            say(f"{title}: {done / total:.0%}, {left} left")
            printed = now

    yield advance
