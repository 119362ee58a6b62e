from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.training_jobs import SMALL, media_of, run, write_clip

from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.readers.clips import check_clip
from rankshift.training.backbones import sequences
from rankshift.training.checkpoints.checkpoint import read_card
from rankshift.training.fit.job import Examples, Job, SequenceHead
from rankshift.training.images import decoding
from rankshift.training.images.decoding import read_window
from rankshift.training.inference.prediction import Classifier, predict

DIRECTIONS = ("left", "right")


def numbered(path, length, **options):
    """Each frame shows its number in eight black or white bars."""
    bits = np.unpackbits(np.arange(length, dtype=np.uint8)[:, None], axis=1)
    frames = np.broadcast_to(bits.repeat(8, 1)[:, None, :, None] * 255, (length, 64, 64, 3))
    return write_clip(path, np.ascontiguousarray(frames), **options)


def numbers_in(window):
    return np.packbits(window.frames[:, 32, 4::8, 0] > 127, axis=1)[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "length", "window", "expected"),
    [
        ("a.mp4", 150, 23, range(64, 87)),
        ("a.mp4", 151, 23, range(64, 87)),
        ("a.mp4", 23, 23, range(23)),
        ("a.mp4", 150, 1, [75]),
        ("a.mp4", 150, 4, range(73, 77)),
        ("a.mp4", 3, 7, [0, 0, 0, 1, 2, 2, 2]),
        ("a.mkv", 150, 23, range(64, 87)),
        ("a.avi", 150, 23, range(64, 87)),
    ],
)
def test_the_window_is_centred(tmp_path, name, length, window, expected):
    found = read_window(numbered(tmp_path / name, length), window, 64)
    assert (numbers_in(found), found.clip_length) == (list(expected), length)


def test_every_window_is_right_where_frames_lean_on_the_previous_key_frame(tmp_path):
    path = numbered(tmp_path / "a.mp4", 60, options={"x264-params": "open-gop=1:b-adapt=0"})
    for half in range(15):
        assert numbers_in(read_window(path, 2 * half + 1, 64)) == list(range(30 - half, 31 + half))


