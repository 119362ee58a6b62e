"""`reports/answer.txt`, which lets a run end with the answer even if DVC skips the analysis."""

from collections.abc import Sequence
from pathlib import Path

from rankshift.files import shorten_paths, write_text
from rankshift.progress import say

ANSWER = "answer.txt"


def write_answer(sentences: Sequence[str], folder: Path) -> None:
    write_text(folder / ANSWER, "".join(f"{shorten_paths(sentence)}\n" for sentence in sentences))


def print_stored_answer(folder: Path, opening: str = "") -> None:
    file = folder / ANSWER  # the first release wrote none
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    print_answer(lines, folder, opening)


def print_answer(sentences: Sequence[str], folder: Path, opening: str = "") -> None:
    say(f"{opening}The report is {folder / 'report.html'}\n")
    print(*sentences, sep="\n", flush=True)
