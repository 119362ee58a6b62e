"""From the paths that a table gives to the files on disk."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pandas as pd

from rankshift.columns.tags import tag_named
from rankshift.errors import InputError, suggest
from rankshift.readers.clips import CLIP_SUFFIXES
from rankshift.readers.dicom import DICOM_SUFFIXES, is_dicom
from rankshift.readers.images import IMAGE_SUFFIXES
from rankshift.readers.tables import Table
from rankshift.readers.video import VIDEO_SUFFIXES

PATH_COLUMNS = ("path", "image_path", "file_path", "filename")


def check_is_tag(group: str, table: Table, files: Iterable[Path]) -> None:
    """A `group` that is no column of the table must be a tag of its files."""
    if not (tag_named(group) and any(map(is_dicom, files))):
        raise InputError(
            f"the dataset's `group` can't be used: {table.path} has no column '{group}', and "
            f"lists no DICOM file with such a tag\n  {suggest(group, table.columns)}"
        )


def relative_paths(written: pd.Series, root: Path) -> pd.Series:
    def relative(path: str) -> str:
        path = path.replace("\\", "/")
        if os.path.isabs(path):  # noqa: PTH117
            path = os.path.relpath(path, root).replace(os.sep, "/")
        return posixpath.normpath(path)

    return written.map(relative)


def as_on_disk(paths: pd.Series, root: Path, warnings: list[str]) -> pd.Series:
    """Forgives what Windows and macOS forgive, and a missing ending, if only one file fits."""

    def key(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def entries(folder: str) -> tuple[frozenset[str], dict[str, list[str]]]:
        try:
            names = os.listdir(root / folder)  # noqa: PTH208
        except (OSError, ValueError):
            names = []
        alike: dict[str, list[str]] = {}
        for name in names:
            alike.setdefault(key(name), []).append(name)
            if name.lower().endswith(IMAGE_SUFFIXES + CLIP_SUFFIXES):
                alike.setdefault(key(name.rpartition(".")[0]), []).append(name)
        for name in (
            name for name in names if name.lower().endswith(DICOM_SUFFIXES + VIDEO_SUFFIXES)
        ):
            alike.setdefault(key(name.rpartition(".")[0]), [name])  # if no picture is so named
        return frozenset(names), alike

    def resolve(path: str) -> str:
        if os.path.lexists(f"{root}/{path}"):
            return path
        found = ""
        for part in path.split("/"):
            names, alike = entries(found)
            fitting = [part] if part in names or part == ".." else alike.get(key(part), [])
            if len(fitting) != 1:
                return path
            found = posixpath.join(found, fitting[0])
        return found

    resolved = paths.map(resolve)
    if (changed := resolved != paths).any():
        warnings.append(
            f"{changed.sum():,} path(s) differ from their file in letter case, accents or ending, "
            f"such as '{paths[changed].iloc[0]}' for '{resolved[changed].iloc[0]}'"
        )
    return resolved
