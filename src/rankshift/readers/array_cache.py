"""Arrays kept by content hash in memory-mapped files. Importing this does not import torch.

A cache is a folder of shards that never change once written, so readers need no lock.
A shard holds rows of equal shape, then a JSON index of their hashes and checksums,
then the length of that index.
"""

import json
import math
import time
import uuid
import zlib
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from rankshift import files
from rankshift.progress import progress, warn

CACHE_FORMAT = 1
SHARD_BYTES = 256 * 2**20
SHARD_ROWS = 2048  # bounds the work that a killed process loses
LENGTH_BYTES = 8
ABANDONED_AFTER_SECONDS = 24 * 3600

Compute = Callable[[list[str]], Iterable[NDArray[Any] | None]]


@dataclass(frozen=True)
class CachedArrays:
    """One array for each of `hashes`, in that order."""

    hashes: list[str]
    shards: list[NDArray[Any]]
    locations: NDArray[np.int64]  # (hashes, 2): the shard, and the row in it

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, indices: Sequence[int] | NDArray[np.int64]) -> NDArray[Any]:
        """A copy of these arrays, of shape (indices, *shape)."""
        return np.stack([self.shards[shard][row] for shard, row in self.locations[list(indices)]])


@dataclass(frozen=True)
class _Found:
    """How far a search of the shards has come."""

    missing: dict[str, None]
    shards: list[NDArray[Any]] = field(default_factory=list)
    locations: dict[str, tuple[int, int]] = field(default_factory=dict)
    seen: set[Path] = field(default_factory=set)

    def arrays(self, hashes: Sequence[str]) -> CachedArrays:
        present = [key for key in hashes if key in self.locations]
        locations = np.array([self.locations[key] for key in present])
        return CachedArrays(present, self.shards, locations)


class ArrayCache:
    """A folder of arrays of one shape and type, each stored under a file's content hash."""

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.folder = folder
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.row_bytes = math.prod(shape) * self.dtype.itemsize

    def load(
        self,
        hashes: Sequence[str],
        compute: Compute,
        title: str,
        order: Callable[[str], Any] | None = None,
    ) -> CachedArrays:
        """The array of each hash. Those that no intact shard holds are computed and stored.

        `compute` takes a list of hashes and yields an array for each, or None to leave that hash
        out of both the cache and the result. `title` is that of the progress bar. `order` is a key
        that sorts the hashes for `compute`.
        """
        found = _Found(dict.fromkeys(hashes))
        self._map_new_shards(found)
        if missing := found.missing:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"), progress(title, len(missing)) as advance:
                for leftover in self.folder.glob(".*.partial.rows"):
                    leftover.unlink()  # its writer is dead, or it would hold the lock
                self._map_new_shards(found)  # another process may have done the work meanwhile
                keys, written = sorted(missing, key=order) if order else list(missing), []
                count = max(1, min(SHARD_ROWS, SHARD_BYTES // self.row_bytes))
                for start in range(0, len(keys), count):
                    written += self._write_shard(keys[start : start + count], compute, advance)
                self._map_new_shards(found)
                if any(key in missing for key in written):
                    raise OSError(f"{self.folder} does not return what was just written to it")
        return found.arrays(hashes)

    def stored(self, hashes: Sequence[str]) -> CachedArrays:
        """The arrays of those hashes that an intact shard holds."""
        self._map_new_shards(found := _Found(dict.fromkeys(hashes)))
        return found.arrays(hashes)

    def _map_new_shards(self, found: _Found) -> None:
        for path in sorted(set(self.folder.glob("[!.]*.rows")) - found.seen):
            found.seen.add(path)
            if mapped := self._map_shard(path, found.missing):
                shard, rows = mapped
                for key, row in rows.items():
                    found.locations[key] = (len(found.shards), row)
                    del found.missing[key]
                found.shards.append(shard)

    def _map_shard(
        self, path: Path, needed: Container[str]
    ) -> tuple[NDArray[Any], dict[str, int]] | None:
        """The shard and the verified row of each needed hash in it, or None if it has none."""
        try:
            row_bytes, hashes, checksums = _read_index(path)
            rows = {key: row for row, key in enumerate(hashes) if key in needed}
            if not rows:
                return None
            if row_bytes != self.row_bytes:
                raise ValueError("rows of another shape")
            with path.open("rb") as stream:
                for key, row in rows.items():
                    stream.seek(row * row_bytes)
                    if _checksum(key, stream.read(row_bytes)) != checksums[row]:
                        raise ValueError("altered row")
            # Arrow's map outlives its file, while NumPy's would keep one open for each shard.
            # macOS allows a process 256.
            with pa.memory_map(str(path)) as mapped:
                content = mapped.read_buffer(len(hashes) * row_bytes)
            return np.frombuffer(content, self.dtype).reshape(len(hashes), *self.shape), rows
        except (FileNotFoundError, PermissionError):
            return None
        except ValueError:
            warn(f"the cache file {path} is damaged, and is rebuilt")
            path.unlink(missing_ok=True)
            return None

    def _write_shard(
        self, keys: list[str], compute: Compute, advance: Callable[[int], None]
    ) -> list[str]:
        """Returns the hashes that were stored."""
        # Written, not mapped: on a full disk a write raises, while a mapped store is a SIGBUS.
        path, stored, checksums = self.folder / f"{uuid.uuid4().hex}.rows", [], []
        with files.atomic(path) as partial, partial.open("wb") as stream:
            for key, array in zip(keys, compute(keys), strict=True):
                if array is not None:
                    content = np.asarray(array, self.dtype).reshape(self.shape).tobytes()
                    stream.write(content)
                    stored.append(key)
                    checksums.append(_checksum(key, content))
                advance(1)
            index = json.dumps([CACHE_FORMAT, self.row_bytes, stored, checksums]).encode()
            stream.write(index + len(index).to_bytes(LENGTH_BYTES, "little"))
        if not stored:
            path.unlink(missing_ok=True)
        return stored


def _checksum(key: str, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key.encode()))


def _read_index(path: Path) -> tuple[int, list[str], list[int]]:
    """The bytes per row, and each row's hash and checksum. Raises ValueError on damage."""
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
                return row_bytes, [str(key) for key in hashes], checksums
    raise ValueError("unreadable index")


def cache_folder(cache: Path, kind: str, variant: int | str) -> Path:
    """The folder for one `kind` of array, such as "frames", at one size or other `variant`."""
    # The format is in the name, so that two versions of rankshift can share a cache.
    return cache / kind / f"v{CACHE_FORMAT}-{variant}"


def unused_cache_files(
    cache: Path, hashes_in_use: set[str], sizes: set[int] | None = None
) -> list[Path]:
    """Shards of frames or embeddings that hold none of these hashes, are damaged or abandoned.

    Given the `sizes` in use, also the frames of every other size. Deletes nothing.
    """
    frames_in_use = tuple(f"{cache_folder(cache, 'frames', size).name}-" for size in sizes or ())

    def is_unused(path: Path) -> bool:
        try:
            if path.name.startswith("."):
                return time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS
            if (
                sizes is not None
                and path.parts[-3] == "frames"
                and not f"{path.parent.name}-".startswith(frames_in_use)  # a method may follow
            ):
                return True
            return hashes_in_use.isdisjoint(_read_index(path)[1])
        except FileNotFoundError:
            return False
        except ValueError:
            return True

    shards = [*cache.glob("frames/*/*.rows"), *cache.glob("embeddings/*/*.rows")]
    return sorted(filter(is_unused, shards))
