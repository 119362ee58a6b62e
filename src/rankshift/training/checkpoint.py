"""A trained model as one file: weights and a model card. Importing this does not import torch."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from rankshift.config.base import SettingsBlock
from rankshift.errors import InputError
from rankshift.training.job import SequenceHead
from rankshift.training.tensor_files import Arrays, DamagedFile, read_tensors, write_tensors

CHECKPOINT_FORMAT = 1
MAX_SIZE = 4096


class Preprocessing(SettingsBlock):
    """RGB, resized to a square without cropping, scaled to 0..1, then standardised."""

    size: Annotated[int, Field(ge=1, le=MAX_SIZE)]
    resize: Literal["lanczos"] = "lanczos"
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


class SequenceShape(SettingsBlock):
    kind: Literal["gru", "transformer"]
    window: PositiveInt
    width: PositiveInt
    layers: PositiveInt
    features: PositiveInt  # of one frame's embedding
    encoder_classes: PositiveInt

    @classmethod
    def of(cls, head: SequenceHead, features: int, encoder_classes: int) -> Self:
        settings = {name: getattr(head, name) for name in ("kind", "window", "width", "layers")}
        return cls(**settings, features=features, encoder_classes=encoder_classes)


class Architecture(SettingsBlock):
    backbone: str  # only ever looked up among the installed architectures
    sequence: SequenceShape | None = None


class Card(SettingsBlock):
    """A checkpoint's metadata: all that is needed to rebuild the network and feed it."""

    format: int = CHECKPOINT_FORMAT
    network: Architecture
    classes: tuple[str, ...] = Field(min_length=1)
    support: tuple[NonNegativeInt, ...]  # training items of each class
    preprocessing: Preprocessing
    kept_epoch: PositiveInt

    @property
    def size(self) -> int:
        return self.preprocessing.size

    @property
    def media(self) -> Literal["image", "clip"]:
        return "clip" if self.network.sequence else "image"

    @model_validator(mode="after")
    def _counts_every_class(self) -> Self:
        if not len(self.support) == len(self.classes) == len(set(self.classes)):
            raise ValueError("classes and support don't pair up")
        return self


def write_checkpoint(path: Path, card: Card, weights: Arrays) -> None:
    write_tensors(path, weights, card.model_dump(mode="json"))


def read_checkpoint(path: Path) -> tuple[Card, Arrays]:
    try:
        metadata, weights = read_tensors(path, CHECKPOINT_FORMAT)
        return Card.model_validate(metadata), weights
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Check the path.") from None
    except DamagedFile as error:
        raise unusable(path, str(error)) from None
    except pydantic.ValidationError:
        raise unusable(path, "its card is not valid") from None


def read_card(path: Path) -> Card:
    """The model card of a checkpoint file. Raises InputError if any part of it is damaged."""
    return read_checkpoint(path)[0]


def unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or no checkpoint: {cause}\n"
        "  Restore it from a copy, or delete it and train again."
    )
