import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image
from support.training_jobs import draw_images, media_of

from rankshift.errors import InputError
from rankshift.readers import array_cache
from rankshift.readers.array_cache import ArrayCache, cache_folder, unused_cache_files
from rankshift.training.images.frames import cached_frames
from rankshift.training.images.preprocessing import Resizing


class Numbers:
    """A store whose row for "7" is full of sevens, and which notes what it computes."""

    def __init__(self, cache, size=4):
        self.store = ArrayCache(cache_folder(cache, "frames", size), (5,), np.uint8)
        self.computed = []

    def compute(self, keys):
        self.computed += keys
        time.sleep(0.01)
        return (np.full(5, int(key)) for key in keys)

    def get(self, keys):
        return self.store.load(list(keys), self.compute, "test").take(range(len(keys))).tolist()

    def shards(self):
        return sorted(self.store.folder.glob("*.rows"))


def expected(keys):
    return [[int(key)] * 5 for key in keys]


def test_each_row_is_computed_once_and_comes_in_the_order_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(array_cache, "SHARD_ROWS", 2)
    numbers = Numbers(tmp_path)
    for keys in ("31213", "5432", "15"):
        assert numbers.get(keys) == expected(keys)
    assert numbers.computed == list("31254")


def test_a_row_that_cannot_be_computed_is_left_out_and_tried_again(tmp_path):
    numbers = Numbers(tmp_path)
    assert numbers.store.load(["2"], lambda keys: [None], "test").hashes == []
    assert numbers.shards() == []
    cached = numbers.store.load(list("123"), lambda keys: [[1] * 5, None, [3] * 5], "test")
    assert (cached.hashes, cached.take([0, 1]).tolist()) == (["1", "3"], expected("13"))
    assert numbers.get("123") == expected("123")
    assert numbers.computed == ["2"]


def test_readers_at_once_share_the_work(tmp_path):
    numbers = Numbers(tmp_path)
    asked = ["123", "234", "345", "123"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(numbers.get, asked)) == [expected(keys) for keys in asked]
    assert sorted(numbers.computed) == list("12345")


@pytest.mark.slow
def test_no_flipped_bit_or_cut_gives_a_wrong_row(tmp_path, capsys):
    numbers = Numbers(tmp_path)
    numbers.get("23")
    content = numbers.shards()[0].read_bytes()
    flipped = [content[:n] + bytes([byte ^ 1]) + content[n + 1 :] for n, byte in enumerate(content)]
    for damaged in flipped + [content[:n] for n in (0, 3, 10, len(content) - 1)]:
        for shard in numbers.shards():
            shard.unlink()
        (numbers.store.folder / "a.rows").write_bytes(damaged)
        assert numbers.get("23") == expected("23")
    assert "is damaged, and is rebuilt" in capsys.readouterr().err


def test_unused_lists_only_what_nothing_needs(tmp_path):
    numbers, larger = Numbers(tmp_path), Numbers(tmp_path, 8)
    numbers.get("34")
    [idle] = numbers.shards()
    numbers.get("12")
    larger.get("1")
    damaged, old, fresh = (
        numbers.store.folder / name for name in ("x.rows", ".1.partial.rows", ".2.partial.rows")
    )
    for path in (damaged, old, fresh):
        path.write_bytes(b"half")
    os.utime(old, (0, 0))
    assert set(unused_cache_files(tmp_path, {"1"})) == {idle, damaged, old}
    assert set(unused_cache_files(tmp_path, {"1"}, sizes={4})) == {
        idle,
        damaged,
        old,
        *larger.shards(),
    }
    assert unused_cache_files(tmp_path / "absent", set()) == []


def test_cached_frames_are_pillows_lanczos_and_outlive_their_files(tmp_path):
    media = draw_images(tmp_path / "images", (2, 1, 0)).media
    resized = [np.asarray(Image.open(p).resize((20, 20), Image.LANCZOS)) for p in media.paths]
    cached_frames(media, Resizing(20), tmp_path)
    media.paths[0].unlink()
    assert np.array_equal(cached_frames(media, Resizing(20), tmp_path).take([0, 1, 2]), resized)


def test_a_changed_or_broken_image_is_named_and_never_cached(tmp_path):
    media = draw_images(tmp_path / "images", (2, 0, 0)).media
    media.paths[1].write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"red-1\.png has changed"):
        cached_frames(media, Resizing(20), tmp_path)
    with pytest.raises(InputError, match=r"red-1\.png is not a readable"):
        cached_frames(media_of(media.paths), Resizing(20), tmp_path)
    assert not list(tmp_path.rglob("*.rows"))


def test_more_shards_can_be_read_than_files_can_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr(array_cache, "SHARD_ROWS", 1)
    store, keys = ArrayCache(tmp_path, (5,), np.int64), [str(number) for number in range(300)]
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 256, before[1]))
    try:
        cached = store.load(keys, expected, "test")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    for shard in tmp_path.glob("*.rows"):
        shard.unlink()  # as `rankshift clean` may, in another process
    assert cached.take(range(300)).tolist() == expected(keys)
