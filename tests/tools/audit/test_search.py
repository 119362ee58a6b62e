import numpy as np
import pytest
from PIL import Image
from support.alterations import ALTERATIONS, altered_thumbnails, bordered, real_frames, texture

from rankshift.datasets.demo import draw_demo
from rankshift.tools.audit.detail import ORIENTATIONS, SIZE, describe, orient
from rankshift.tools.audit.search import closest
from rankshift.tools.audit.signatures import thumbnail


def details(images):
    return describe(np.stack([image.convert("L").resize((SIZE, SIZE)) for image in images]))


@pytest.fixture(scope="module")
def frames():
    return [bordered(texture(seed)) for seed in range(40)]


@pytest.fixture(scope="module")
def real(reference_data):
    """The half of the frames that no setting was chosen on, and how many are Kvasir's."""
    kvasir, see_ai = real_frames(reference_data, odd=True)
    paths = kvasir + see_ai
    return paths, describe(np.stack([thumbnail(path) for path in paths])), len(kvasir)


@pytest.mark.parametrize("alter", ALTERATIONS)
def test_an_altered_copy_is_matched_with_its_original(frames, alter):
    rng = np.random.default_rng(0)
    nearest = closest(details(frames), details(alter(frame, rng) for frame in frames))
    assert nearest.copied.all()
    assert nearest.rows.tolist() == list(range(len(frames)))


@pytest.mark.parametrize("orientation", range(ORIENTATIONS))
def test_a_crop_is_found_in_any_orientation_whichever_side_has_it(frames, orientation):
    crops = (np.asarray(frame.crop((12, 0, 128, 122)).convert("L")) for frame in frames)
    cropped = details(Image.fromarray(orient(crop, orientation)) for crop in crops)
    assert closest(details(frames), cropped).copied.all()
    assert closest(cropped, details(frames)).copied.all()


@pytest.mark.parametrize("margin", [0, 0.08, 0.15, 0.28])
def test_a_shared_border_and_colour_make_no_match(margin):
    pictures = [bordered(texture(seed), margin) for seed in range(60)]
    assert not closest(details(pictures[:30]), details(pictures[30:])).copied.any()


@pytest.mark.parametrize("noise", [0, 1, 5])
@pytest.mark.parametrize("vignette", [0, 0.4])
def test_blank_frames_match_neither_each_other_nor_anything_else(frames, noise, vignette):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    earlier, later = frames[:5], frames[5:10]
    for level in (0, 3, 60, 61, 128, 129, 250, 255):
        grey = level * (1 - vignette * (x * x + y * y)) + rng.normal(0, noise, x.shape)
        image = Image.fromarray(grey.clip(0, 255).astype(np.uint8)).convert("RGB")
        (later if level % 2 else earlier).extend([image, bordered(image), bordered(image, 0.15)])
    assert not closest(details(earlier), details(later)).copied.any()


@pytest.mark.slow
def test_drawings_of_one_lesion_each_do_not_pass_for_copies(tmp_path):
    draw_demo(tmp_path, patients=6, frames=24)
    drawn = np.stack([thumbnail(path) for path in sorted(tmp_path.rglob("*.png"))])
    assert not closest(describe(drawn[:96]), describe(drawn[96:])).copied.any()


def test_a_single_earlier_picture_is_enough(frames):
    assert closest(details(frames[:1]), details(frames[:2])).copied.tolist() == [True, False]


@pytest.fixture(scope="module")
def share_found(real):
    """By alteration. One search serves all, since building the index takes most of the time."""
    paths, originals, _ = real
    copies = [altered_thumbnails(paths[::12], alter) for alter in ALTERATIONS]
    copied = closest(originals, describe(np.concatenate(copies))).copied
    return dict(zip(ALTERATIONS, copied.reshape(len(ALTERATIONS), -1).mean(axis=1), strict=True))


@pytest.mark.parametrize("alter", ALTERATIONS)
def test_98_percent_of_altered_real_frames_are_found(share_found, alter):
    assert share_found[alter] >= 0.98


def test_at_most_one_in_a_thousand_frames_of_another_hospital_is_flagged(real):
    paths, originals, count = real
    kvasir, see_ai = map(originals.take, np.split(np.arange(len(paths)), [count]))
    assert closest(kvasir, see_ai).copied.mean() <= 0.001
    assert closest(see_ai, kvasir).copied.mean() <= 0.001
