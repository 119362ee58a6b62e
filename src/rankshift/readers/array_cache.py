"""Arrays kept by content hash in memory-mapped files. Importing this does not import torch.

A store is a folder of shards that never change once written, so readers need no lock.
A shard holds rows of equal shape, then a JSON index of their hashes and checksums,
then the length of that index.
"""

import json
import math
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from rankshift import files
from rankshift.progress import progress, warn

CACHE_FORMAT = 1
SHARD_BYTES = 256 * 2**20
SHARD_ROWS = 2048  # bounds the work that a killed process loses
LENGTH_BYTES = 8
ABANDONED_AFTER_SECONDS = 24 * 3600

Row = NDArray[Any]


@dataclass(frozen=True)
class _Shard:
    path: Path
    row_bytes: int
    hashes: list[str]
    checksums: list[int]


class CachedArrays:
    """One row for each hash asked for, in that order."""

    def __init__(self, maps: Sequence[Row], places: NDArray[np.int64]) -> None:
        self._maps = maps
        self._places = places  # (rows, 2): which map, and where in it

    def __len__(self) -> int:
        return len(self._places)

    def take(self, indices: Sequence[int] | NDArray[np.int64]) -> Row:
        return np.stack([self._maps[shard][row] for shard, row in self._places[list(indices)]])


class ArrayCache:
    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.folder = folder
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.row_bytes = math.prod(shape) * self.dtype.itemsize

    def rows(
        self, hashes: Sequence[str], compute: Callable[[list[str]], Iterable[Row]], title: str
    ) -> CachedArrays:
        """Has `compute` make the rows that no sound shard holds."""
        wanted = dict.fromkeys(hashes)
        maps: list[Row] = []
        places: dict[str, tuple[int, int]] = {}
        seen: set[Path] = set()

        def still_missing() -> list[str]:
            for path in sorted(set(self.folder.glob("[!.]*.rows")) - seen):
                seen.add(path)
                mapped, found = self._open(path, lambda key: key in wanted and key not in places)
                if mapped is not None:
                    places.update((key, (len(maps), row)) for key, row in found.items())
                    maps.append(mapped)
            return [key for key in wanted if key not in places]

        if missing := still_missing():
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"), progress(title, len(missing)) as advance:
                for leftover in self.folder.glob(".*.partial.rows"):
                    leftover.unlink()  # its writer is dead, or it would hold the lock
                missing = still_missing()  # another process may have done the work meanwhile
                count = max(1, min(SHARD_ROWS, SHARD_BYTES // self.row_bytes))
                for start in range(0, len(missing), count):
                    keys = missing[start : start + count]
                    self._write(keys, compute(keys), advance)
                if still_missing():
                    raise OSError(f"{self.folder} does not return what was just written to it")
        return CachedArrays(
            maps, np.array([places[key] for key in hashes], np.int64).reshape(-1, 2)
        )

    def _open(self, path: Path, needed: Callable[[str], bool]) -> tuple[Row | None, dict[str, int]]:
        try:
            shard = _read_index(path)
            found = {key: row for row, key in enumerate(shard.hashes) if needed(key)}
            if not found:
                return None, {}
            if shard.row_bytes != self.row_bytes:
                raise ValueError("rows of another shape")
            with path.open("rb") as stream:
                for key, row in found.items():
                    stream.seek(row * self.row_bytes)
                    if _checksum(key, stream.read(self.row_bytes)) != shard.checksums[row]:
                        raise ValueError("altered row")
                mapped = np.memmap(stream, self.dtype, "r", shape=(len(shard.hashes), *self.shape))
            return np.asarray(mapped), found
        except FileNotFoundError:
            return None, {}
        except ValueError:
            warn(f"the cache file {path} is damaged, and is rebuilt")
            path.unlink(missing_ok=True)
            return None, {}

    def _write(self, keys: list[str], rows: Iterable[Row], advance: Callable[[int], None]) -> None:
        # Written, not mapped: on a full disk a write raises, while a mapped store kills us.
        checksums = []
        with (
            files.atomic(self.folder / f"{uuid.uuid4().hex}.rows") as partial,
            partial.open("wb") as stream,
        ):
            for key, row in zip(keys, rows, strict=True):
                content = np.asarray(row, self.dtype).reshape(self.shape).tobytes()
                stream.write(content)
                checksums.append(_checksum(key, content))
                advance(1)
            index = json.dumps([CACHE_FORMAT, self.row_bytes, keys, checksums]).encode()
            stream.write(index + len(index).to_bytes(LENGTH_BYTES, "little"))


def _checksum(key: str, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key.encode()))


def _read_index(path: Path) -> _Shard:
    """Raises ValueError if the index is not whole."""
    size = path.stat().st_size - LENGTH_BYTES
    with path.open("rb") as stream:
        stream.seek(max(size, 0))
        length = int.from_bytes(stream.read(), "little")
        if not 0 < length <= size:
            raise ValueError("no index")
        stream.seek(size - length)
        match json.loads(stream.read(length)):
            case [int(version), int(row_bytes), list(hashes), list(checksums)] if (
                version == CACHE_FORMAT
                and len(hashes) == len(checksums)
                and len(hashes) * row_bytes == size - length
            ):
                return _Shard(path, row_bytes, [str(key) for key in hashes], checksums)
    raise ValueError("unreadable index")


def frames_folder(cache: Path, size: int) -> Path:
    # The format is in the name, so that two versions of rankshift can share a cache.
    return cache / "frames" / f"v{CACHE_FORMAT}-{size}"


def embeddings_folder(cache: Path, key: str) -> Path:
    return cache / "embeddings" / f"v{CACHE_FORMAT}-{key[:32]}"


def unused_cache_files(
    cache: Path, hashes_in_use: set[str], sizes: set[int] | None = None
) -> list[Path]:
    """Files that hold none of these hashes, are damaged, or that a dead process left behind.

    Given the `sizes` in use, also the frames of every other size. Deletes nothing.
    """
    return sorted(_unused(cache, hashes_in_use, sizes))


def _unused(cache: Path, hashes: set[str], sizes: set[int] | None) -> Iterator[Path]:
    kept = {frames_folder(cache, size) for size in sizes or ()}
    for kind in ("frames", "embeddings"):
        for path in (cache / kind).glob("*/*.rows"):
            try:
                if path.name.startswith("."):
                    idle = time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS
                elif kind == "frames" and sizes is not None and path.parent not in kept:
                    idle = True
                else:
                    idle = hashes.isdisjoint(_read_index(path).hashes)
            except FileNotFoundError:
                continue
            except ValueError:
                idle = True
            if idle:
                yield path
