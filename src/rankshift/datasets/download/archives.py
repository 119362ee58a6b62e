"""Unpacking zip and tar.gz archives: plain files only, inside one folder, of a sane size."""

import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from rankshift.errors import InputError, StageError
from rankshift.progress import progress

SUFFIXES = (".zip", ".tar.gz", ".tgz")
# Images and clips hardly shrink, and label files some thirty times.
MAX_GROWTH = 200
MIN_ALLOWANCE = 50_000_000

T = TypeVar("T")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith("._")


def check_space(folder: Path, needed: int, name: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise StageError(
            f"{name} needs {needed / 1e6:,.0f} MB, but {folder} has {free / 1e6:,.0f} MB free\n"
            "  Free some space, or choose another disk with --dir."
        )


def unpack(archive: Path, folder: Path) -> None:
    """Extracts the archive's files into `folder`. Raises InputError if it is unsafe or damaged."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (_unzip if archive.suffix.lower() == ".zip" else _untar)(archive, folder)
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        cause = str(error).partition(":\n")[0]  # tarfile lists each compression that it tried
        raise InputError(
            f"{archive.name} is cut off or damaged ({cause})\n  Run the command to fetch it again."
        ) from None
    except RuntimeError as error:  # A password, or a compression method that Python lacks.
        raise StageError(
            f"{archive} can't be unpacked here ({error})\n"
            "  Unpack it with another program, and run `rankshift data check`."
        ) from None


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        members = [m for m in opened.infolist() if not m.filename.endswith(("/", "\\"))]
        for m in members:
            m.filename = _safe_name(archive, m.filename, not stat.S_ISLNK(m.external_attr >> 16))
        _check_size(archive, folder, sum(m.file_size for m in members))
        opened.extractall(folder, _with_progress(archive, members))


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as opened:
        members = [m for m in opened if not m.isdir()]
        for m in members:
            m.name = _safe_name(archive, m.name, m.isfile())
        _check_size(archive, folder, sum(m.size for m in members))
        while opened.fileobj.read(1 << 20):  # gzip's checksum comes last, and tarfile skips it
            pass
        opened.extractall(folder, _with_progress(archive, members), filter="data")


def _safe_name(archive: Path, name: str, is_regular_file: bool) -> str:
    """Refuses what `extractall` would silently rename. Backslashes become slashes."""
    path = PureWindowsPath(name)  # the stricter rules: both slashes part folders, and drives exist
    if path.anchor or ".." in path.parts or not path.parts or ":" in name:
        raise _unsafe(archive, f"would write '{name}' outside its folder")
    if not is_regular_file:
        raise _unsafe(archive, f"holds the link or device '{name}'")
    return path.as_posix()


def _check_size(archive: Path, folder: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(MIN_ALLOWANCE, MAX_GROWTH * archive.stat().st_size):
        raise _unsafe(archive, f"unpacks to over {MAX_GROWTH} times its size")
    check_space(folder, unpacked_bytes, f"unpacking {archive.name}")


def _with_progress(archive: Path, members: Sequence[T]) -> Iterator[T]:
    with progress(f"unpacking {archive.name}", len(members)) as advance:
        for member in members:
            yield member
            advance(1)


def _unsafe(archive: Path, cause: str) -> InputError:
    return InputError(
        f"{archive.name} {cause}, so nothing of it was kept\n"
        "  Don't unpack it by hand either. Tell the dataset's authors."
    )
