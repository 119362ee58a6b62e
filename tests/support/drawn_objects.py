"""Drawn objects on a flat background. Those of one family look alike, but none is a copy."""

import numpy as np
from PIL import Image

from rankshift.tools.audit.audit import find_leaks
from support.alterations import ALTERATIONS
from support.leak_splits import saved, split

SHAPES = ("ellipse", "rectangle", "triangle", "blob", "ring", "pair", "at the edge")
BACKGROUNDS = {
    "black": 0,
    "white": 255,
    "grey": 60,
    "noisy": 15,
    "a little darker": 105,
    "as the object": 140,
}


def family(seed, shape, background, count, textured=True):
    """`count` images. The seed sets their size, grain and shading, and how much outlines vary."""
    rng = np.random.default_rng([seed, SHAPES.index(shape), BACKGROUNDS[background]])
    size, radius = int(rng.choice([128, 160, 224])), rng.uniform(0.22, 0.38)
    grain, strength = int(rng.integers(16, 40)), rng.uniform(0.06, 0.16) if textured else 0
    shading, variation = rng.uniform(0, 0.3), rng.choice([0, 0.3, 1])
    lobes = rng.uniform(0, 2 * np.pi, 3)
    y, x = np.mgrid[-0.5 : 0.5 : size * 1j, -0.5 : 0.5 : size * 1j].astype(np.float32)
    images = []
    for _ in range(count):
        angle, scale, aspect, down, across = (variation * rng.uniform(-1, 1, 5)).tolist()
        centre = complex(0.42 if shape == "at the edge" else 0.06 * across, 0.06 * down)
        z = (x + 1j * y - centre) * np.exp(1j * (0.5 + np.pi * angle)) / radius / (1 + 0.15 * scale)
        distance = _distance(shape, z.real + 1j * z.imag * (1.35 + 0.3 * aspect), lobes)
        noise = Image.fromarray(rng.normal(0, strength, (grain, grain)).astype(np.float32))
        light = 1 + np.asarray(noise.resize((size, size), Image.Resampling.BICUBIC))
        surface = (light * (1 - shading * distance**2))[..., None] * (200, 140, 110)
        pixels = np.where(distance[..., None] < 1, surface, BACKGROUNDS[background])
        if background == "noisy":
            pixels += rng.normal(0, 4, (size, size, 1))
        images.append(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
    return images


def audit_family(images, folder):
    """Audits the second half of the images, and altered copies of the first, against the first.

    Returns the rows of leaks.csv for the unrelated images, and those for the copies. The copy of
    `original-3.bmp` is `copy-3.bmp`.
    """
    half, rng = len(images) // 2, np.random.default_rng(0)
    copies = [ALTERATIONS[n % len(ALTERATIONS)](images[n], rng) for n in range(half)]
    sets = {"original": images[:half], "unrelated": images[half:], "copy": copies}
    originals, *later = (
        split(name, *(saved(image, folder / f"{name}-{n}.bmp") for n, image in enumerate(members)))
        for name, members in sets.items()
    )
    leaks = find_leaks([(originals, other) for other in later], folder).leaks
    return [leaks[leaks["split_b"] == other.name] for other in later]


def _distance(shape, z, lobes):
    """Below 1 within the shape."""
    if shape == "rectangle":
        return np.maximum(abs(z.real), abs(z.imag)) * 1.15
    if shape == "triangle":
        return np.max([(z * np.exp(2j * np.pi * k / 3)).real for k in range(3)], axis=0) * 1.6
    if shape == "blob":
        return abs(z) / (
            1 + 0.12 * sum(np.sin(k * np.angle(z) + p) for k, p in enumerate(lobes, 2))
        )
    if shape == "ring":
        return abs(abs(z) - 0.75) / 0.35
    if shape == "pair":
        return np.minimum(abs(z - 0.6), abs(z + 0.6)) / 0.55
    return abs(z)
