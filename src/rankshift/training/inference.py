"""Class probabilities from a checkpoint, in float32 and with no network access."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.errors import StageError
from rankshift.progress import progress, warn
from rankshift.training.allocator import reusing_memory
from rankshift.training.backbones import build_backbone
from rankshift.training.checkpoint import Card, read_checkpoint, unusable
from rankshift.training.decoding import Pixels, read_frame, read_window
from rankshift.training.devices import deterministic, find_device, is_out_of_memory, oom_as_error
from rankshift.training.frames import cached_frames, in_threads, standardize, to_images
from rankshift.training.job import Backbone, Media
from rankshift.training.sequences import Encoder, SequenceModel, short_clip_warnings
from rankshift.training.tensor_files import Arrays
from rankshift.training.weights import import_weights, strip_prefix

BATCH_SIZE = 32

Probabilities = NDArray[np.float64]  # (items, classes)


def predict(checkpoint: Path, media: Media, cache: Path | None) -> Probabilities:
    """Probabilities (items, classes) for `media`, with the classes in the checkpoint's order.

    With a `cache` folder, resized frames and embeddings are kept there for later calls.
    """
    classifier = Classifier.load(checkpoint)
    if cache is None:
        return classifier.probabilities(media.paths)
    with reusing_memory():
        return classifier.cached_probabilities(media, cache)


def restore_backbone(card: Card, weights: Arrays, path: Path) -> nn.Module:
    """The checkpoint's image network, which for a sequence model is its encoder."""
    sequence = card.network.sequence
    backbone = Backbone(card.network.backbone, pretrained=False, size=card.size)
    classes = sequence.encoder_classes if sequence else len(card.classes)
    weights = strip_prefix("encoder.", weights) if sequence else weights
    return _restore(lambda: build_backbone(backbone, classes), weights, path)


def _restore(build: Callable[[], nn.Module], weights: Arrays, path: Path) -> nn.Module:
    try:
        with torch.random.fork_rng(devices=[]):
            network = build()
    except (RuntimeError, AssertionError, ValueError) as error:
        raise unusable(path, f"its network can't be built ({str(error)[:100]})") from None
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise unusable(path, "its weights don't fit the installed version of its network")
    import_weights(network, weights)
    return network.eval()


class Classifier:
    """A checkpoint, ready to score. An image model sees a clip's central frame."""

    def __init__(self, card: Card, weights: Arrays, path: Path) -> None:
        self.card = card
        self._path = path
        self._device = find_device()
        self._encoder: Encoder | None = None
        network = restore_backbone(card, weights, path)
        with self._inference_context():
            if shape := card.network.sequence:
                self._encoder = Encoder(network, card.preprocessing, self._device)
                weights = strip_prefix("sequence.", weights)
                network = _restore(lambda: SequenceModel(shape, len(card.classes)), weights, path)
            self._network = self._device.move(network)

    @classmethod
    def load(cls, checkpoint: Path) -> Self:
        """Reads a checkpoint file onto the first available device."""
        return cls(*read_checkpoint(checkpoint), checkpoint)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def probabilities(self, sources: Sequence[Path | bytes]) -> Probabilities:
        """Probabilities (sources, classes). Each source is a file's path or its content."""
        size, shape, encoder = self.card.size, self.card.network.sequence, self._encoder
        short = [False] * len(sources)

        def images(indices: range) -> Tensor:
            frames = in_threads(lambda n: read_frame(sources[n], size), indices)
            return self._images(np.stack(list(frames)))

        def clips(indices: range) -> Tensor:
            assert shape and encoder
            windows = in_threads(lambda n: read_window(sources[n], shape.window, size), indices, 2)
            embeddings = []
            for index, window in zip(indices, windows, strict=True):
                short[index] = window.clip_length < shape.window
                embeddings.append(encoder.embed(window))
            return self._device.tensor(np.stack(embeddings))

        with self._inference_context():
            scores = self._score(len(sources), clips if shape else images)
        names = [f"clip {n}" if isinstance(s, bytes) else s for n, s in enumerate(sources, 1)]
        for message in short_clip_warnings(names, short, shape.window) if shape else ():
            warn(message)
        return scores

    def cached_probabilities(self, media: Media, cache: Path) -> Probabilities:
        shape = self.card.network.sequence
        with self._inference_context():
            if shape is None or self._encoder is None:
                frames = cached_frames(media, self.card.size, cache)
                return self._score(len(media), lambda indices: self._images(frames.take(indices)))
            clips = self._encoder.cached(media, shape.window, self.card.network.backbone, cache)
            for message in short_clip_warnings(media.paths, clips.are_short(), shape.window):
                warn(message)
            return self._score(len(media), lambda indices: self._device.tensor(clips.take(indices)))

    def _images(self, pixels: Pixels) -> Tensor:
        return standardize(to_images(pixels, self._device), self.card.preprocessing)

    def _score(self, count: int, inputs: Callable[[range], Tensor]) -> Probabilities:
        scores = np.empty((count, len(self.classes)))
        done, batch_size = 0, BATCH_SIZE
        with progress("predicting", count) as advance:
            while done < count:
                batch = range(done, min(done + batch_size, count))
                try:
                    logits = self._network(inputs(batch)).cpu()
                except (RuntimeError, MemoryError) as error:
                    if batch_size == 1 or not is_out_of_memory(error):
                        raise
                    batch_size //= 2
                    continue
                scores[batch.start : batch.stop] = logits.double().softmax(1).numpy()
                done = batch.stop
                advance(len(batch))
        if not np.isfinite(scores).all():
            raise StageError(
                f"{self._path} gives scores that are not numbers\n"
                "  Train it again with a lower `lr`."
            )
        return scores

    @contextmanager
    def _inference_context(self) -> Iterator[None]:
        message = (
            f"{self._path}: the {self._device.kind} device ran out of memory for one item\n"
            "  Close what else uses the device, or use a larger one."
        )
        with oom_as_error(message), deterministic(), torch.no_grad():
            yield
