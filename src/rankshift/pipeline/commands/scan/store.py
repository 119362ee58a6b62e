"""One video's scores on disk. They are added as they come, so a scan can go on after any stop."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rankshift.files import content_hash, read_json, write_json
from rankshift.progress import say

SCORES_FORMAT = 1  # Raise it when the same video would give other rows.
BLOCK = 4096  # rows in memory at a time


class Status(IntEnum):
    """None is 0, which is what a file may hold after a power cut."""

    NEW = 1  # a picture that differs from the last
    REPEAT = 2  # scored, as the picture may soon change
    FROZEN = 3
    BLACK = 4
    UNDECODABLE = 5


class ScoreStore:
    """A row per scanned frame. `made_from` names all that the rows depend on."""

    def __init__(
        self, folder: Path, video: str, classes: int, made_from: Mapping[str, object]
    ) -> None:
        self.path = folder / f"{content_hash(video)[:24]}.bin"
        self.row = np.dtype([("probabilities", "<f8", (classes,)), ("status", "u1")])
        self._record = self.path.with_suffix(".json")
        self._video, self._made_from = video, {"format": SCORES_FORMAT, **made_from}

    def resume(self, batch: int, total: int) -> int:
        """Keeps the whole batches that are still valid, and counts their rows."""
        earlier = {}
        with suppress(OSError, ValueError, TypeError):
            earlier = dict(read_json(self._record))
        if earlier != self._made_from or not self.path.exists():
            changed = [key for key, value in self._made_from.items() if earlier.get(key) != value]
            if earlier and changed:
                say(f"{self._video}: starting again, with another {' and '.join(changed)}")
            self.path.unlink(missing_ok=True)  # first, so that no stop leaves it a new record
            write_json(self._record, self._made_from)
        self.path.touch()
        done = int(np.append(self.statuses() != 0, False).argmin())
        # A batch's make-up can move the last bit, so one that is cut short is scored again.
        done = total if done >= total else done - done % batch
        with self.path.open("r+b") as file:
            file.truncate(done * self.row.itemsize)
        return done

    def add(self, statuses: list[Status], probabilities: NDArray[np.float64]) -> None:
        rows = np.empty(len(statuses), self.row)
        rows["status"], rows["probabilities"] = statuses, probabilities
        with self.path.open("ab") as file:
            file.write(rows.tobytes())

    def statuses(self) -> NDArray[np.uint8]:
        blocks = [rows["status"].copy() for rows in self._blocks()]
        return np.concatenate([np.empty(0, np.uint8), *blocks])

    def probabilities(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Some rows at a time, of shape (rows, classes), each with their place among all."""
        for number, rows in enumerate(self._blocks()):
            yield slice(number * BLOCK, number * BLOCK + len(rows)), rows["probabilities"]

    def _blocks(self) -> Iterator[NDArray]:
        with self.path.open("rb") as file:
            while len(content := file.read(BLOCK * self.row.itemsize)) >= self.row.itemsize:
                yield np.frombuffer(content, self.row, len(content) // self.row.itemsize)
