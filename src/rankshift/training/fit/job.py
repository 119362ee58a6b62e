"""The inputs and results of training. Importing this does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankshift.config.recipes import Recipe
from rankshift.training.study_code.sources import Code

# Part of every cell's fingerprint: raise it when the same job would give other weights.
TRAINING_VERSION = 1
# The same for linear probes.
PROBE_VERSION = 1
# And for adapted models.
ADAPTING_VERSION = 1

ResizeMethod = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


@dataclass(frozen=True)
class Media:
    """Image or clip files, each with the SHA-256 of its bytes."""

    paths: tuple[Path, ...]
    hashes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.paths)


@dataclass(frozen=True)
class Examples:
    """Files, each with the name of its class, or else with a mark for each finding."""

    media: Media
    labels: tuple[str, ...]
    marks: pd.DataFrame | None = field(default=None, compare=False)  # a column per finding

    @property
    def of_findings(self) -> bool:
        return self.marks is not None

    @property
    def content(self) -> list[Any]:
        """All that training depends on, for a hash."""
        marks = [] if self.marks is None else [self.marks.to_dict("list")]
        return [self.media.hashes, self.labels, *marks]

    def targets(self, classes: Sequence[str]) -> NDArray[Any]:
        """Each item's index among the classes, or else its marks, of shape (items, classes)."""
        if self.marks is not None:
            return self.marks[list(classes)].to_numpy(np.float32)
        index_of = {name: index for index, name in enumerate(classes)}
        return np.array([index_of[label] for label in self.labels], np.int64)

    def support(self, classes: Sequence[str]) -> tuple[int, ...]:
        """The number of items of each class, or with each finding."""
        if self.marks is None:
            return tuple(map(self.labels.count, classes))
        return tuple((self.targets(classes) == 1).sum(axis=0).tolist())


@dataclass(frozen=True)
class Pin:
    """The content of a Hugging Face model, and where to get it: a commit or a local folder."""

    content: str  # a SHA-256 over its configuration and weights
    revision: str | None = None
    folder: Path | None = None
    processor: str | None = None  # a hash of the image processor in processor_config.json


@dataclass(frozen=True)
class Backbone:
    """A timm name, `torchvision/NAME`, or with a `pin`, `hf:NAME` or `hf-hub:NAME`.

    `size` defaults to that of the pretrained weights.
    """

    name: str
    pretrained: bool = True
    weights: Path | None = None
    size: int | None = None
    pin: Pin | None = None
    state_key: str | None = None  # which of `weights`, if the file holds several sets
    pooled: bool = False  # the head reads a CLIP's or SigLIP's embedding, not its mean token
    # A hub model as releases up to 0.2.0 trained it: cropped, and without processor_config.json.
    legacy: bool = False

    @property
    def hub_inputs(self) -> dict[str, Any]:
        """What sets its fingerprints apart from a legacy model's."""
        if self.pin is None or self.legacy:
            return {}
        return {"whole frame": True, "pooled": self.pooled, "processor": self.pin.processor}


@dataclass(frozen=True)
class CodeNetwork:
    """A network from a study's function `build(classes: int)`. `size` defaults to 224."""

    code: Code
    weights: Path | None = None  # to start from, apart from the last layer
    size: int | None = None
    state_key: str | None = None


ImageNetwork = Backbone | CodeNetwork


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
    network: ImageNetwork | SequenceHead
    recipe: Recipe
    seed: int
    classes: tuple[str, ...]
    train: Examples
    validation: Examples | None = None
    code: tuple[Code, ...] = ()  # the functions that the recipe names

    @property
    def support(self) -> tuple[int, ...]:
        """The number of training items of each class."""
        return self.train.support(self.classes)

    @property
    def has_validation(self) -> bool:
        return bool(self.validation and self.validation.labels)


@dataclass(frozen=True)
class ProbeJob:
    """A logistic regression on a frozen network's features. It draws nothing, so it has no seed."""

    name: str  # for messages only
    network: ImageNetwork
    classes: tuple[str, ...]
    train: Examples
    groups: tuple[str, ...]  # of each training item


@dataclass(frozen=True)
class TrainedModel:
    """Weights from elsewhere, head included, and the preprocessing that they were trained with."""

    network: ImageNetwork  # for its architecture and size only
    weights: Path
    classes: tuple[str, ...]  # in the order of the head's outputs
    mean: tuple[float, float, float] | None = None  # the backbone's if unset
    std: tuple[float, float, float] | None = None
    # Without either of these two, the backbone's library resizes and crops as it does to evaluate.
    resize: ResizeMethod | None = None
    crop_from: int | tuple[int, int] | None = None  # the shorter side, or height and width
    state_key: str | None = None  # which weights, if the file holds several sets
    of_findings: bool = False  # each output has a sigmoid of its own


@dataclass(frozen=True)
class Epoch:
    """`metrics` has train_loss and lr; with validation items also val_loss and val_<metric>."""

    number: int  # from 1
    metrics: dict[str, float]


OnEpoch = Callable[[Epoch], None]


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
    adaptation: dict[str, Any] | None = None  # an adapted model's method and adapter
