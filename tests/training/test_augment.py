import numpy as np
import pytest
import torch
from PIL import Image
from support.training_jobs import draw_images

from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.training.images.augment import augment
from rankshift.training.images.sheet import GAP, HEADER, save_sheet

COUNT = 4000
MARGIN = 0.03  # about four standard errors


def augmented(image, **recipe):
    images = image.expand(COUNT, -1, -1, -1).clone(memory_format=torch.channels_last)
    return augment(images, Recipe(**recipe), np.random.default_rng(0)).numpy()


def three_tones():
    """Three pixels of one hue: dark, mid and bright."""
    return (torch.tensor([0.5, 0.4, 0.3])[:, None] + torch.tensor([-0.1, 0, 0.1]))[:, None]


def test_flips_and_rotation_fire_independently_half_the_time():
    image = torch.zeros(3, 33, 33)
    image[:, 5:8, 25:28] = 1  # 10 px right of the centre, and 10 px above
    found = augmented(image, geometric=True)[:, 0].astype(float)
    offsets = np.arange(33) - 16
    x, y = (found.sum(axis) @ offsets / found.sum((1, 2)) for axis in (1, 2))
    degrees = np.degrees(np.arctan2(abs(y), abs(x))) - 45
    rotated = abs(degrees) > 1e-6
    combinations = np.bincount((x < 0) * 4 + (y > 0) * 2 + rotated) / COUNT
    np.testing.assert_allclose(combinations, 1 / 8, atol=MARGIN * 0.7)
    np.testing.assert_allclose([degrees.min(), degrees.max()], [-15, 15], atol=0.3)


@pytest.mark.parametrize(
    ("policy", "per_channel", "jitter", "dropped"),
    [
        ("none", 0, 0, 0),
        ("channel_affine", 0.5, 0, 0),
        ("color_jitter", 0, 0.5, 0),
        ("sparse_mix", 0.1, 0.1, 0.1),
    ],
)
def test_each_photometric_change_fires_at_its_rate(policy, per_channel, jitter, dropped):
    image = three_tones()
    found = augmented(image, photometric=policy)[:, :, 0]
    touched = (found != image[:, 0].numpy()).any((1, 2))
    black = (found == 0).all(2).sum(1)
    # Jitter stretches a grey step alike in all channels, and a gain per channel doesn't.
    uneven = np.ptp(found[:, :, 2] - found[:, :, 0], axis=1) > 1e-5
    rates = [uneven & (black == 0), touched & ~uneven, black == 1]
    np.testing.assert_allclose(np.mean(rates, 1), [per_channel, jitter, dropped], atol=MARGIN)
    assert found.min() >= 0 and found.max() <= 1


def test_the_sheet_shows_each_frame_beside_augmented_copies(tmp_path):
    media = draw_images(tmp_path, (1, 0, 0)).media
    save_sheet(media, Recipe(geometric=True), 32, 0, tmp_path / "sheet.png")
    row = np.asarray(Image.open(tmp_path / "sheet.png"))[HEADER : HEADER + 32]
    tiles = [row[:, left : left + 32] for left in range(GAP, row.shape[1], 32 + GAP)]
    assert np.array_equal(tiles[0], Image.open(media.paths[0]).resize((32, 32), Image.LANCZOS))
    assert len({tile.tobytes() for tile in tiles}) > 3
    with pytest.raises(InputError, match="End it in"):
        save_sheet(media, Recipe(), 32, 0, tmp_path / "sheet")
