"""Writing files whole or not at all, hashing them, and checking their format version."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rankshift.errors import InputError

# A slash that starts a word, unlike those of `and/or` and of `models:/data/1`.
_ROOT = re.compile(r"""(?:(?<![^\s"'`(\[=,])|(?<=hf:))/""")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which replaces `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which replaces `path` only once the block has succeeded."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        shutil.rmtree(path, ignore_errors=True)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8, whole or not at all."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    """Writes sorted keys, so that equal content gives equal bytes."""
    write_text(path, json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """The content of a JSON file that rankshift wrote."""
    return json.loads(path.read_text(encoding="utf-8"))


def link(source: Path, destination: Path) -> None:
    """Gives a file a second name, or copies it where the file system can't."""
    if destination.exists() and destination.samefile(source):
        return
    with atomic(destination) as partial:
        try:
            os.link(source.resolve(), partial)
        except OSError:
            shutil.copyfile(source, partial)


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's content, as hex digits."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def content_hash(content: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def check_format(version: int, supported: int, where: object) -> None:
    """Refuses the file `where` if its format `version` is newer than `supported`."""
    if version > supported:
        raise InputError(
            f"{where} has format version {version}, but this rankshift reads up to {supported}\n"
            "  Upgrade rankshift to open it."
        )


def shorten_paths(text: str) -> str:
    """For text that is shared: `/home/me/trial/site/a.csv` becomes `…/site/a.csv`.

    Only the disk can tell where a path with spaces ends, and that it is a path at all.
    """
    pieces, done = [], 0
    for root in _ROOT.finditer(text) if "/" in text else ():
        start = end = root.start()
        while (slash := text.find("/", end + 1)) > end + 1 and os.path.isdir(text[start:slash]):  # noqa: PTH112
            end = slash
        if start >= done and end > start:
            folder = Path(text[start:end])
            is_telling = len(folder.parts) == 2 or folder == Path.home()
            pieces += [text[done:start], "…" if is_telling else f"…/{folder.name}"]
            done = end
    return "".join([*pieces, text[done:]])
