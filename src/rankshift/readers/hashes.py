"""Content hashes of many files, remembered so that a repeat reads none of them."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from rankshift.errors import InputError
from rankshift.files import file_hash
from rankshift.progress import progress

CACHE_FILE = "hashes-1.sqlite"  # The number is the format's version.
BATCH = 500
TASK_BYTES = 2**19  # handing a thread one small file at a time costs more than hashing it
# A file this fresh could change again within the same tick of the file system's clock.
SETTLING_NANOSECONDS = 20_000_000

Check = Callable[[Path], object]
Stamp = tuple[bytes, str]  # the path; and its size, time and the check that it passed


def hash_files(paths: Sequence[Path], cache_dir: Path | None) -> list[str]:
    """The SHA-256 of each file."""
    hashes, faults = check_and_hash(paths, cache_dir, None)
    if faults:
        raise InputError(*faults.values())
    return hashes


def check_and_hash(
    paths: Sequence[Path | str], cache_dir: Path | None, check: Check | None
) -> tuple[list[str], dict[int, str]]:
    """Each file's hash, or "" and a fault by place where it is missing or `check` refuses it.

    Only successes are remembered, so a fault lasts no longer than its cause.
    """
    hashes = [""] * len(paths)
    faults: dict[int, str] = {}
    kind = getattr(check, "__name__", "")
    with closing(_open_cache(cache_dir)) as cache:
        stamps: dict[int, Stamp] = {}
        for place, path in enumerate(paths):
            try:
                status = os.stat(path)  # noqa: PTH116  (a Path per file doubles the time)
            except (OSError, ValueError) as error:
                faults[place] = _unreadable(path, error)
            else:
                name = os.fsencode(os.path.abspath(path))  # noqa: PTH100
                stamps[place] = (name, f"{status.st_size} {status.st_mtime_ns}")
        for batch in _batches(list(stamps)):
            known = _recall(cache, kind, [stamps[place][0] for place in batch])
            for place in batch:
                hashes[place] = known.get(stamps[place], "")
        todo = [place for place in stamps if not hashes[place]]

        def examine(place: int) -> None:
            path = Path(paths[place])
            try:
                if check:
                    check(path)
                hashes[place] = file_hash(path)
            except InputError as error:
                faults[place] = str(error)
            except OSError as error:
                faults[place] = _unreadable(path, error)

        if todo:
            workers = min(8, os.cpu_count() or 1)
            with ThreadPoolExecutor(workers) as pool, progress("reading files", len(todo)) as done:
                for batch in _batches(todo):
                    started = time.time_ns()
                    list(pool.map(lambda task: [*map(examine, task)], _tasks(batch, stamps)))
                    rows = [
                        (kind, *stamps[place], hashes[place])
                        for place in batch
                        if hashes[place] and _settled(stamps[place], started)
                    ]
                    with suppress(sqlite3.Error), cache:
                        cache.executemany("REPLACE INTO hashes VALUES (?, ?, ?, ?)", rows)
                    done(len(batch))
    return hashes, dict(sorted(faults.items()))


def _settled(stamp: Stamp, read_at: int) -> bool:
    return abs(read_at - int(stamp[1].split()[1])) > SETTLING_NANOSECONDS


def _batches(places: list[int]) -> Iterator[list[int]]:
    return (places[start : start + BATCH] for start in range(0, len(places), BATCH))


def _tasks(batch: list[int], stamps: dict[int, Stamp]) -> list[list[int]]:
    total = sum(int(stamps[place][1].split()[0]) for place in batch)
    count = min(len(batch), total // TASK_BYTES + 1)
    return [batch[first::count] for first in range(count)]


def _unreadable(path: Path | str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{path} does not exist\n  Restore it, or correct the path."
    cause = getattr(error, "strerror", error)
    return f"{path} can't be read: {cause}\n  Check the path and its rights."


def _recall(cache: sqlite3.Connection, kind: str, names: list[bytes]) -> dict[Stamp, str]:
    marks = ",".join("?" * len(names))
    query = f"SELECT path, stamp, hash FROM hashes WHERE kind = ? AND path IN ({marks})"
    try:
        return {(path, stamp): hash_ for path, stamp, hash_ in cache.execute(query, [kind, *names])}
    except sqlite3.Error:
        return {}


def _open_cache(folder: Path | None) -> sqlite3.Connection:
    """A cache only saves time: a damaged one is replaced, and one out of reach is done without."""
    if folder is not None:
        with suppress(OSError, sqlite3.Error):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                return _connect(folder / CACHE_FILE)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                (folder / CACHE_FILE).unlink()
                return _connect(folder / CACHE_FILE)
    return _connect(":memory:")


def _connect(path: Path | str) -> sqlite3.Connection:
    cache = sqlite3.connect(path, timeout=30)
    try:
        cache.execute(
            "CREATE TABLE IF NOT EXISTS hashes "
            "(kind, path, stamp, hash, PRIMARY KEY (kind, path)) WITHOUT ROWID"
        )
    except sqlite3.Error:
        cache.close()
        raise
    return cache
