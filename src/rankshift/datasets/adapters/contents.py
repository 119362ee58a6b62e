"""Finding a dataset's files at whatever depth its archives were unpacked."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rankshift.datasets.adapters.listing import Request
from rankshift.errors import InputError
from rankshift.readers.images import walk


class FileIndex:
    """Every file under a folder, by its name in lower case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_name: dict[str, list[str]] = {}
        for parent, _, files in walk(folder):
            relative = Path(parent).relative_to(folder).as_posix()
            prefix = "" if relative == "." else f"{relative}/"
            for name in files:
                self.by_name.setdefault(name.lower(), []).append(prefix + name)

    def named(self, name: str) -> list[str]:
        """The relative paths of the files with this name, those in the same letter case first."""
        return sorted(self.by_name.get(name.lower(), ()), key=lambda path: not path.endswith(name))

    def media(self, suffixes: tuple[str, ...]) -> list[str]:
        named = (paths for name, paths in self.by_name.items() if name.endswith(suffixes))
        return sorted(path for paths in named for path in paths)

    def table(self, pattern: str) -> Path | None:
        """The one file whose whole name matches. Copies of it do no harm."""
        names = filter(re.compile(pattern).fullmatch, self.by_name)
        paths = sorted(self.folder / path for name in names for path in self.named(name))
        return one_of_identical(paths) if paths else None


def index_files(request: Request) -> tuple[FileIndex, FileIndex]:
    """Where the label files are, and where the media are: usually one place."""
    if not request.path.is_dir():
        raise InputError(f"{request.path} is not a folder\n  Give the dataset's folder as `path`.")
    labels = FileIndex(request.path)
    return labels, labels if request.root == request.path else FileIndex(request.root)


def one_of_identical(copies: Sequence[Path]) -> Path:
    """The first of these files, which must all have the same bytes."""
    first, *others = copies
    for other in others:
        if other.read_bytes() != first.read_bytes():
            raise InputError(
                f"{first} and {os.path.relpath(other, first.parent)} beside it differ, and either "
                "could be meant\n  Move one out of the dataset's folder."
            )
    return first


def folder_of(path: str) -> str:
    """The name of the folder that directly holds a file."""
    return path.rpartition("/")[0].rpartition("/")[2]
