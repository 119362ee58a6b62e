"""A sheet that shows what a recipe's augmentation does to a few frames."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from rankshift import files
from rankshift.config.recipes import Recipe
from rankshift.errors import InputError
from rankshift.training.fit.job import Media
from rankshift.training.images.augment import augment
from rankshift.training.images.decoding import read_frame
from rankshift.training.images.frames import to_images
from rankshift.training.runtime.devices import Device, keeping_random_state, reseed
from rankshift.training.study_code.calling import load_augmentation, showing_user_errors
from rankshift.training.study_code.sources import Code

ROWS = 6
DRAWS = 7
GAP = 4
HEADER = 18
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def save_sheet(
    media: Media, recipe: Recipe, size: int, seed: int, out: Path, code: Sequence[Code] = ()
) -> None:
    """Writes an image with a row for each of a few frames: the original, then augmented copies."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"{out.name} is no name for a picture\n  End it in .png, .jpg or .webp.")
    with showing_user_errors(InputError), keeping_random_state():
        reseed(seed, 0)
        sheet = _draw(media, recipe, size, np.random.default_rng(seed), code)
    with files.atomic(out) as partial:
        sheet.save(partial)


def _draw(
    media: Media, recipe: Recipe, size: int, rng: np.random.Generator, code: Sequence[Code]
) -> Image.Image:
    custom = load_augmentation(recipe, code)
    chosen = rng.choice(len(media), min(ROWS, len(media)), replace=False)
    step = size + GAP
    sheet = Image.new("RGB", ((DRAWS + 1) * step + GAP, HEADER + len(chosen) * step), "white")
    for column, title in enumerate(("original", "augmented")):
        ImageDraw.Draw(sheet).text((GAP + column * step, 3), title, "black")
    for row, index in enumerate(chosen):
        frame = read_frame(media.paths[index], size)
        images = to_images(np.stack([frame] * DRAWS), Device("cpu", "float32"))
        draws = augment(images, recipe, rng, custom).clamp(0, 1)
        draws = draws.mul(255).round().byte().permute(0, 2, 3, 1)
        for column, pixels in enumerate([frame, *draws.numpy()]):
            sheet.paste(Image.fromarray(pixels), (GAP + column * step, HEADER + row * step))
    return sheet
