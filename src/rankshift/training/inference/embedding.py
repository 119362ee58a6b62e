"""A frozen network's features of images. Each image is embedded once per backbone and size."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift import files
from rankshift.errors import InputError
from rankshift.progress import progress
from rankshift.readers.array_cache import ArrayCache, cache_folder
from rankshift.readers.images import ImageSource
from rankshift.training.backbones.layers import head_names
from rankshift.training.checkpoints.checkpoint import Architecture
from rankshift.training.fit.job import PROBE_VERSION, Media
from rankshift.training.images.decoding import Pixels, read_frame
from rankshift.training.images.frames import (
    frame_cache,
    frame_reader,
    load_decoded,
    standardize,
    to_images,
)
from rankshift.training.images.preprocessing import Preprocessing, Resizing
from rankshift.training.runtime.devices import find_device

CPU_BATCH = 8
DEVICE_BATCH = 32

Features = NDArray[np.float32]  # (items, features)


def features_of(network: nn.Module, images: Tensor) -> Tensor:
    """The input of the network's head, of shape (images, features)."""
    head, seen = network.get_submodule(head_names(network)[0]), []
    # The pass runs to its end, since torch.export can't trace one that is cut short.
    with head.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1])):
        network(images)
    if not seen:
        raise InputError(
            "the network never calls its head, whose input would be an image's features\n"
            "  End it in a layer such as nn.Linear."
        )
    features = seen[0]
    if features.ndim > 2:  # a few heads pool by themselves, over pixels or tokens
        features = features.mean((2, 3) if features.ndim == 4 else 1)
    return features


def embedding_key(architecture: Architecture, preprocessing: Preprocessing) -> str:
    """The same for any two probes that give an image the same features."""
    assert architecture.probe
    backbone = [architecture.identity, architecture.probe.weights]
    return files.content_hash([PROBE_VERSION, backbone, preprocessing.model_dump()])


class FrozenBackbone:
    """A probe's backbone, in float32. `load` is called only when an image has to be embedded."""

    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        load: Callable[[], nn.Module],
    ) -> None:
        assert architecture.probe
        self.key = embedding_key(architecture, preprocessing)
        self.device = find_device(channels_last=architecture.takes_channels_last)
        self._features = architecture.probe.features
        self._preprocessing = preprocessing
        self._load = load

    @cached_property
    def network(self) -> nn.Module:
        return self.device.move(self._load())

    def embed(self, sources: Sequence[ImageSource]) -> Features:
        resizing = self._preprocessing.resizing
        features = np.empty((len(sources), self._features), np.float32)
        frames = frame_reader(sources, resizing)(range(len(sources)))
        with progress("embedding images", len(sources)) as advance:
            for index, row in enumerate(self._rows(frames)):
                features[index] = row
                advance(1)
        return features

    def embed_frames(self, pixels: Mapping[Resizing, Pixels]) -> Features:
        """Of a few frames, which are given in this backbone's size among others."""
        return np.stack(list(self._rows(pixels[self._preprocessing.resizing])))

    def cached(self, media: Media, cache: Path) -> Features:
        """The features of each file, computed only if the cache lacks them."""
        if not len(media):
            return self.embed([])
        decode = partial(read_frame, size=self._preprocessing.resizing)
        folder = cache_folder(cache, "embeddings", self.key[:32])
        store = ArrayCache(folder, (self._features,), np.float32)
        resized = frame_cache(self._preprocessing.resizing, cache)  # if a network trained on them
        rows = load_decoded(store, media, decode, "embedding images", self._rows, decoded=resized)
        return rows.take(range(len(media)))

    def _rows(self, frames: Iterable[Pixels]) -> Iterator[NDArray[np.float32]]:
        size, frames = CPU_BATCH if self.device.kind == "cpu" else DEVICE_BATCH, iter(frames)
        while batch := list(islice(frames, size)):
            # Always a full batch: its size can move the last bit, and the cache would show that.
            pixels = np.stack(batch + batch[-1:] * (size - len(batch)))
            images = standardize(to_images(pixels, self.device), self._preprocessing)
            with torch.no_grad():
                features = features_of(self.network, images)
            yield from features[: len(batch)].cpu().numpy()
