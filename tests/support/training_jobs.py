"""Small jobs on drawn images and clips, for the tests of training."""

import json
import os
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from rankshift.config.recipes import Recipe
from rankshift.files import file_hash
from rankshift.training.fit.job import Backbone, CodeNetwork, Examples, Job, Media, ProbeJob
from rankshift.training.fit.loop import train
from rankshift.training.study_code.sources import read_code

CLASSES = ("red", "green", "blue")
SMALL = Backbone("test_resnet", pretrained=False, size=32)
# Its head is defined first, one layer is frozen, and `view` needs the usual memory layout.
NETWORK_SOURCE = """
from torch import nn

class Network(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.head = nn.Linear(32, classes)
        self.fixed = nn.Conv2d(3, 4, 3, 2).requires_grad_(False)
        self.body = nn.Sequential(nn.Conv2d(4, 8, 3), nn.ReLU(), nn.AvgPool2d(2))

    def forward(self, images):
        features = self.body(self.fixed(images))
        return self.head(features.view(features.size(0), -1))

def build(classes):
    return Network(classes)
"""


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


def probe_job(folder: Path, network=SMALL, counts=(8, 8, 8)):
    items = draw_images(folder / f"train-{counts}", counts)
    groups = tuple(str(index % 3) for index in range(len(items.labels)))
    return ProbeJob("probe", network, CLASSES, items, groups)


def write_code(folder: Path, source: str):
    (folder / "mine.py").write_text(source)
    return read_code("mine.py:build", folder)


def code_network(folder: Path):
    return CodeNetwork(write_code(folder, NETWORK_SOURCE), size=16)


def sensitive(network):
    """Random weights with which the probabilities differ from image to image."""
    generator = torch.Generator().manual_seed(0)
    for name, weights in network.named_parameters():
        if weights.ndim > 1:
            scale = (1 if "fc" in name else 2) / weights[0].numel()
            weights.data = torch.randn(weights.shape, generator=generator) * scale**0.5
    return network.eval()


def plain_inputs(media, steps, mean=0, std=1):
    prepare = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(mean, std)])
    return torch.stack([prepare(Image.open(path).convert("RGB")) for path in media.paths])


def plain_probabilities(network, media, steps, mean, std):
    return network(plain_inputs(media, steps, mean, std)).softmax(1).detach().numpy()


def onnx_probabilities(path: Path, media):
    """As a user gets them, from nothing but the file. Also returns its metadata."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    metadata = session.get_modelmeta().custom_metadata_map
    inputs = {}
    for name, spec in json.loads(metadata["inputs"]).items():
        size, method = spec["size"], transforms.InterpolationMode(spec["method"])
        resize = transforms.Resize(spec["crop_from"] or (size, size), method)
        inputs[name] = plain_inputs(media, [resize, transforms.CenterCrop(size)]).numpy()
    return session.run(["probabilities"], inputs)[0], metadata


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
