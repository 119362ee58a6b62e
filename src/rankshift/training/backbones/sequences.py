"""Models over a window of frame embeddings, and the embedding of clips."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.readers.array_cache import ArrayCache, CachedArrays, cache_folder
from rankshift.training.checkpoints.checkpoint import SequenceShape
from rankshift.training.checkpoints.tensor_files import checksum
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.job import TRAINING_VERSION, Media
from rankshift.training.images.decoding import ClipWindow, read_window
from rankshift.training.images.frames import load_decoded, standardize, to_images
from rankshift.training.images.preprocessing import Preprocessing
from rankshift.training.inference.embedding import features_of
from rankshift.training.runtime.devices import Device

DROPOUT = 0.1


class SequenceModel(nn.Module):
    """From embeddings (clips, window, features) to logits, by the central and the mean state."""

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
        # Layer by layer: cuDNN's built-in dropout keeps a random state that reseeding can miss.
        self.layers = nn.ModuleList(
            nn.GRU(shape.width * (2 if n else 1), shape.width, batch_first=True, bidirectional=True)
            for n in range(shape.layers)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, states: Tensor) -> Tensor:
        # Autocast can run cuDNN's GRU in float16 even when bfloat16 is asked for. The loss is
        # then not scaled, and small gradients would vanish.
        with torch.autocast("cuda", enabled=False):
            states = states.float() if states.is_cuda else states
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

    def take(self, indices: Sequence[int] | NDArray[np.int64]) -> NDArray[np.float32]:
        windows = np.ascontiguousarray(self.rows.take(indices)[:, :-1])
        return windows.reshape(len(indices), self.window, -1)

    def are_short(self) -> list[bool]:
        return [self.rows.take([n])[0, -1] < self.window for n in range(len(self.rows))]


class Encoder:
    """An image network up to the input of its head, in float32."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing, device: Device) -> None:
        self.network = device.move(network).eval()
        self.preprocessing = preprocessing
        self.device = device
        size = preprocessing.size
        self.features = self.embed(ClipWindow(np.zeros((1, size, size, 3), np.uint8), 1)).shape[1]

    @torch.no_grad()
    def embed(self, window: ClipWindow) -> NDArray[np.float32]:
        # Each clip is a separate batch, so its embeddings don't depend on other clips.
        images = standardize(to_images(window.frames, self.device), self.preprocessing)
        return features_of(self.network, images).cpu().numpy()

    def cached(self, media: Media, window: int, backbone: str, cache: Path) -> Embeddings:
        """The embedded window of each clip, computed only if the cache lacks it."""
        resizing = self.preprocessing.resizing
        decode = partial(read_window, window=window, size=resizing)

        def embed(clips: Iterator[ClipWindow]) -> Iterator[NDArray[np.float32]]:
            for clip in clips:
                yield np.append(self.embed(clip), np.float32(clip.clip_length))

        # Whatever can move the last bit is in the key, so a warm cache changes no result.
        runtime = [self.device.kind, torch.get_num_threads(), torch.__version__]
        settings = [backbone, window, self.preprocessing.model_dump(), TRAINING_VERSION]
        key = checksum({"job": settings, "on": runtime}, export_weights(self.network))
        folder = cache_folder(cache, "embeddings", key[:32])
        store = ArrayCache(folder, (window * self.features + 1,), np.float32)
        return Embeddings(load_decoded(store, media, decode, "embedding clips", embed, 2), window)


def short_clip_warnings(names: Sequence[object], short: Sequence[bool], window: int) -> list[str]:
    if not any(short):
        return []
    return [
        f"{sum(short):,} of {len(short):,} clips have fewer than {window} frames, so their first "
        f"and last frames are repeated (first: {names[short.index(True)]})"
    ]
