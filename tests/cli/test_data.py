"""`rankshift data`, against a server on loopback that can fail in many ways."""

import hashlib
import io
import json
import re
import ssl
import stat
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import layouts

from rankshift.cli.main import main
from rankshift.datasets.catalog import CATALOG, Article, DownloadPart, PublicDataset, RemoteFile
from rankshift.datasets.download import transfer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked else 0
        server.requests.append((self.path, start))
        if self.path.startswith("/moved/"):
            return self.reply(302, b"", {"Location": self.path.removeprefix("/moved")})
        if self.path not in server.files:
            return self.reply(404, b"", {})
        content = server.files[self.path]
        plan = server.failures.get(self.path) or [None]
        failure = plan.pop(0)
        tag = f'"{hashlib.md5(content).hexdigest()}"'
        if failure == "busy":
            return self.reply(503, b"", {})
        if failure == "login":
            return self.reply(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
        if asked and server.resumes and self.headers.get("If-Range", tag) == tag:
            span = {
                "ETag": tag,
                "Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}",
            }
            return self.reply(206, content[start:], span, failure)
        return self.reply(200, content, {"ETag": tag}, failure)

    def reply(self, status, body, headers, cut_after=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_after])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_addresses(monkeypatch, tmp_path):
    """Empties the catalog of addresses, so that no test here can ask for a real one."""
    for name, dataset in CATALOG.items():
        monkeypatch.setitem(CATALOG, name, replace(dataset, parts=()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "PAUSES_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.files, served.failures, served.requests, served.resumes = {}, {}, [], True
        served.url = f"http://127.0.0.1:{served.server_port}"
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type, member.linkname = len(content), kind, ".."
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def offer(server, monkeypatch):
    def publish(archive, *parts, checksum=True, items=None):
        server.files["/a.zip"] = archive
        digest = f"sha256:{hashlib.sha256(archive).hexdigest()}" if checksum else None
        images = DownloadPart("images", (RemoteFile("a.zip", f"{server.url}/moved/a.zip", digest),))
        dataset = PublicDataset(
            "Toy", "Be kind.", "The toy paper.", (images, *parts), "", items or {}
        )
        monkeypatch.setitem(CATALOG, "kvasir-capsule", dataset)

    return publish


CONTENT = b"".join(hashlib.sha256(bytes([number])).digest() for number in range(200))
ARCHIVE = zipped({"x/file": CONTENT})


def run(*arguments):
    return CliRunner().invoke(main, ["data", *arguments], catch_exceptions=False)


def get(*options):
    return run("get", "kvasir-capsule", *options)


def starts(server):
    return [start for path, start in server.requests if path == "/a.zip"]


def fetched(tmp_path):
    return (tmp_path / "data/kvasir-capsule/images/x/file").read_bytes()


@pytest.mark.slow
def test_a_dataset_in_nested_archives_is_fetched_and_passes_the_check(server, offer, tmp_path):
    origin = layouts.kvasir_capsule(tmp_path / "origin")
    classes = {
        f"labelled_images/{home.name}.tar.gz": tarred(
            {f"{home.name}/{path.name}": path.read_bytes() for path in home.iterdir()}
        )
        for home in (origin / "labelled_images").iterdir()
    }
    listing = [{"name": "videos.zip", "download_url": f"{server.url}/absent"}]
    for path in (origin / "official_splits").iterdir():
        server.files[f"/{path.name}"] = path.read_bytes()
        digest = hashlib.md5(path.read_bytes()).hexdigest()
        url = f"{server.url}/{path.name}"
        listing.append({"name": path.name, "download_url": url, "computed_md5": digest})
    server.files["/article"] = json.dumps(listing).encode()
    splits = DownloadPart("official_splits", Article(f"{server.url}/article", r".*\.csv"))
    offer(zipped(classes), splits, items={"image": {"split_0": 33, "split_1": 33}})

    result = get()
    assert result.exit_code == 0
    assert "Terms: Be kind.\nCite: The toy paper." in result.stdout
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["kvasir-capsule"]
    assert not list((tmp_path / "data").rglob("*.gz"))

    checked = run("check", "kvasir-capsule")
    assert checked.exit_code == 0
    assert re.search(r"Blood - fresh +3 +3 +6\n", checked.stdout)
    assert re.search(r"number of groups +3 +3 +6\n", checked.stdout)

    lost = next((tmp_path / "data").rglob("*.jpg"))
    lost.unlink()
    checked = run("check", "kvasir-capsule")
    assert checked.exit_code == 1
    assert f"{lost.name} does not exist" in checked.stderr


@pytest.mark.slow
def test_a_transfer_that_breaks_off_goes_on_where_it_stopped(server, offer, tmp_path):
    offer(ARCHIVE)
    server.failures["/a.zip"] = [1000, "busy", 500, 500, 500]
    assert get().exit_code == 0
    assert starts(server) == [0, 1000, 1000, 1500, 2000, 2500]
    assert fetched(tmp_path) == CONTENT


@pytest.mark.slow
def test_a_failed_run_leaves_no_dataset_and_the_next_resumes(server, offer, tmp_path):
    offer(ARCHIVE)
    server.failures["/a.zip"] = [1000, 0, 0, 0]
    result = get()
    assert result.exit_code == 1
    assert "broke off after 1,000 bytes" in result.stderr
    assert not (tmp_path / "data/kvasir-capsule").exists()
    assert get().exit_code == 0
    assert starts(server)[-1] == 1000
    assert fetched(tmp_path) == CONTENT


@pytest.mark.slow
def test_a_server_that_cannot_resume_starts_again(server, offer, tmp_path):
    offer(ARCHIVE, checksum=False)
    server.resumes, server.failures["/a.zip"] = False, [1000]
    assert get().exit_code == 0
    assert fetched(tmp_path) == CONTENT


@pytest.mark.slow
def test_parts_of_two_versions_are_not_joined(server, offer, tmp_path):
    offer(ARCHIVE, checksum=False)
    server.failures["/a.zip"] = [1000, 0, 0, 0]
    assert get().exit_code == 1
    server.files["/a.zip"] = zipped({"x/file": CONTENT[::-1]})
    assert get().exit_code == 0
    assert fetched(tmp_path) == CONTENT[::-1]


@pytest.mark.parametrize(("checksum", "cause"), [(True, "checksum"), (False, "damaged")])
@pytest.mark.slow
def test_an_altered_download_is_refused_and_not_reused(server, offer, tmp_path, checksum, cause):
    offer(ARCHIVE, checksum=checksum)
    server.files["/a.zip"] = ARCHIVE[:3000] + b"!" + ARCHIVE[3001:]
    result = get()
    assert result.exit_code != 0
    assert re.search(f"error: a.zip .*{cause}", result.stderr)
    assert not (tmp_path / "data/kvasir-capsule").exists()
    server.files["/a.zip"] = ARCHIVE
    assert get().exit_code == 0


@pytest.mark.slow
def test_a_login_page_or_a_missing_file_is_named(server, offer):
    offer(ARCHIVE)
    server.failures["/a.zip"] = ["login"]
    assert "sent a web page instead of a.zip" in get().stderr
    del server.files["/a.zip"]
    assert "404" in get().stderr


@pytest.mark.parametrize(
    "kind",
    [
        "up",
        "up on Windows",
        "absolute",
        "link",
        "huge",
        "up inside",
        "absolute inside",
        "link inside",
        "huge inside",
    ],
)
@pytest.mark.slow
def test_an_unsafe_archive_leaves_nothing(offer, tmp_path, kind):
    link = zipfile.ZipInfo("escaped")
    link.external_attr = stat.S_IFLNK << 16
    members = {
        "up": lambda: {"../../../escaped": b"x"},
        "up on Windows": lambda: {"..\\..\\..\\escaped": b"x"},
        "absolute": lambda: {f"{tmp_path}/escaped": b"x"},
        "up inside": lambda: {"b.tar.gz": tarred({"../../../../escaped": b"x"})},
        "link inside": lambda: {"b.tar.gz": tarred({"escaped": b""}, tarfile.SYMTYPE)},
        "link": lambda: {link: b".."},
        "absolute inside": lambda: {"b.tar.gz": tarred({f"{tmp_path}/escaped": b"x"})},
        "huge inside": lambda: {"b.tar.gz": tarred({"escaped": bytes(60_000_000)})},
        "huge": lambda: {"escaped": bytes(60_000_000)},
    }[kind]()
    offer(zipped({"harmless": b"x", **members}))
    result = get()
    assert result.exit_code == 2
    assert "nothing of it was kept" in result.stderr
    assert not {"escaped", "harmless", "kvasir-capsule"} & {p.name for p in tmp_path.rglob("*")}


@pytest.mark.slow
def test_a_second_run_fetches_only_the_clips_that_are_asked_for(server, offer, tmp_path):
    server.files["/clips.zip"] = zipped({"c.mp4": b"clip"})
    offer(
        ARCHIVE,
        DownloadPart("clips", (RemoteFile("c.zip", f"{server.url}/clips.zip"),), clips=True),
    )
    assert "is now in there" in get("--dir", "there").stdout
    assert not (tmp_path / "there/clips").exists()
    server.requests.clear()
    assert "is already" in get("--dir", "there").stdout
    assert get("--dir", "there", "--clips").exit_code == 0
    assert server.requests == [("/clips.zip", 0)]
    assert (tmp_path / "there/clips/c.mp4").read_bytes() == b"clip"


@pytest.mark.slow
def test_a_folder_with_other_files_is_left_alone(server, offer, tmp_path):
    offer(ARCHIVE)
    (tmp_path / "mine").touch()
    assert get("--dir", ".").exit_code == 2
    assert server.requests == []


def test_galar_is_explained_and_an_unknown_name_corrected(tmp_path):
    assert "60383963" in run("get", "galar").stdout
    assert not list(tmp_path.iterdir())
    assert "Did you mean 'cv2024'" in run("get", "cv2025").stderr


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("galar", layouts.galar, "76 videos have no label file"),
        ("cv2024", layouts.cv2024, "test has 40 items, and the published dataset 4,385"),
    ],
)
def test_part_of_a_public_dataset_is_not_complete(tmp_path, name, write, cause):
    result = run("check", name, "--dir", str(write(tmp_path / "copy")))
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_studys_own_dataset_can_be_checked(tmp_path):
    layouts.cv2024_test(tmp_path, by_class=True)
    (tmp_path / "params.yaml").write_text("datasets: {own: {format: folders, path: Testing set}}")
    result = run("check", "own")
    assert result.exit_code == 0
    assert re.search(r"Worms +4\n", result.stdout)


