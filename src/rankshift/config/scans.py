"""What the first line of a file tells of a scan. Options depend on it, so this imports little."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

FRAMES, EVENTS = "frames.csv", "events.csv"
NOT_EXAMINED = "not_examined"


def first_columns(source: object) -> list[str]:
    """Of a text file or a data frame. Anything else has none."""
    if not isinstance(source, Path | str):
        return list(map(str, getattr(source, "columns", ())))
    with suppress(OSError), Path(source).open("rb") as stream:
        line = stream.readline(100_000).decode("utf-8-sig", "replace")
        return [name.strip().strip('"') for name in re.split(r"[,;\t]", line)]
    return []


def scans_in(given: object) -> list[list[str]]:
    """The columns of each scan among a target's predictions."""
    if isinstance(given, Mapping):
        return [columns for source in given.values() for columns in scans_in(source)]
    sources = [given]
    if isinstance(given, Path | str):
        path = Path(given)
        sources = [path.with_name(FRAMES) if path.name == EVENTS else path]
        with suppress(OSError):
            sources += [path / FRAMES, *path.glob(f"[!.]*/{FRAMES}"), *path.glob("[!.]*.csv")]
    return [columns for columns in map(first_columns, sources) if NOT_EXAMINED in columns]


def is_of_findings(columns: list[str]) -> bool:
    """Whether a scan with these columns was made by a model of several findings."""
    return "decision" in columns and "positive_score" not in columns
