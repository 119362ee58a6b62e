"""Made-up frames, and the ways in which a picture changes on its way into another dataset."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

from rankshift.files import file_hash
from rankshift.tools.audit.signatures import thumbnail

FLIPS = (Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM)
TURNS = (Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270)


def texture(seed, size=128):
    """Clouds of one colour, different for each seed."""
    rng = np.random.default_rng(seed)
    light = np.full((size, size), 1.0)
    for cells, strength in ((4, 0.15), (10, 0.08), (24, 0.04), (60, 0.02)):
        noise = Image.fromarray(rng.normal(0, strength, (cells, cells)).astype(np.float32))
        light += np.asarray(noise.resize((size, size), Image.Resampling.BICUBIC))
    return Image.fromarray((light[..., None] * (170, 110, 70)).clip(0, 255).astype(np.uint8))


def bordered(image, margin=0.0):
    """The picture as seen through a round opening."""
    opening = Image.new("L", image.size)
    box = [share * side for share in (margin, 1 - margin) for side in image.size]
    ImageDraw.Draw(opening).ellipse(box, fill=255)
    return Image.composite(image, Image.new("RGB", image.size), opening)


def resize(image, rng):
    width = int(rng.choice([64, 96, 112, 160, 336, 512]))
    height = round(width * rng.choice([1, 1, 0.75]))
    return image.resize((width, height), Image.Resampling(int(rng.integers(0, 4))))


def recompress(image, rng):
    return Image.open(io.BytesIO(encode(image, "JPEG", int(rng.integers(20, 90)))))


def convert(image, rng):
    if rng.random() < 0.25:
        return image.convert("L").convert("RGB")
    return Image.open(io.BytesIO(encode(image, str(rng.choice(["PNG", "BMP", "WEBP"])))))


def cut(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


def crop_centre(image, rng):
    """Takes 1% to 8% off every side."""
    return cut(image, *[rng.uniform(0.01, 0.08)] * 4)


def crop_corner(image, rng):
    """Takes 2% to 10% off two sides that meet, which moves the centre as far as a crop can."""
    share = rng.uniform(0.02, 0.10)
    left, top = share * rng.integers(0, 2, 2)
    return cut(image, left, top, share - left, share - top)


def brighten(image, rng):
    if rng.random() < 0.25:
        step = int(rng.integers(10, 40))
        return image.point(lambda level: min(255, level + step))
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.7, 1.4))


def flip(image, rng):
    return image.transpose(FLIPS[rng.integers(2)])


def turn(image, rng):
    return image.transpose(TURNS[rng.integers(3)])


def combine(image, rng):
    """Takes up to 5% off each side, then applies all the other changes."""
    image = cut(image, *rng.uniform(0, 0.05, 4))
    for change in (brighten, flip, turn, resize):
        image = change(image, rng)
    return Image.open(io.BytesIO(encode(image, "JPEG", int(rng.integers(50, 90)))))


def encode(image, kind, quality=80):
    stream = io.BytesIO()
    image.save(stream, kind, quality=quality, compress_level=1)
    return stream.getvalue()


ALTERATIONS = (
    resize,
    recompress,
    convert,
    crop_centre,
    crop_corner,
    brighten,
    flip,
    turn,
    combine,
)


def altered_files(paths, alter):
    """The bytes of an altered copy of each file."""
    rng = np.random.default_rng(2)
    for path in paths:
        with Image.open(path) as image:
            copy = alter(image, rng)
            # A recompressed copy stays a JPEG, since those are decoded at a reduced size.
            yield copy.fp.getvalue() if copy.format == "JPEG" else encode(copy, "BMP")


def altered_thumbnails(paths, alter):
    """The signatures of altered copies, each decoded as a user's file would be."""
    return np.stack([thumbnail(io.BytesIO(content)) for content in altered_files(paths, alter)])


def real_frames(reference, odd):
    """One half of the distinct Kvasir frames and of the SEE-AI frames, by their hashes."""
    patterns = ("kvasir-capsule-sample/*/*/*.jpg", "cv2024-sample/*/*/SEE-AI/*.jpg")
    sets = ({file_hash(path): path for path in sorted(reference.glob(p))} for p in patterns)
    return [[path for key, path in paths.items() if int(key, 16) % 2 == odd] for paths in sets]
