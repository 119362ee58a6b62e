"""Models over a window of frame embeddings, and the embedding of clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.readers.array_cache import ArrayCache, CachedArrays, embeddings_folder
from rankshift.training.checkpoint import Preprocessing, SequenceShape
from rankshift.training.decoding import Window, read_window
from rankshift.training.devices import Device
from rankshift.training.frames import check_unchanged, in_threads, standardize, to_images
from rankshift.training.frozen import input_of
from rankshift.training.job import TRAINING_VERSION, Media
from rankshift.training.layers import head_names
from rankshift.training.tensor_files import checksum
from rankshift.training.weights import export_weights

DROPOUT = 0.1

Floats = NDArray[np.float32]


class SequenceModel(nn.Module):
    """Scores (clips, window, features) from its state at the centre and its mean state."""

    mean: Tensor
    std: Tensor

    def __init__(self, shape: SequenceShape, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape.features))
        self.register_buffer("std", torch.ones(shape.features))
        self.project = nn.Linear(shape.features, shape.width)
        self.mix = _Gru(shape) if shape.kind == "gru" else _Transformer(shape)
        width = 2 * shape.width if shape.kind == "gru" else shape.width
        self.classify = nn.Linear(2 * width, classes)

    def forward(self, embeddings: Tensor) -> Tensor:
        states = self.mix(self.project((embeddings - self.mean) / self.std))
        return self.classify(torch.cat([states[:, states.shape[1] // 2], states.mean(1)], 1))

    def standardize_by(self, clips: "Embeddings") -> None:
        """Neighbouring frames differ little, and the model should see that difference."""
        sums = np.zeros((2, len(self.mean)))
        for index in range(len(clips.rows)):
            frames = clips.take([index])[0].astype(np.float64)
            sums += [frames.mean(axis=0), (frames**2).mean(axis=0)]
        mean, squares = sums / len(clips.rows)
        std = np.sqrt(np.maximum(squares - mean**2, 0))
        self.mean.copy_(torch.from_numpy(mean))
        # The floor keeps a feature that was all but constant from swamping the others later.
        self.std.copy_(torch.from_numpy(np.maximum(std, 0.1 * std.mean()) + 1e-8))


class _Gru(nn.Module):
    def __init__(self, shape: SequenceShape) -> None:
        super().__init__()
        # Layer by layer: cuDNN's own dropout keeps a random state that reseeding can miss.
        self.layers = nn.ModuleList(
            nn.GRU(shape.width * (2 if n else 1), shape.width, batch_first=True, bidirectional=True)
            for n in range(shape.layers)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, states: Tensor) -> Tensor:
        for layer in self.layers:
            states = layer(self.dropout(states))[0]
        return states


class _Transformer(nn.Module):
    def __init__(self, shape: SequenceShape) -> None:
        super().__init__()
        heads = next(count for count in (4, 2, 1) if shape.width % count == 0)
        self.positions = nn.Parameter(_sinusoids(shape.window, shape.width))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    shape.width, heads, 2 * shape.width, DROPOUT, batch_first=True, norm_first=True
                )
                for _ in range(shape.layers)
            ),
            nn.LayerNorm(shape.width),
        )

    def forward(self, states: Tensor) -> Tensor:
        return self.layers(states + self.positions)


def _sinusoids(window: int, width: int) -> Tensor:
    """Waves from a few frames to a few windows long, as a start for learned positions."""
    rates = (2.0 * window) ** -torch.linspace(0, 1, width)
    angles = (torch.arange(window) - window // 2)[:, None] * rates
    return torch.where(torch.arange(width) % 2 == 0, angles.sin(), angles.cos())


@dataclass(frozen=True)
class Embeddings:
    """Each row is a window of embeddings, followed by the clip's length in frames."""

    rows: CachedArrays
    window: int

    def take(self, indices: Sequence[int] | NDArray[np.int64]) -> Floats:
        windows = np.ascontiguousarray(self.rows.take(indices)[:, :-1])
        return windows.reshape(len(indices), self.window, -1)

    def are_short(self) -> list[bool]:
        return [self.rows.take([n])[0, -1] < self.window for n in range(len(self.rows))]


class Encoder:
    """An image network up to the input of its head, in float32."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing, device: Device) -> None:
        self.network = device.place(network).eval()
        self.preprocessing = preprocessing
        self.device = device
        self.head = network.get_submodule(head_names(network)[0])
        size = preprocessing.size
        self.features = self.embed(Window(np.zeros((1, size, size, 3), np.uint8), 1)).shape[1]

    @torch.no_grad()
    def embed(self, window: Window) -> Floats:
        # A clip is always a batch of its own, so its numbers don't depend on other clips.
        images = standardize(to_images(window.frames, self.device), self.preprocessing)
        found = input_of(self.network, self.head, images)
        if found.ndim > 2:  # a few heads do their own pooling, over pixels or tokens
            found = found.mean((2, 3) if found.ndim == 4 else 1)
        return found.cpu().numpy()

    def cached(self, media: Media, window: int, backbone: str, cache: Path) -> Embeddings:
        paths = dict(zip(media.hashes, media.paths, strict=True))

        def decode(key: str) -> Window:
            check_unchanged(paths[key], key)
            return read_window(paths[key], window, self.preprocessing.size)

        def compute(keys: list[str]) -> Iterator[Floats]:
            for clip in in_threads(decode, keys, ahead=2):
                yield np.append(self.embed(clip), np.float32(clip.clip_length))

        # Whatever can move the last bit is in the key, so a warm cache changes no result.
        arithmetic = [self.device.kind, torch.get_num_threads(), torch.__version__]
        notes = {"job": [backbone, window, self.preprocessing.model_dump(), TRAINING_VERSION]}
        key = checksum({**notes, "on": arithmetic}, export_weights(self.network).items())
        store = ArrayCache(embeddings_folder(cache, key), (window * self.features + 1,), np.float32)
        return Embeddings(store.rows(media.hashes, compute, "embedding clips"), window)


def short_clips_warning(names: Sequence[object], short: Sequence[bool], window: int) -> str | None:
    if not any(short):
        return None
    return (
        f"{sum(short):,} of {len(short):,} clips have fewer than {window} frames, so their first "
        f"and last frames are repeated (first: {names[short.index(True)]})"
    )
