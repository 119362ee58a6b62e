"""Finding a dataset's files at whatever depth its archives were unpacked."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rankshift.datasets.adapters.listing import Request
from rankshift.errors import InputError
from rankshift.readers.images import walk


def letters(name: str) -> str:
    """'Blood - fresh' and 'blood_fresh' are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


class Contents:
    """Every file under a folder, by its name in lower case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parents: dict[str, list[str]] = {}
        self._real: dict[tuple[str, str], str] = {}
        for parent, _, files in walk(folder):
            relative = Path(parent).relative_to(folder).as_posix()
            prefix = "" if relative == "." else f"{relative}/"
            for name in files:
                self.parents.setdefault(name.lower(), []).append(prefix)
                self._real[prefix, name.lower()] = prefix + name

    def named(self, name: str) -> list[str]:
        """The relative paths of the files with this name."""
        name = name.lower()
        return [self._real[parent, name] for parent in self.parents.get(name, ())]

    def media(self, suffixes: tuple[str, ...]) -> list[str]:
        return sorted(path for (_, name), path in self._real.items() if name.endswith(suffixes))

    def table(self, pattern: str) -> Path | None:
        """The one file whose whole name matches. Copies of it do no harm."""
        compiled = re.compile(pattern)
        names = [name for name in self.parents if compiled.fullmatch(name)]
        found = sorted(self.folder / path for name in names for path in self.named(name))
        return the_same(found) if found else None


def contents_of(request: Request) -> tuple[Contents, Contents]:
    """Where the label files are, and where the media are: usually one place."""
    if not request.path.is_dir():
        raise InputError(f"{request.path} is not a folder\n  Give the dataset's folder as `path`.")
    labels = Contents(request.path)
    return labels, labels if request.root == request.path else Contents(request.root)


def the_same(copies: Sequence[Path]) -> Path:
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
