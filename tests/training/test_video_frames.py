"""Items that are frames of a video, on their way into the caches."""

import numpy as np
import pytest
from support.dicoms import write_dicom
from support.videos import LOSSLESS, numbered_frames, write_video

from rankshift.errors import InputError
from rankshift.readers import array_cache, frames
from rankshift.readers.references import frame_reference, reference_hash
from rankshift.tools.audit.signatures import load_signatures
from rankshift.training.fit.job import Media
from rankshift.training.images.decoding import read_frame, read_window
from rankshift.training.images.frames import cached_frames
from rankshift.training.images.preprocessing import Resizing


@pytest.fixture
def shuffled(tmp_path):
    """Every third frame of two videos, in the order of their hashes, and their pixels."""
    pixels = {}
    for name, count in (("a.mkv", 30), ("b.mkv", 20)):
        images = list(numbered_frames(count, 64, 64))
        write_video(tmp_path / name, images, **LOSSLESS)
        pixels |= {tmp_path / frame_reference(name, n): images[n] for n in range(0, count, 3)}
    paths = sorted(pixels, key=reference_hash)
    media = Media(tuple(paths), tuple(map(reference_hash, paths)))
    return media, np.stack([pixels[path] for path in paths])


@pytest.fixture
def passes(monkeypatch):
    started, read = [], frames.read_frames
    monkeypatch.setattr(array_cache, "SHARD_ROWS", 4)
    monkeypatch.setattr(frames, "read_frames", lambda f, n: started.append(f.name) or read(f, n))
    return started


def test_each_video_is_decoded_in_one_pass_and_only_once(shuffled, passes, tmp_path):
    media, expected = shuffled
    for _ in range(2):
        cached = cached_frames(media, Resizing(64), tmp_path / "cache")
        assert np.array_equal(cached.take(range(len(media))), expected)
        assert passes == ["a.mkv", "b.mkv"]


def test_so_it_is_for_the_audit(shuffled, passes, tmp_path):
    files = dict(zip(shuffled[0].hashes, map(str, shuffled[0].paths), strict=True))
    assert len(load_signatures(files, tmp_path / "cache").images.rows) == len(files)
    assert passes == ["a.mkv", "b.mkv"]


def test_a_video_that_has_changed_is_not_cached_under_its_old_hash(shuffled, tmp_path):
    write_video(tmp_path / "b.mkv", list(numbered_frames(21, 64, 64))[1:], **LOSSLESS)
    with pytest.raises(InputError, match=r"b\.mkv#frame=0 has changed"):
        cached_frames(shuffled[0], Resizing(64), tmp_path / "cache")


def test_a_cine_serves_as_a_clip(tmp_path):
    pixels = np.stack(list(numbered_frames(3, 64, 64)))
    cine = write_dicom(tmp_path / "cine", pixels, frames=3)
    assert np.array_equal(read_frame(cine, 64), pixels[1])
    window = read_window(cine.read_bytes(), 4, 64)
    assert window.clip_length == 3 and np.array_equal(window.frames, pixels[[0, 0, 1, 2]])
