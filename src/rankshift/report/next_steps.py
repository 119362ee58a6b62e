"""What to do next: the table `next_steps`, and the end of every answer."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from rankshift.analysis.result_tables import NEXT_STEP_COLUMNS
from rankshift.files import shorten_paths
from rankshift.report.blocks import Steps
from rankshift.report.words import count

SHOWN = 3  # in an answer


class NextStep(NamedTuple):
    kind: str  # such as "check", "label" or "adapt"
    target: str  # "" for all
    model: str  # "" for none
    text: str
    command: str  # "" if there is none, as where an input was a data frame


def steps_table(steps: Iterable[NextStep]) -> pd.DataFrame:
    return pd.DataFrame(list(dict.fromkeys(steps)), columns=NEXT_STEP_COLUMNS.split())


def first_steps(
    table: pd.DataFrame, for_page: bool, title: str = "Next steps", most: int = SHOWN
) -> list[Steps]:
    """A block of the first rows, or none. A page is passed on, so it shows no absolute path."""
    if table.empty:
        return []
    rows = table.head(most)
    commands = [text if not for_page or _is_portable(text) else "" for text in rows["command"]]
    notes = []
    if len(table) > most:
        notes.append(f"next_steps.csv has {count(len(table) - most, 'more step')}.")
    if commands != list(rows["command"]):
        notes.append("Commands with absolute paths are only in next_steps.csv and the terminal.")
    texts = map(shorten_paths, rows["text"])
    return [Steps(list(zip(texts, commands, strict=True)), title, " ".join(notes))]


def _is_portable(command: str) -> bool:
    return not any(word.startswith("/") for word in shlex.split(command))
