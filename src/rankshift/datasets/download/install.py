"""Fetches and unpacks beside the dataset's folder, and moves the result in at the end."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from rankshift.datasets.catalog import Article, Part, PublicDataset, credit
from rankshift.datasets.download.archives import is_archive, unpack
from rankshift.datasets.download.transfer import fetch, list_article
from rankshift.errors import InputError, StageError
from rankshift.files import link, write_text

RECEIPT = "SOURCE.txt"


def install(dataset: PublicDataset, folder: Path, clips: bool = False) -> bool:
    """Adds the parts that `folder` lacks, and tells whether there were any."""
    folder = folder.resolve()
    if not _is_free(folder) and not _is_ours(folder, dataset):
        raise InputError(
            f"{folder} already holds something else, which was left alone\n"
            "  Test it with `rankshift data check`, or choose another folder with --dir."
        )
    parts = [
        part
        for part in dataset.parts
        if (clips or not part.clips) and not (folder / part.folder).exists()
    ]
    if not parts:
        return False
    work = folder.with_name(f".{folder.name}.download")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            _fetch_and_move(dataset, parts, work, folder)
    except Timeout:
        raise StageError(f"another process is fetching {folder}\n  Wait for it to end.") from None
    shutil.rmtree(work)
    return True


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _is_ours(folder: Path, dataset: PublicDataset) -> bool:
    receipt = folder / RECEIPT
    return receipt.is_file() and receipt.read_bytes().startswith(f"{dataset.title}\n".encode())


def _fetch_and_move(dataset: PublicDataset, parts: list[Part], work: Path, folder: Path) -> None:
    # Every list first, so that a changed article shows before hours of downloading.
    files = [
        (part.folder, file)
        for part in parts
        for file in (list_article(part.source) if isinstance(part.source, Article) else part.source)
    ]
    fetched = [(home, fetch(file, work / "files" / home)) for home, file in files]
    staged = work / "unpacked"
    shutil.rmtree(staged, ignore_errors=True)
    try:
        for home, path in fetched:
            _place(path, staged / home)
        write_text(staged / RECEIPT, credit(dataset) + "\n")
        if _is_free(folder):
            if folder.exists():
                folder.rmdir()
            staged.rename(folder)
        else:
            for part in parts:
                (staged / part.folder).rename(folder / part.folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _place(path: Path, home: Path) -> None:
    if not is_archive(path):
        link(path, home / path.name)
        return
    try:
        unpack(path, home)
        for inner in sorted(filter(is_archive, home.rglob("*"))):
            if inner.is_file():
                unpack(inner, _home_of(inner))
                inner.unlink()
    except InputError:
        path.unlink()  # or the next run would stumble on the same bytes
        raise


def _home_of(inner: Path) -> Path:
    """A folder named after the archive, as its files may lie loose and its name be their class."""
    return inner.with_name(inner.stem.removesuffix(".tar"))