@pytest.fixture
def untrusted(server, tmp_path, monkeypatch):
    """The server's files over TLS, with a certificate that nobody vouches for."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    monkeypatch.setattr("urllib.request._opener", None)
    return certificate


def test_a_bad_certificate_is_named_and_a_file_fetched_by_hand_is_checked(
    untrusted, server, offer, tmp_path
):
    offer(ARCHIVE)
    refused = get()
    assert refused.exit_code == 1
    assert "certificate can't be verified: self" in refused.stderr
    assert "trying again" not in refused.stderr
    assert server.requests == []

    by_hand = Path(re.search(r"save it as (.*), and run", refused.stderr)[1])
    by_hand.write_bytes(zipped({"x/file": b"something else"}))
    assert "checksum" in get().stderr
    by_hand.write_bytes(ARCHIVE)
    assert get().exit_code == 0
    assert fetched(tmp_path) == CONTENT


def test_a_list_of_files_needs_a_trusted_certificate_too(untrusted, server, offer, monkeypatch):
    listing = [{"name": "a.csv", "download_url": f"{server.url}/a.csv"}]
    server.files |= {"/article": json.dumps(listing).encode(), "/a.csv": b"a"}
    offer(ARCHIVE, DownloadPart("tables", Article(f"{server.url}/article", r".*\.csv")))
    assert "/article: the server's certificate can't be verified" in get().stderr
    monkeypatch.setenv("SSL_CERT_FILE", str(untrusted))  # as the message advises
    monkeypatch.setattr("urllib.request._opener", None)  # which may keep its first context
    assert get().exit_code == 0
