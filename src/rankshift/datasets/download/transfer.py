"""One file over HTTP, resumed after a break and checked before it gets its name."""

import hashlib
import json
import re
import time
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from rankshift import __version__
from rankshift.datasets.catalog import Article, RemoteFile
from rankshift.datasets.download.archives import check_space
from rankshift.errors import StageError
from rankshift.progress import progress, say

TIMEOUT_SECONDS = 60
PAUSES_SECONDS = (1.0, 2.0, 5.0, 15.0)  # between attempts that got no further
HEADERS = {"User-Agent": f"rankshift/{__version__}"}


class BrokenOff(Exception):
    """The transfer failed in a way that another attempt may get past."""


def list_article(article: Article) -> tuple[RemoteFile, ...]:
    try:
        with urlopen(Request(article.url, headers=HEADERS), timeout=TIMEOUT_SECONDS) as response:
            listed = json.loads(response.read(10_000_000))
        files = tuple(
            RemoteFile(
                file["name"],
                file["download_url"],
                f"md5:{file['computed_md5']}" if file.get("computed_md5") else None,
            )
            for file in listed
            if re.fullmatch(article.pattern, file["name"], re.IGNORECASE)
        )
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise StageError(
            f"{article.url} gave no list of files ({error})\n"
            "  Check the connection, and run the command again."
        ) from None
    if not files or not all(
        re.fullmatch(r"[^./\\:][^/\\:]*", file.name) and file.url.startswith(("https:", "http:"))
        for file in files
    ):
        raise StageError(
            f"{article.url} does not list the expected files ({article.pattern})\n"
            "  Fetch the dataset by hand; `rankshift data check` tells whether it is complete."
        )
    return files


def fetch(file: RemoteFile, folder: Path) -> Path:
    whole = folder / file.name
    if whole.exists():
        return whole
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{file.name}.part"
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while True:
        try:
            _continue(file, partial)
            break
        except BrokenOff as error:
            size = partial.stat().st_size
            failures = 0 if size > furthest else failures + 1
            furthest = max(furthest, size)
            if failures > len(PAUSES_SECONDS):
                raise StageError(
                    f"{file.url} broke off after {size:,} bytes of {file.name}: {error}\n"
                    "  Check the connection, and run the command again; it resumes there."
                ) from None
            say(f"{file.name}: {error}; trying again")
            time.sleep(PAUSES_SECONDS[failures - 1] if failures else 0)
    _verify(file, partial)
    return partial.replace(whole)


def _continue(file: RemoteFile, partial: Path) -> None:
    # With the server's own mark of the file's version, parts of two versions are never joined.
    version = partial.with_suffix(".version")
    mark = version.read_text("latin-1") if version.exists() else ""
    have = partial.stat().st_size
    headers = {**HEADERS, **({"Range": f"bytes={have}-"} if have else {})}
    if have and mark:
        headers["If-Range"] = mark
    try:
        response = urlopen(Request(file.url, headers=headers), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        with error:
            return _refused(file, partial, error)
    except (OSError, HTTPException) as error:
        raise BrokenOff(getattr(error, "reason", error)) from None
    with response:
        if response.status not in (200, 206) or response.headers.get_content_type() == "text/html":
            raise StageError(
                f"{file.url} sent a web page instead of {file.name}\n"
                "  Sign in to your network if it asks, or fetch the file with a browser."
            )
        tag = response.headers.get("ETag", "")
        now = response.headers.get("Last-Modified", "") if tag[:2] in ("", "W/") else tag
        total = int(response.headers.get("Content-Length", 0))
        if response.status == 206:
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if not span or int(span[1]) != have or (mark and now and now != mark):
                partial.write_bytes(b"")
                raise BrokenOff("the server's file no longer fits the part fetched")
            total = int(span[2])
        else:
            have = 0
            partial.write_bytes(b"")
        version.write_text(now, "latin-1")
        check_space(partial.parent, total - have, file.name)
        return _receive(response, partial, have, total)


def _refused(file: RemoteFile, partial: Path, error: HTTPError) -> None:
    if error.code == 416:  # Asked for bytes past the end.
        if error.headers.get("Content-Range") == f"bytes */{partial.stat().st_size}":
            return
        partial.write_bytes(b"")
    if error.code in (408, 416, 429) or error.code >= 500:
        raise BrokenOff(error) from None
    raise StageError(
        f"{file.url} refused {file.name}: {error}\n"
        "  It may have moved. Fetch the dataset by hand, and run `rankshift data check`."
    ) from None


def _receive(response: HTTPResponse, partial: Path, have: int, total: int) -> None:
    say(f"fetching {partial.stem}" + (f", {(total - have) / 1e6:,.1f} MB" if total else ""))
    with partial.open("ab") as stream, progress(partial.stem, total - have) as advance:
        while True:
            try:
                block = response.read1(1 << 20)
            except (OSError, HTTPException) as error:
                raise BrokenOff(error) from None
            if not block:
                break
            have += stream.write(block)
            advance(len(block))
    if have < total:
        raise BrokenOff("the connection closed early")


def _verify(file: RemoteFile, partial: Path) -> None:
    if file.checksum is None:
        say(f"{file.name} has no published checksum")
        return
    algorithm, _, expected = file.checksum.partition(":")
    with partial.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    if digest.hexdigest() != expected:
        partial.unlink()
        raise StageError(
            f"{file.name} from {file.url} has the {algorithm} checksum {digest.hexdigest()}, "
            f"not {expected}, and was deleted\n"
            "  Run the command again. If that fails too, the published file has changed."
        )
