"""A trained model as one file: weights and a model card. Importing this does not import torch."""

import json
import operator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from safetensors import SafetensorError, safe_open

from rankshift import files
from rankshift.analysis.adapting.adapter import Adapter, AnyAdapter, Array
from rankshift.config.base import SettingsBlock
from rankshift.errors import InputError
from rankshift.training.backbones.hub import TRANSFORMERS
from rankshift.training.checkpoints.tensor_files import (
    METADATA_KEY,
    Arrays,
    DamagedFile,
    read_tensors,
    write_tensors,
)
from rankshift.training.fit.job import SequenceHead
from rankshift.training.images.preprocessing import Preprocessing

CHECKPOINT_FORMAT = 3
FINDINGS_FORMAT = 4  # only for models of findings, whose outputs an earlier release would misread
# How the names of tensors start: an ensemble member's, and those of a probe's embedded backbone.
MEMBER_PREFIX = "members.{}."
BACKBONE_PREFIX = "backbones.{}."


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


class ProbeShape(SettingsBlock):
    weights: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # the hash of the frozen backbone
    features: PositiveInt
    embedded: bool = False  # whether the checkpoint holds that backbone

    @property
    def file(self) -> str:
        return f"{self.weights}.safetensors"


class Architecture(SettingsBlock):
    """`backbone` is only ever looked up among the installed architectures, or in `sources`."""

    backbone: str
    sequence: SequenceShape | None = None
    config: dict[str, Any] | None = None  # of a Hugging Face model
    sources: dict[str, str] | None = None  # the text of each file of a study's network
    probe: ProbeShape | None = None
    pooled: bool = False  # the head reads the embedding of a CLIP's or SigLIP's image tower

    @property
    def identity(self) -> str:
        """Differs between any two image networks that could compute something else."""
        if self.config or self.sources:
            return files.content_hash(self.config or [self.backbone, self.sources])
        return self.backbone

    @property
    def is_transformers(self) -> bool:
        return bool(self.config) and self.backbone.startswith(TRANSFORMERS)

    @property
    def takes_channels_last(self) -> bool:
        """Other networks than timm's and torchvision's may `view` a convolution's output."""
        return not self.sources and not self.is_transformers


class _BaseCard(SettingsBlock):
    classes: tuple[str, ...] = Field(min_length=1)
    # Each class is a finding, with a sigmoid of its own. Other cards are stored without this key.
    of_findings: bool = Field(False, exclude_if=operator.not_)

    def probabilities_of(self, logits: Array) -> Array:
        """Both are tensors of shape (items, classes)."""
        return logits.sigmoid() if self.of_findings else logits.softmax(1)

    @property
    def cards(self) -> tuple["Card", ...]:
        """The card of each single model."""
        raise NotImplementedError

    @property
    def media(self) -> Literal["image", "clip"]:
        return "clip" if any(card.network.sequence for card in self.cards) else "image"

    @property
    def has_code(self) -> bool:
        """Whether loading it runs Python that the checkpoint carries."""
        return any(card.network.sources for card in self.cards)

    @property
    def backbone_files(self) -> tuple[str, ...]:
        """The names of the files of frozen backbones that it needs and does not hold."""
        probes = [card.network.probe for card in self.cards]
        return tuple(sorted({probe.file for probe in probes if probe and not probe.embedded}))

    @property
    def extras(self) -> tuple[str, ...]:
        """The extras of rankshift that loading it needs."""
        return ("huggingface",) if any(card.network.is_transformers for card in self.cards) else ()


class Card(_BaseCard):
    """A checkpoint's metadata: all that is needed to rebuild the network and feed it."""

    network: Architecture
    support: tuple[NonNegativeInt, ...] | None  # training items of each class, if known
    preprocessing: Preprocessing
    kept_epoch: PositiveInt | None

    @property
    def cards(self) -> tuple["Card", ...]:
        return (self,)

    @property
    def size(self) -> int:
        return self.preprocessing.size

    @model_validator(mode="after")
    def _counts_every_class(self) -> Self:
        if not len(self.support or self.classes) == len(self.classes) == len(set(self.classes)):
            raise ValueError("classes and support don't pair up")
        return self


