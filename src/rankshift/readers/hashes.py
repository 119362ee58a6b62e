"""SHA-256 hashes of files, cached so that an unchanged file is read only once."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rankshift.errors import InputError
from rankshift.files import file_hash
from rankshift.progress import progress
from rankshift.readers.references import frame_hash, split_reference

CACHE_FILE = "hashes-1.sqlite"  # The number is the format's version.
BATCH = 500
TASK_BYTES = 2**19  # handing a thread one small file at a time costs more than hashing it
# A file this fresh could change again within the same tick of the file system's clock.
SETTLING_NANOSECONDS = 20_000_000


class FileStamp(NamedTuple):
    """A cached hash is valid for as long as all of this stays the same."""

    name: bytes  # the absolute path, or the inode number
    size: int
    mtime_ns: int


class HashCache:
    """Hashes in a SQLite file in `folder`, or in memory if that is None.

    A cache only saves time: a damaged one is replaced, and an unusable one is done without.
    """

    def __init__(self, folder: Path | None) -> None:
        self.database = _open_database(folder)

    def __del__(self) -> None:
        self.database.close()

    def hash_by_inode(self, path: Path) -> str:
        """The SHA-256 of a file. Hard links share an entry, and a replaced file gets a new one."""
        status, started = path.stat(), time.time_ns()
        stamp = FileStamp(b"%d" % status.st_ino, status.st_size, status.st_mtime_ns)
        if not (digest := self.lookup("inode", [stamp])[0]):
            digest = file_hash(path)
            self.save("inode", {stamp: digest}, started)
        return digest

    def lookup(self, kind: str, stamps: Sequence[FileStamp]) -> list[str]:
        """Each file's cached hash, or "". `kind` keeps the entries of different uses apart."""
        marks = ",".join("?" * len(stamps))
        query = f"SELECT path, stamp, hash FROM hashes WHERE kind = ? AND path IN ({marks})"
        cached = {}
        with suppress(sqlite3.Error):
            rows = self.database.execute(query, [kind, *(stamp.name for stamp in stamps)])
            cached = {(name, stamp): digest for name, stamp, digest in rows}
        return [cached.get((name, f"{size} {mtime}"), "") for name, size, mtime in stamps]

    def save(self, kind: str, hashes: Mapping[FileStamp, str], read_at_ns: int) -> None:
        rows = [
            (kind, name, f"{size} {mtime}", digest)
            for (name, size, mtime), digest in hashes.items()
            if digest and abs(read_at_ns - mtime) > SETTLING_NANOSECONDS
        ]
        with suppress(sqlite3.Error), self.database:
            self.database.executemany("REPLACE INTO hashes VALUES (?, ?, ?, ?)", rows)


def hash_files(paths: Sequence[Path], cache_dir: Path | None) -> list[str]:
    """The SHA-256 of each file, in order. Raises InputError if any can't be read."""
    hashes, faults = check_and_hash(paths, cache_dir, None)
    if faults:
        raise InputError(*faults.values())
    return hashes


def hash_references(references: Sequence[str], cache_dir: Path | None) -> list[str]:
    """The same for files and frames of files. Each file is read once."""
    pairs = list(map(split_reference, references))
    files = list(dict.fromkeys(file for file, _ in pairs))
    hashes = dict(zip(files, hash_files(list(map(Path, files)), cache_dir), strict=True))
    return [frame_hash(hashes[file], number) for file, number in pairs]


def check_and_hash(
    paths: Sequence[Path | str], cache_dir: Path | None, check: Callable[[Path], object] | None
) -> tuple[list[str], dict[int, str]]:
    """Returns each file's SHA-256, and error messages by index into `paths`.

    A file that can't be read, or for which `check` raises InputError, gets the hash "". Only
    successes are cached, under the name of `check`, so an error lasts no longer than its cause.
    """

    def checked_hash(path: Path) -> str:
        if check:
            check(path)
        return file_hash(path)

    return cached_per_file(paths, cache_dir, getattr(check, "__name__", ""), checked_hash)


def cached_per_file(
    paths: Sequence[Path | str], cache_dir: Path | None, kind: str, describe: Callable[[Path], str]
) -> tuple[list[str], dict[int, str]]:
    """As `check_and_hash`, for any text that `describe` makes of a file, cached under `kind`."""
    hashes = [""] * len(paths)
    faults: dict[int, str] = {}
    stamps: dict[int, FileStamp] = {}
    for index, path in enumerate(paths):
        try:
            status = os.stat(path)  # noqa: PTH116  (a Path per file doubles the time)
        except (OSError, ValueError) as error:
            faults[index] = _unreadable(path, error)
        else:
            name = os.fsencode(os.path.abspath(path))  # noqa: PTH100
            stamps[index] = FileStamp(name, status.st_size, status.st_mtime_ns)
    cache = HashCache(cache_dir)
    for batch in _batches(list(stamps)):
        for index, digest in zip(
            batch, cache.lookup(kind, [stamps[i] for i in batch]), strict=True
        ):
            hashes[index] = digest

    def read(indices: list[int]) -> None:
        for index in indices:
            path = Path(paths[index])
            try:
                hashes[index] = describe(path)
            except InputError as error:
                faults[index] = str(error)
            except OSError as error:
                faults[index] = _unreadable(path, error)

    if uncached := [index for index in stamps if not hashes[index]]:
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        with pool, progress("reading files", len(uncached)) as advance:
            for batch in _batches(uncached):
                started = time.time_ns()
                tasks = min(len(batch), sum(stamps[i].size for i in batch) // TASK_BYTES + 1)
                list(pool.map(read, [batch[first::tasks] for first in range(tasks)]))
                cache.save(kind, {stamps[i]: hashes[i] for i in batch}, started)
                advance(len(batch))
    return hashes, dict(sorted(faults.items()))


def _batches(indices: list[int]) -> Iterator[list[int]]:
    return (indices[start : start + BATCH] for start in range(0, len(indices), BATCH))


def _unreadable(path: Path | str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{path} does not exist\n  Restore it, or correct the path."
    cause = getattr(error, "strerror", error)
    return f"{path} can't be read: {cause}\n  Check the path and its rights."


def _open_database(folder: Path | None) -> sqlite3.Connection:
    if folder is not None:
        with suppress(OSError, sqlite3.Error):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                return _connect(folder / CACHE_FILE)
            except sqlite3.OperationalError:  # locked or read-only, not damaged
                raise
            except sqlite3.DatabaseError:
                (folder / CACHE_FILE).unlink()
                return _connect(folder / CACHE_FILE)
    return _connect(":memory:")


def _connect(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=30, check_same_thread=False)
    try:
        database.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS hashes "
            "(kind, path, stamp, hash, PRIMARY KEY (kind, path)) WITHOUT ROWID"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database
