"""Class probabilities from one model, in float32 and in its order of classes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.progress import progress, warn
from rankshift.readers.images import ImageSource
from rankshift.training.backbones.sequences import Encoder, SequenceModel, short_clip_warnings
from rankshift.training.checkpoints.checkpoint import Card
from rankshift.training.checkpoints.restore import restore, restore_backbone
from rankshift.training.checkpoints.tensor_files import Arrays, strip_prefix
from rankshift.training.fit.job import Media
from rankshift.training.images.decoding import Pixels, read_window
from rankshift.training.images.frames import (
    cached_frames,
    frame_reader,
    in_threads,
    standardize,
    to_images,
)
from rankshift.training.inference.embedding import Features, FrozenBackbone
from rankshift.training.runtime.devices import find_device, is_out_of_memory

BATCH_SIZE = 32

Probabilities = NDArray[np.float64]  # (items, classes)


class NetworkScorer:
    """An image network or a sequence model. An image network sees a clip's central frame."""

    def __init__(self, card: Card, weights: Arrays, path: Path) -> None:
        self.card = card
        self._device = find_device(channels_last=card.network.takes_channels_last)
        self._encoder: Encoder | None = None
        network = restore_backbone(card, weights, path)
        if shape := card.network.sequence:
            self._encoder = Encoder(network, card.preprocessing, self._device)
            weights = strip_prefix("sequence.", weights)
            network = restore(lambda: SequenceModel(shape, len(card.classes)), weights, path)
        self.network = self._device.move(network)

    def probabilities(self, sources: Sequence[ImageSource]) -> Probabilities:
        """Probabilities (sources, classes). Each source is a file's path or its content."""
        resizing, shape = self.card.preprocessing.resizing, self.card.network.sequence
        encoder = self._encoder
        short, read = [False] * len(sources), frame_reader(sources, resizing)

        def images(indices: range) -> Tensor:
            return self._images(np.stack(list(read(indices))))

        def clips(indices: range) -> Tensor:
            assert shape and encoder
            files = cast(Sequence[Path | bytes], sources)  # a decoded image is no clip
            windows = in_threads(
                lambda n: read_window(files[n], shape.window, resizing), indices, 2
            )
            embeddings = []
            for index, window in zip(indices, windows, strict=True):
                short[index] = window.clip_length < shape.window
                embeddings.append(encoder.embed(window))
            return self._device.tensor(np.stack(embeddings))

        scores = self._score(len(sources), clips if shape else images)
        names = [s if isinstance(s, Path) else f"clip {n}" for n, s in enumerate(sources, 1)]
        for message in short_clip_warnings(names, short, shape.window) if shape else ():
            warn(message)
        return scores

    def cached_probabilities(self, media: Media, cache: Path) -> Probabilities:
        shape = self.card.network.sequence
        if shape is None or self._encoder is None:
            frames = cached_frames(media, self.card.preprocessing.resizing, cache)
            return self._score(len(media), lambda indices: self._images(frames.take(indices)))
        clips = self._encoder.cached(media, shape.window, self.card.network.identity, cache)
        for message in short_clip_warnings(media.paths, clips.are_short(), shape.window):
            warn(message)
        return self._score(len(media), lambda indices: self._device.tensor(clips.take(indices)))

    def frame_probabilities(self, pixels: Pixels) -> Probabilities:
        """Of a few resized frames, for an image network."""
        return self._score(len(pixels), lambda rows: self._images(pixels[rows]), title=None)

    def _images(self, pixels: Pixels) -> Tensor:
        return standardize(to_images(pixels, self._device), self.card.preprocessing)

    def _score(
        self, count: int, inputs: Callable[[range], Tensor], title: str | None = "predicting"
    ) -> Probabilities:
        logits = self._device.empty_logits(count, len(self.card.classes))
        done, batch_size = 0, BATCH_SIZE
        with progress(title, count) as advance:
            while done < count:
                batch = range(done, min(done + batch_size, count))
                try:
                    logits[batch.start : batch.stop] = self.network(inputs(batch))
                except (RuntimeError, MemoryError) as error:
                    if batch_size == 1 or not is_out_of_memory(error):
                        raise
                    batch_size //= 2
                    continue
                done = batch.stop
                advance(len(batch))
        return self.card.probabilities_of(logits.cpu().double()).numpy()


class ProbeHead(nn.Module):
    """From features (items, features) to logits (items, classes)."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        shapes = {"mean": [features], "std": [features], "weight": [classes, features]}
        for name, shape in (shapes | {"bias": [classes]}).items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear((features - self.mean) / self.std, self.weight, self.bias)


class ProbeScorer:
    """A linear probe, whose backbone other probes may share."""

    def __init__(self, card: Card, weights: Arrays, path: Path, backbone: FrozenBackbone) -> None:
        assert card.network.probe
        self.card, self.backbone = card, backbone
        features = card.network.probe.features
        self.head = restore(lambda: ProbeHead(features, len(card.classes)), weights, path)

    def probabilities_from(self, features: Features) -> Probabilities:
        return self.card.probabilities_of(self.head(torch.from_numpy(features)).double()).numpy()