class Member(SettingsBlock):
    card: Card
    weight: PositiveFloat  # its share of the mean


class EnsembleCard(_BaseCard):
    """The metadata of several models in one file, whose probabilities are averaged."""

    members: tuple[Member, ...] = Field(min_length=1)

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(member.card for member in self.members)

    @property
    def support(self) -> tuple[int, ...] | None:
        """For each class, the most training items that a member had. None if one's are unknown."""
        counts = [dict(zip(c.classes, c.support, strict=True)) for c in self.cards if c.support]
        if len(counts) < len(self.members):
            return None
        return tuple(max(count.get(name, 0) for count in counts) for name in self.classes)

    @model_validator(mode="after")
    def _members_share_the_classes(self) -> Self:
        if any(set(card.classes) - set(self.classes) for card in self.cards):
            raise ValueError("members have other classes")
        if any(card.of_findings != self.of_findings for card in self.cards):
            raise ValueError("some members are of findings, and some are not")
        return self


class AdaptedMember(Member):
    model: str  # among whose members its `weight` is its share
    counts_as: tuple[str | None, ...]  # each output's class, or None to leave it out


class AdaptedCard(_BaseCard):
    """The metadata of a model that is adapted to a site: its networks, and how they are pooled.

    One with a new head has a single member, which is a probe, and a plain adapter.
    """

    members: tuple[AdaptedMember, ...] = Field(min_length=1)
    adapter: AnyAdapter
    site: str

    @property
    def cards(self) -> tuple[Card, ...]:
        return tuple(member.card for member in self.members)

    @property
    def support(self) -> None:
        """Any class can be called, whatever its networks were trained on."""

    @model_validator(mode="after")
    def _fits_its_adapter(self) -> Self:
        Adapter.from_json(self.adapter.to_json(), "this checkpoint")
        models = {member.model for member in self.members}
        if (models, self.classes) != (set(self.adapter.models), self.adapter.classes):
            raise ValueError("the adapter is for other models or classes")
        if any(len(member.counts_as) != len(member.card.classes) for member in self.members):
            raise ValueError("outputs and classes don't pair up")
        return self


AnyCard = Card | EnsembleCard | AdaptedCard


def write_checkpoint(path: Path, card: AnyCard, weights: Arrays) -> None:
    version = FINDINGS_FORMAT if card.of_findings else CHECKPOINT_FORMAT
    write_tensors(path, weights, {"format": version, **card.model_dump(mode="json")})


def read_checkpoint(path: Path) -> tuple[AnyCard, Arrays]:
    metadata, weights = read_model_file(path)
    several = AdaptedCard if "adapter" in metadata else EnsembleCard
    try:
        return (several if "members" in metadata else Card).model_validate(metadata), weights
    except pydantic.ValidationError:
        raise unusable(path, "its card is not valid") from None


def read_model_file(path: Path) -> tuple[dict[str, Any], Arrays]:
    """The metadata, less its format, and the tensors of a checkpoint or a frozen backbone."""
    try:
        metadata, weights = read_tensors(path, FINDINGS_FORMAT)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}\n  Check the path.") from None
    except DamagedFile as error:
        raise unusable(path, str(error)) from None
    del metadata["format"]
    return metadata, weights


def read_card(path: Path) -> AnyCard:
    """The model card of a checkpoint file. Raises InputError if any part of it is damaged."""
    return read_checkpoint(path)[0]


def peek_card(path: Path) -> Card | None:
    """The card in a file's header, unchecked, if that is the checkpoint of a single model."""
    try:
        with safe_open(path, framework="np") as stored:
            metadata = json.loads((stored.metadata() or {})[METADATA_KEY])
        return Card.model_validate(
            {key: metadata[key] for key in metadata.keys() & Card.model_fields}
        )
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError):
        return None


def unusable(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged or no checkpoint: {cause}\n"
        "  Restore it from a copy, or delete it and train again."
    )
