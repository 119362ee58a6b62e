"""Small jobs on drawn images and clips, for the tests of training."""

from pathlib import Path

import av
import numpy as np
from PIL import Image

from rankshift.config.recipes import Recipe
from rankshift.files import file_hash
from rankshift.training.job import Backbone, Examples, Job, Media
from rankshift.training.loop import train

CLASSES = ("red", "green", "blue")
SMALL = Backbone("test_resnet", pretrained=False, size=32)


def media_of(paths):
    return Media(tuple(paths), tuple(file_hash(path) for path in paths))


def draw_images(folder: Path, counts=(8, 8, 8), seed=0):
    """Noise, tinted in the colour that names the class."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    paths, labels = [], []
    for channel, count in enumerate(counts):
        for number in range(count):
            pixels = rng.integers(0, 160, (40, 48, 3), np.uint8)
            pixels[..., channel] += 80
            paths.append(folder / f"{CLASSES[channel]}-{number}.png")
            labels.append(CLASSES[channel])
            Image.fromarray(pixels).save(paths[-1], compress_level=0)
    return Examples(media_of(paths), tuple(labels))


def small_job(folder: Path, network=SMALL, counts=(8, 8, 8), seed=0, **recipe):
    settings = {"epochs": 2, "batch_size": 8, "lr": 3e-3, "precision": "float32"} | recipe
    validation = draw_images(folder / "validation", (3, 3, 3), seed=1)
    items = draw_images(folder / "train", counts)
    return Job("small", network, Recipe(**settings), seed, CLASSES, items, validation)


def run(job, folder: Path, name="cell", on_epoch=None):
    checkpoint = folder / f"{name}.safetensors"
    return checkpoint, train(job, checkpoint, folder / name, folder / "cache", on_epoch)


def write_clip(path: Path, frames, options=None, container_options=None):
    """Real H.264, with B-frames and a key frame every 12."""
    with av.open(path, "w", options=container_options or {}) as container:
        settings = {"crf": "12", "g": "12", "bf": "2", "preset": "veryfast"} | (options or {})
        stream = container.add_stream("libx264", 15, settings)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path
