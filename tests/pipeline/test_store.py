import hashlib
import os

import pytest

from rankshift.pipeline.store import CellStore
from rankshift.pipeline.workspace import Workspace
from rankshift.readers import hashes

LONG_AGO = (10**18, 10**18)  # nanoseconds; the hash of a file that was just written is not cached


@pytest.fixture
def store(tmp_path):
    """Holds the finished cell "abc", whose checkpoint's hash is cached."""
    store = CellStore(Workspace(tmp_path, tmp_path))
    store.checkpoint("abc").parent.mkdir(parents=True)
    store.checkpoint("abc").write_bytes(b"weights")
    os.utime(store.checkpoint("abc"), ns=LONG_AGO)
    store.finish("abc", {})
    return store


def test_an_unchanged_checkpoint_is_not_read_again_under_any_name(store, tmp_path, monkeypatch):
    monkeypatch.delattr(hashes, "file_hash")
    later, expected = CellStore(store.workspace), hashlib.sha256(b"weights").hexdigest()
    assert later.record("abc")["checkpoint"] == expected
    later.link_checkpoint("abc", tmp_path / "linked")
    assert later.hash_of(tmp_path / "linked/checkpoint.safetensors") == expected


def test_a_damaged_checkpoint_is_noticed(store):
    store.checkpoint("abc").write_bytes(b"damaged")
    assert store.record("abc") is None


def test_a_checkpoint_replaced_by_one_of_the_same_size_and_time_is_noticed(store, tmp_path):
    (tmp_path / "other").write_bytes(b"replace")
    os.utime(tmp_path / "other", ns=LONG_AGO)
    (tmp_path / "other").replace(store.checkpoint("abc"))
    assert store.record("abc") is None


def test_the_store_has_no_cache_but_the_shared_one(store):
    assert [path.name for path in store.workspace.cache.iterdir()] == [hashes.CACHE_FILE]