def test_only_the_frames_near_the_window_are_decoded(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(decoding, "count", lambda: (decoded.append(n) or n for n in range(999)))
    read_window(numbered(tmp_path / "a.mp4", 150), 23, 64)
    assert 23 <= len(decoded) <= 23 + 12


@pytest.mark.parametrize("index_first", [False, True])
@pytest.mark.parametrize("damage", ["empty", "text", "cut", "blanked"])
def test_a_corrupt_clip_is_named(tmp_path, damage, index_first):
    flags = {"movflags": "faststart"} if index_first else {}
    noise = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    path = write_clip(tmp_path / "broken.mp4", noise, container_options=flags)
    content = path.read_bytes()
    half = len(content) // 2
    damaged = {
        "empty": b"",
        "text": b"ffconcat version 1.0\nfile other.mp4\n",
        "cut": content[: half + half // 2],
        "blanked": content[:half] + bytes(3000) + content[half + 3000 :],
    }
    path.write_bytes(damaged[damage])
    with pytest.raises(InputError, match=r"broken\.mp4 can't be read as a video"):
        read_window(path, 9, 32)


def moving_bars(folder, pairs, seed):
    """Clips in pairs, one the other played backwards, and their central frames."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    videos, stills = [], []
    for pair in range(pairs):
        scene = rng.integers(0, 60, (32, 32, 3), np.uint8)
        frames, centre = np.stack([scene] * 11), rng.integers(10, 18)
        for time, frame in enumerate(frames):
            frame[:, centre + 2 * (time - 5) :][:, :4] = 230
        for name, ordered in zip(DIRECTIONS, (frames[::-1], frames), strict=True):
            videos.append(write_clip(folder / f"{pair}-{name}.mp4", ordered))
            stills.append(folder / f"{pair}-{name}.png")
            Image.fromarray(read_window(videos[-1], 1, 32).frames[0]).save(stills[-1])
    return [Examples(media_of(paths), DIRECTIONS * pairs) for paths in (videos, stills)]


def accuracy(checkpoint, examples):
    chosen = predict(checkpoint, examples.media, None).argmax(1)
    return np.mean(np.array(DIRECTIONS)[chosen] == examples.labels)


@pytest.fixture(scope="module")
def motion(tmp_path_factory):
    """A job on clips, its folder, and unseen clips with their central frames."""
    folder = tmp_path_factory.mktemp("motion")
    videos, stills = moving_bars(folder / "train", 24, seed=0)
    recipe = Recipe(epochs=15, batch_size=8, lr=2e-3, precision="float32")
    encoder, _ = run(Job("frame", SMALL, recipe, 0, DIRECTIONS, stills), folder, "encoder")
    head = SequenceHead("gru", encoder, window=9, width=32)
    job = Job("clips", head, recipe, 0, DIRECTIONS, videos)
    return job, folder, *moving_bars(folder / "test", 25, seed=1)


def of_kind(job, kind, **recipe):
    network = replace(job.network, kind=kind)
    return replace(job, network=network, recipe=job.recipe.model_copy(update=recipe))


@pytest.mark.slow
def test_a_single_frame_does_not_show_the_motion(motion):
    job, _, videos, _ = motion
    assert accuracy(job.network.encoder, videos) <= 0.65


@pytest.mark.slow
def test_an_image_model_scores_a_clip_by_its_central_frame(motion, tmp_path):
    job, _, videos, stills = motion
    expected = predict(job.network.encoder, stills.media, None)
    contents = [path.read_bytes() for path in videos.media.paths]
    assert np.array_equal(predict(job.network.encoder, videos.media, tmp_path), expected)
    assert np.array_equal(Classifier.load(job.network.encoder).probabilities(contents), expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gru", "transformer"])
def test_a_sequence_model_learns_the_motion(motion, kind):
    job, folder, videos, _ = motion
    assert accuracy(run(of_kind(job, kind), folder, kind)[0], videos) >= 0.9


@pytest.mark.slow
def test_clips_are_embedded_once_for_all_heads_and_warmth_changes_no_byte(
    motion, tmp_path, monkeypatch
):
    job = of_kind(motion[0], "transformer", epochs=2)
    cold, _ = run(job, tmp_path, "cold")
    monkeypatch.setattr(sequences, "read_window", lambda *_: pytest.fail("decoded again"))
    gru, _ = run(of_kind(job, "gru"), tmp_path, "gru")
    predict(gru, job.train.media, tmp_path / "cache")
    with pytest.raises(ZeroDivisionError):
        run(job, tmp_path, "resumed", lambda _: 1 / 0)
    assert run(job, tmp_path, "resumed")[0].read_bytes() == cold.read_bytes()


@pytest.mark.slow
def test_a_sequence_checkpoint_holds_its_encoder(motion, tmp_path):
    job, _, videos, _ = motion
    copy = tmp_path / "encoder"
    copy.write_bytes(job.network.encoder.read_bytes())
    job = of_kind(replace(job, network=replace(job.network, encoder=copy)), "gru", epochs=1)
    checkpoint, _ = run(job, tmp_path)
    copy.unlink()
    assert read_card(checkpoint).media == "clip"
    found = Classifier.load(checkpoint).probabilities([p.read_bytes() for p in videos.media.paths])
    np.testing.assert_allclose(found, predict(checkpoint, videos.media, tmp_path), atol=1e-5)


@pytest.mark.slow
def test_short_clips_are_counted_also_when_the_cache_is_warm(motion, tmp_path):
    paths = [numbered(tmp_path / f"{length}.mp4", length) for length in (9, 4, 8, 30)]
    job = replace(motion[0], train=Examples(media_of(paths), DIRECTIONS * 2))
    for name in ("cold", "warm"):
        [warning] = run(of_kind(job, "gru", epochs=1), tmp_path, name)[1].warnings
        assert warning.startswith("2 of 4 clips have fewer than 9 frames")
        assert "4.mp4" in warning


def test_a_clip_whose_tags_are_not_utf8_is_read(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", [np.full((32, 32, 3), 90, np.uint8)] * 5)
    content = clip.read_bytes()
    assert b"Lavf" in content
    clip.write_bytes(content.replace(b"Lavf", b"L\xe4vf"))
    check_clip(clip)
    assert read_window(clip, 3, 32).clip_length == 5
