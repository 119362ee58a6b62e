import gzip
import io
import shutil
import tarfile
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from rankshift.datasets.download.archives import unpack
from rankshift.errors import InputError, StageError

CONTENT = np.random.default_rng(0).bytes(30_000)


def tar_bytes():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        folder, file = tarfile.TarInfo("./"), tarfile.TarInfo("./x/file")
        folder.type, file.size, file.mode = tarfile.DIRTYPE, len(CONTENT), 0
        archive.addfile(folder)
        archive.addfile(file, io.BytesIO(CONTENT))
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_a_tar_gz_is_unpacked_even_if_it_is_not_compressed(tmp_path, compress):
    (tmp_path / "a.tar.gz").write_bytes(compress(tar_bytes()))
    unpack(tmp_path / "a.tar.gz", tmp_path / "out")
    assert (tmp_path / "out/x/file").read_bytes() == CONTENT


def test_backslashes_in_a_zip_separate_folders(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("x\\", b"")
        archive.writestr("x\\file", CONTENT)
    unpack(tmp_path / "a.zip", tmp_path / "out")
    assert (tmp_path / "out/x/file").read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
@pytest.mark.parametrize("damage", ["empty", "text", "cut", "altered"])
def test_a_damaged_archive_is_refused_in_two_lines(tmp_path, name, damage):
    path = tmp_path / name
    if name == "a.zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("file", CONTENT)
    else:
        path.write_bytes(gzip.compress(tar_bytes()))
    content = path.read_bytes()
    altered = content[:20_000] + bytes([content[20_000] ^ 1]) + content[20_001:]
    damaged = {"empty": b"", "text": b"text" * 999, "cut": content[:20_000], "altered": altered}
    path.write_bytes(damaged[damage])
    with pytest.raises(InputError, match=f"^{name} is cut off or damaged .*\n.*again.$"):
        unpack(path, tmp_path / "out")


def test_the_unpacked_size_must_fit_the_disk(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("file", bytes(3_000_000))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    with pytest.raises(StageError, match="needs 3 MB"):
        unpack(tmp_path / "a.zip", tmp_path / "out")
