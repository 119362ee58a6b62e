"""The inputs and results of training. Importing this does not import torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rankshift.config.recipes import Recipe

# Part of every cell's fingerprint: raise it when the same job would give other weights.
TRAINING_VERSION = 1


@dataclass(frozen=True)
class Media:
    """Image or clip files, each with the SHA-256 of its bytes."""

    paths: tuple[Path, ...]
    hashes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.paths)


@dataclass(frozen=True)
class Examples:
    """Files, each with the name of its class."""

    media: Media
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Backbone:
    """A timm name, or `torchvision/NAME`. `size` defaults to that of the pretrained weights."""

    name: str
    pretrained: bool = True
    weights: Path | None = None
    size: int | None = None


@dataclass(frozen=True)
class SequenceHead:
    """A model over a window of frames, embedded by the image checkpoint `encoder`."""

    kind: Literal["gru", "transformer"]
    encoder: Path
    window: int = 23
    width: int = 256
    layers: int = 2


@dataclass(frozen=True)
class Job:
    """One network to train with one recipe and seed. `classes` orders its outputs."""

    name: str  # for messages only
    network: Backbone | SequenceHead
    recipe: Recipe
    seed: int
    classes: tuple[str, ...]
    train: Examples
    validation: Examples | None = None

    @property
    def support(self) -> tuple[int, ...]:
        """The number of training items of each class."""
        return tuple(map(self.train.labels.count, self.classes))

    @property
    def has_validation(self) -> bool:
        return bool(self.validation and self.validation.labels)


@dataclass(frozen=True)
class Epoch:
    """`metrics` has train_loss and lr; with validation items also val_loss and val_<metric>."""

    number: int  # from 1
    metrics: dict[str, float]


@dataclass(frozen=True)
class Outcome:
    """What a training run reports. The fields are stored in training.json under these names."""

    history: tuple[Epoch, ...]
    kept_epoch: int
    parameters: int
    size: int
    device: str
    precision: str
    seconds: float
    warnings: tuple[str, ...] = ()
