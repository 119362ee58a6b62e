"""Fetches and unpacks beside the dataset's folder, and moves the result in at the end."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from rankshift.datasets.catalog import Article, DownloadPart, PublicDataset, credit
from rankshift.datasets.download.archives import is_archive, unpack
from rankshift.datasets.download.transfer import fetch, list_article
from rankshift.errors import InputError, StageError
from rankshift.files import link, write_text

SOURCE_FILE = "SOURCE.txt"


def install(dataset: PublicDataset, folder: Path, clips: bool = False) -> bool:
    """Downloads the parts that `folder` lacks, and returns whether there were any."""
    folder = folder.resolve()
    if not _is_empty(folder) and not _is_installed(folder, dataset):
        raise InputError(
            f"{folder} already holds something else, which was left alone\n"
            "  Test it with `rankshift data check`, or choose another folder with --dir."
        )
    wanted = [part for part in dataset.parts if clips or not part.clips]
    parts = [part for part in wanted if not (folder / part.folder).exists()]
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


def _is_empty(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _is_installed(folder: Path, dataset: PublicDataset) -> bool:
    source_file = folder / SOURCE_FILE
    return source_file.is_file() and source_file.read_bytes().startswith(
        f"{dataset.title}\n".encode()
    )


def _fetch_and_move(
    dataset: PublicDataset, parts: list[DownloadPart], work: Path, folder: Path
) -> None:
    # Every list first, so that a changed article shows before hours of downloading.
    files = [
        (part.folder, file)
        for part in parts
        for file in (list_article(part.source) if isinstance(part.source, Article) else part.source)
    ]
    fetched = [(subfolder, fetch(file, work / "files" / subfolder)) for subfolder, file in files]
    staged = work / "unpacked"
    shutil.rmtree(staged, ignore_errors=True)
    try:
        for subfolder, path in fetched:
            _unpack_or_link(path, staged / subfolder)
        write_text(staged / SOURCE_FILE, credit(dataset) + "\n")
        if _is_empty(folder):
            if folder.exists():
                folder.rmdir()
            staged.rename(folder)
        else:
            for part in parts:
                (staged / part.folder).rename(folder / part.folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _unpack_or_link(path: Path, subfolder: Path) -> None:
    if not is_archive(path):
        link(path, subfolder / path.name)
        return
    try:
        unpack(path, subfolder)
        for inner in sorted(filter(is_archive, subfolder.rglob("*"))):
            if inner.is_file():
                # Its files may lie loose, and its name be their class.
                unpack(inner, inner.with_name(inner.stem.removesuffix(".tar")))
                inner.unlink()
    except InputError:
        path.unlink()  # or the next run would fail on the same bytes
        raise
