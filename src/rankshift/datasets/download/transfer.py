"""One file over HTTP, resumed after a break and checked before it gets its final name."""

import hashlib
import json
import re
import ssl
import time
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from rankshift import __version__
from rankshift.datasets.catalog import Article, RemoteFile
from rankshift.datasets.download.archives import check_space
from rankshift.errors import StageError
from rankshift.progress import progress, say

TIMEOUT_SECONDS = 60
PAUSES_SECONDS = (1.0, 2.0, 5.0, 15.0)  # between attempts that got no further
HEADERS = {"User-Agent": f"rankshift/{__version__}"}


class TransferInterrupted(Exception):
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
        by_hand = "fetch and unpack the dataset by hand, and test it with `rankshift data check`"
        _refuse_certificate(error, article.url, by_hand)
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
    complete = folder / file.name
    if complete.exists():
        _verify(file, complete)  # it may have been put there by hand
        return complete
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{file.name}.part"
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while True:
        try:
            _resume(file, partial)
            break
        except TransferInterrupted as error:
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
    return partial.replace(complete)


def _resume(file: RemoteFile, partial: Path) -> None:
    # With the server's ETag or date, parts of two versions are never joined.
    version_file = partial.with_suffix(".version")
    stored_version = version_file.read_text("latin-1") if version_file.exists() else ""
    offset = partial.stat().st_size
    headers = {**HEADERS, **({"Range": f"bytes={offset}-"} if offset else {})}
    if offset and stored_version:
        headers["If-Range"] = stored_version
    try:
        response = urlopen(Request(file.url, headers=headers), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        with error:
            return _refused(file, partial, error)
    except (OSError, HTTPException) as error:
        saved = partial.with_suffix("")
        by_hand = f"fetch that address with a browser, save it as {saved}, and run this again"
        _refuse_certificate(error, file.url, by_hand)
        raise TransferInterrupted(getattr(error, "reason", error)) from None
    with response:
        if response.status not in (200, 206) or response.headers.get_content_type() == "text/html":
            raise StageError(
                f"{file.url} sent a web page instead of {file.name}\n"
                "  Sign in to your network if it asks, or fetch the file with a browser."
            )
        tag = response.headers.get("ETag", "")
        server_version = response.headers.get("Last-Modified", "") if tag[:2] in ("", "W/") else tag
        total = int(response.headers.get("Content-Length", 0))
        if response.status == 206:
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            has_changed = stored_version and server_version and server_version != stored_version
            if not span or int(span[1]) != offset or has_changed:
                partial.write_bytes(b"")
                raise TransferInterrupted("the server's file no longer fits the part fetched")
            total = int(span[2])
        else:
            offset = 0
            partial.write_bytes(b"")
        version_file.write_text(server_version, "latin-1")
        check_space(partial.parent, total - offset, file.name)
        return _receive(response, partial, offset, total)


def _refuse_certificate(error: Exception, url: str, by_hand: str) -> None:
    """Raises StageError if `error` is about a certificate, which no other attempt would mend."""
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        raise StageError(
            f"{url}: the server's certificate can't be verified: {cause.verify_message}\n"
            "  If your network inspects connections, set SSL_CERT_FILE to its authority's "
            f"certificate.\n  Or {by_hand}."
        ) from None


def _refused(file: RemoteFile, partial: Path, error: HTTPError) -> None:
    if error.code == 416:  # Asked for bytes past the end.
        if error.headers.get("Content-Range") == f"bytes */{partial.stat().st_size}":
            return
        partial.write_bytes(b"")
    if error.code in (408, 416, 429) or error.code >= 500:
        raise TransferInterrupted(error) from None
    raise StageError(
        f"{file.url} refused {file.name}: {error}\n"
        "  It may have moved. Fetch the dataset by hand, and run `rankshift data check`."
    ) from None


def _receive(response: HTTPResponse, partial: Path, offset: int, total: int) -> None:
    say(f"fetching {partial.stem}" + (f", {(total - offset) / 1e6:,.1f} MB" if total else ""))
    with partial.open("ab") as stream, progress(partial.stem, total - offset) as advance:
        while True:
            try:
                block = response.read1(1 << 20)
            except (OSError, HTTPException) as error:
                raise TransferInterrupted(error) from None
            if not block:
                break
            offset += stream.write(block)
            advance(len(block))
    if offset < total:
        raise TransferInterrupted("the connection closed early")


def _verify(file: RemoteFile, path: Path) -> None:
    if file.checksum is None:
        say(f"{file.name} has no published checksum")
        return
    algorithm, _, expected = file.checksum.partition(":")
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    if digest.hexdigest() != expected:
        path.unlink()
        raise StageError(
            f"{file.name} from {file.url} has the {algorithm} checksum {digest.hexdigest()}, "
            f"not {expected}, and was deleted\n"
            "  Run the command again. If that fails too, the published file has changed."
        )
