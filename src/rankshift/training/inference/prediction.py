"""Class probabilities from a checkpoint, in float32 and with no network access."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import nn

from rankshift.errors import StageError
from rankshift.progress import say
from rankshift.readers.images import ImageSource
from rankshift.training.checkpoints.checkpoint import AdaptedCard, AnyCard, Card
from rankshift.training.checkpoints.packing import members_of, read_backbone
from rankshift.training.checkpoints.restore import read_trusted, restore_backbone
from rankshift.training.checkpoints.tensor_files import Arrays
from rankshift.training.fit.job import Media
from rankshift.training.images.decoding import Pixels
from rankshift.training.images.preprocessing import Resizing
from rankshift.training.inference.embedding import CPU_BATCH, DEVICE_BATCH, Features, FrozenBackbone
from rankshift.training.inference.pooling import adapted_probabilities
from rankshift.training.inference.scorers import NetworkScorer, Probabilities, ProbeScorer
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import deterministic, find_device, oom_as_error
from rankshift.training.study_code.calling import showing_user_errors


def predict(
    checkpoint: Path,
    media: Media,
    cache: Path | None,
    *,
    backbones: Path | None = None,
    trust_code: bool = False,
) -> Probabilities:
    """Probabilities (items, classes) for `media`, with the classes in the checkpoint's order.

    With a `cache` folder, resized frames and embeddings are kept there for later calls.
    The keywords are those of `Classifier.load`.
    """
    classifier = Classifier(*read_trusted(checkpoint, trust_code), checkpoint, backbones)
    _say_once(f"predictions: {find_device().describe()}")
    if cache is None:
        return classifier.probabilities(media.paths)
    with reusing_memory():
        return classifier.cached_probabilities(media, cache)


_say_once = lru_cache(say)


class Classifier:
    """A checkpoint, ready to score. Most have one member; several are averaged, or adapted."""

    def __init__(self, card: AnyCard, weights: Arrays, path: Path, backbones: Path | None) -> None:
        self.card = card
        self._path = path
        self._backbones: dict[str, FrozenBackbone] = {}
        self.members: list[tuple[float, NetworkScorer | ProbeScorer]] = []
        with self._inference_context():
            for member, tensors in members_of(card, weights):
                scorer: NetworkScorer | ProbeScorer
                if member.card.network.probe:
                    backbone = self._backbone(member.card, weights, backbones or path.parent)
                    scorer = ProbeScorer(member.card, tensors, path, backbone)
                else:
                    scorer = NetworkScorer(member.card, tensors, path)
                self.members.append((member.weight, scorer))

    @classmethod
    def load(
        cls, checkpoint: Path, *, backbones: Path | None = None, trust_code: bool = False
    ) -> Self:
        """Reads a checkpoint file onto the wanted device, or else the first usable one.

        `backbones` is the folder of the files that probes refer to, by default the checkpoint's.
        A model that carries code is refused unless `trust_code` allows running that.
        """
        classifier = cls(*read_trusted(checkpoint, trust_code), checkpoint, backbones)
        with classifier._inference_context():
            for backbone in classifier._backbones.values():
                backbone.network.eval()  # read now, since its file may be a temporary download
        return classifier

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def columns_of(self, member: Card) -> list[int]:
        """For each of this model's classes, the member's output, or one past its last if none."""
        return [(*member.classes, name).index(name) for name in self.classes]

    def probabilities(self, sources: Sequence[ImageSource]) -> Probabilities:
        """Probabilities (sources, classes). Each source is a file's path or its content."""
        return self._mean(
            lambda scorer: scorer.probabilities(sources), lambda backbone: backbone.embed(sources)
        )

    @property
    def resizings(self) -> list[Resizing]:
        """Each way in which a member wants its images."""
        return list(dict.fromkeys(card.preprocessing.resizing for card in self.card.cards))

    @cached_property
    def batch_size(self) -> int:
        """How many frames `frame_probabilities` is best given at a time."""
        return CPU_BATCH if find_device().kind == "cpu" else DEVICE_BATCH

    def frame_probabilities(self, pixels: Mapping[Resizing, Pixels]) -> Probabilities:
        """Of frames in memory, which are given in each of the `resizings`."""
        return self._mean(
            lambda scorer: scorer.frame_probabilities(pixels[scorer.card.preprocessing.resizing]),
            lambda backbone: backbone.embed_frames(pixels),
        )

    def cached_probabilities(self, media: Media, cache: Path) -> Probabilities:
        return self._mean(
            lambda scorer: scorer.cached_probabilities(media, cache),
            lambda backbone: backbone.cached(media, cache),
        )

    def _backbone(self, card: Card, weights: Arrays, folder: Path) -> FrozenBackbone:
        path = self._path  # `load` must not hold `self`: the cycle would keep the backbone alive

        def load() -> nn.Module:
            assert card.network.probe
            tensors = read_backbone(card.network.probe, weights, folder)
            return restore_backbone(card, tensors, path)

        backbone = FrozenBackbone(card.network, card.preprocessing, load)
        return self._backbones.setdefault(backbone.key, backbone)

    def _mean(
        self,
        score: Callable[[NetworkScorer], Probabilities],
        embed: Callable[[FrozenBackbone], Features],
    ) -> Probabilities:
        with self._inference_context():
            features = {key: embed(backbone) for key, backbone in self._backbones.items()}
            by_member = [
                scorer.probabilities_from(features[scorer.backbone.key])
                if isinstance(scorer, ProbeScorer)
                else score(scorer)
                for _, scorer in self.members
            ]
        if isinstance(self.card, AdaptedCard):
            mean = adapted_probabilities(self.card, by_member)
        else:
            shares = [
                weight * np.pad(scores, [(0, 0), (0, 1)])[:, self.columns_of(scorer.card)]
                for (weight, scorer), scores in zip(self.members, by_member, strict=True)
            ]
            mean = np.ascontiguousarray(np.sum(shares, axis=0))
        if not np.isfinite(mean).all():
            raise StageError(
                f"{self._path} gives scores that are not numbers\n"
                "  Train it again with a lower `lr`."
            )
        return mean

    @contextmanager
    def _inference_context(self) -> Iterator[None]:
        message = (
            f"{self._path}: the {find_device().kind} device ran out of memory for one item\n"
            "  Close what else uses the device, or use a larger one."
        )
        with (
            showing_user_errors(StageError, str(self._path)),
            oom_as_error(message),
            deterministic(),
            torch.no_grad(),
        ):
            yield
