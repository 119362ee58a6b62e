import hashlib
import os
import warnings

import numpy as np
import pytest
from PIL import Image

from rankshift.errors import InputError
from rankshift.readers import hashes
from rankshift.readers.hashes import hash_files
from rankshift.readers.images import list_images, open_image

COLOUR = (200, 100, 50)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def plain(mode):
    return Image.new("RGB", (24, 16), COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("a.JPG", plain("RGB"), COLOUR),
        ("a.bmp", plain("RGB"), COLOUR),
        ("palette.png", plain("P"), COLOUR),
        ("cmyk.jpg", plain("CMYK"), COLOUR),
        ("cmyk.tif", plain("CMYK"), COLOUR),
        ("opaque.png", plain("RGBA"), COLOUR),
        ("half.png", Image.new("RGBA", (24, 16), (*COLOUR, 128)), (100, 50, 25)),
        ("grey.png", Image.new("L", (24, 16), 90), (90,) * 3),
        ("grey-alpha.png", Image.new("LA", (24, 16), (90, 255)), (90,) * 3),
        ("bilevel.tif", Image.new("1", (24, 16), 1), (255,) * 3),
        ("deep.png", Image.new("I;16", (24, 16), 90 * 257), (90,) * 3),
        ("deep.tif", Image.new("I;16", (24, 16), 90 * 257), (90,) * 3),
        ("big-endian.tif", Image.fromarray(np.full((16, 24), 23040, ">u2")), (90,) * 3),
    ],
)
def test_every_usual_kind_of_image_keeps_its_colour(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    opened = open_image(tmp_path / name)
    assert (opened.mode, opened.size) == ("RGB", (24, 16))
    assert opened.getpixel((5, 5)) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn clockwise, which takes the left to the top.
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}", exif=exif)
    np.testing.assert_allclose(open_image(tmp_path / f"a.{suffix}"), np.rot90(pixels, -1), atol=3)


def test_a_draft_is_never_smaller_than_asked(tmp_path):
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg")
    assert open_image(tmp_path / "a.jpg", min_size=101).size == (400, 200)


@pytest.mark.parametrize("min_size", [None, 1])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp"])
def test_a_truncated_image_is_refused_by_name(tmp_path, suffix, min_size):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(NOISE).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=path.name):
        open_image(path, min_size)


def test_what_has_no_single_meaning_is_refused_by_name(tmp_path):
    Image.new("F", (8, 8), 0.5).save(tmp_path / "float.tif")
    plain("RGB").save(tmp_path / "pages.tif", save_all=True, append_images=[plain("RGB")])
    plain("RGB").save(tmp_path / "postscript.jpg", "EPS")
    (tmp_path / "empty.png").touch()
    for name in ("float.tif", "pages.tif", "postscript.jpg", "empty.png", "absent.png"):
        with pytest.raises(InputError, match=name):
            open_image(tmp_path / name)


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_too_many_pixels_are_refused_whatever_the_warning_filters(tmp_path, action):
    Image.new("1", (10_000, 9_000)).save(tmp_path / "a.png")
    with warnings.catch_warnings(action=action), pytest.raises(InputError, match="Scale it down"):
        open_image(tmp_path / "a.png")


def test_listing_skips_litter_and_follows_links_but_not_circles(tmp_path):
    for name in ("in/a/1.PNG", "in/a/._1.PNG", "in/__MACOSX/2.jpg", "in/a/x.txt", "out/3.jpeg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/b").symlink_to(tmp_path / "out")
    (tmp_path / "in/a/circle").symlink_to(tmp_path / "in")
    assert list_images(tmp_path / "in") == [tmp_path / "in/a/1.PNG", tmp_path / "in/b/3.jpeg"]


def test_a_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    path = tmp_path / "a"
    path.write_bytes(b"one")
    os.utime(path, (1, 1))
    expected = [hashlib.sha256(b"one").hexdigest()]
    assert hash_files([path], tmp_path / "cache") == expected
    with monkeypatch.context() as patch:
        patch.delattr(hashes, "file_hash")
        assert hash_files([path], tmp_path / "cache") == expected
    path.write_bytes(b"two")
    assert hash_files([path], tmp_path / "cache") == [hashlib.sha256(b"two").hexdigest()]


def test_a_damaged_cache_is_replaced(tmp_path):
    (tmp_path / hashes.CACHE_FILE).write_text("no database" * 99)
    (tmp_path / "a").touch()
    assert hash_files([tmp_path / "a"], tmp_path) == [hashlib.sha256().hexdigest()]
    assert (tmp_path / hashes.CACHE_FILE).read_bytes().startswith(b"SQLite")
