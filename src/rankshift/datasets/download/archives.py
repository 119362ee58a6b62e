"""Unpacking zip and tar.gz archives: plain files only, inside one folder, of a sane size."""

import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from rankshift.errors import InputError, StageError
from rankshift.progress import progress

SUFFIXES = (".zip", ".tar.gz", ".tgz")
# Images and clips hardly shrink, and label files some thirty times.
MAX_GROWTH = 200
MIN_ALLOWANCE = 50_000_000

Member = tuple[str, int, IO[bytes]]  # name, size and content


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith("._")


def check_space(folder: Path, needed: int, name: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise StageError(
            f"{name} needs {needed / 1e6:,.0f} MB, but {folder} has {free / 1e6:,.0f} MB free\n"
            "  Free some space, or choose another disk with --dir."
        )


def unpack(archive: Path, folder: Path) -> None:
    size = archive.stat().st_size
    allowance = max(MIN_ALLOWANCE, MAX_GROWTH * size)
    folder.mkdir(parents=True, exist_ok=True)
    check_space(folder, size, f"unpacking {archive.name}")
    members = _zip_members if archive.suffix.lower() == ".zip" else _tar_members
    try:
        with progress(f"unpacking {archive.name}", size) as advance:
            for name, length, content in members(archive):
                allowance -= length
                if allowance < 0:
                    raise _unsafe(archive, f"unpacks to over {MAX_GROWTH} times its size")
                destination = _inside(archive, folder, name)
                destination.parent.mkdir(parents=True, exist_ok=True)
                with destination.open("wb") as stream:
                    shutil.copyfileobj(content, stream, 1 << 20)
                advance(length)
    except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{archive.name} is cut off or damaged ({error})\n  Run the command to fetch it again."
        ) from None
    except RuntimeError as error:  # A password, or a compression method that Python lacks.
        raise StageError(
            f"{archive} can't be unpacked here ({error})\n"
            "  Unpack it with another program, and run `rankshift data check`."
        ) from None


def _inside(archive: Path, folder: Path, name: str) -> Path:
    # Windows' rules are the stricter: both slashes part folders, and drives exist.
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts or not path.parts or ":" in name:
        raise _unsafe(archive, f"would write '{name}' outside its folder")
    return folder.joinpath(*path.parts)


def _zip_members(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _unsafe(archive, f"holds the link '{member.filename}'")
            if not member.filename.endswith(("/", "\\")):
                with opened.open(member) as content:
                    yield member.filename, member.file_size, content


def _tar_members(archive: Path) -> Iterator[Member]:
    with archive.open("rb") as raw:
        packed = raw.read(2) == b"\x1f\x8b"  # Some plain tar files are named .tar.gz.
    with (
        gzip.open(archive) if packed else archive.open("rb") as stream,
        tarfile.open(fileobj=stream, mode="r:") as opened,
    ):
        for member in opened:
            if member.isfile() and (content := opened.extractfile(member)):
                yield member.name, member.size, content
            elif not member.isdir():
                raise _unsafe(archive, f"holds the link or device '{member.name}'")
        while stream.read(1 << 20):  # gzip's checksum comes last.
            pass


def _unsafe(archive: Path, cause: str) -> InputError:
    return InputError(
        f"{archive.name} {cause}, so nothing of it was kept\n"
        "  Don't unpack it by hand either. Tell the dataset's authors."
    )
