"""Counting a task's attempts, so that it is given up only if it gets no further.

A long cell may outlast any number of walltimes. The count lies on the shared file system, as an
attempt that is killed can't report.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rankshift.files import content_hash, read_json, write_json

MOST_FRUITLESS_ATTEMPTS = 4  # in a row


@dataclass(frozen=True)
class SavedWork:
    """Where a task keeps what it has done so far."""

    folders: tuple[Path, ...] = ()
    record: Path | None = None  # a finished cell's, which names its folder in `predictions`
    predictions: Path | None = None

    def state(self) -> str:
        folders = list(self.folders)
        if self.record and self.predictions and self.record.exists():
            folders += [self.record.parent, self.predictions / read_json(self.record)["checkpoint"]]
        saved = []
        for file in sorted(file for folder in folders for file in folder.rglob("[!.]*")):
            if file.suffix in (".safetensors", ".parquet"):
                with suppress(FileNotFoundError):
                    saved.append((str(file), file.stat().st_mtime_ns))
        return content_hash(saved)


def may_start(counter: Path, work: SavedWork) -> bool:
    """Notes an attempt in the file `counter`. False if too many have ended with nothing saved."""
    state, last = work.state(), read_json(counter) if counter.exists() else {}
    fruitless = last["fruitless"] + 1 if last.get("state") == state else 0
    write_json(counter, {"state": state, "fruitless": fruitless})
    return fruitless < MOST_FRUITLESS_ATTEMPTS


def all_attempts(folder: Path) -> str:
    """Changes whenever any task that counts in `folder` starts."""
    return content_hash([read_json(file) for file in sorted(folder.glob("[!.]*"))])
