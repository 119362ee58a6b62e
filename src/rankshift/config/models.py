"""The entries of `models` and `heads`, and the keys that each kind of model has."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from rankshift.config.base import Key, OneOrMore, ScoreKind, SettingsBlock, Text
from rankshift.config.recipes import CodeReference

_NETWORK = ("backbone", "code", "size")
_START = ("pretrained", "weights", "state_key", "whole_frame")
_FITTING = (*_NETWORK, *_START, "source", "labels", "folds", "seeds", "repeats")
_PREPROCESSING = ("mean", "std", "resize", "crop_from")
READING_KEYS = ("scores", "prediction_column", "positive", "class_order", "corrected_labels")
# A model is of the first kind whose name it has as a key, or else of the last.
KIND_KEYS = {
    "adapt": ("to",),
    "ensemble": (),
    "predictions": (*READING_KEYS, "trained_on"),
    "trained": (*_NETWORK, "classes", *_PREPROCESSING, "state_key", "trained_on"),
    "probe": _FITTING,
    "fine-tuned": (*_FITTING, "recipe"),
}


def kind_of(entry: Mapping[str, Any]) -> str:
    """The kind of an entry of `models`."""
    return next((kind for kind in KIND_KEYS if entry.get(kind) is not None), "fine-tuned")


def keys_of(entry: Mapping[str, Any]) -> set[str]:
    """The keys that make sense in this entry of `models`."""
    kind = kind_of(entry)
    keys = {kind, "title", *KIND_KEYS[kind]}
    return keys - {"backbone", "pretrained"} if entry.get("code") else keys


def _on_unit_scale(values: tuple[float, ...]) -> tuple[float, ...]:
    if max(map(abs, values)) > 1:
        raise ValueError("pixels run from 0 to 1 here. Divide these values by 255")
    return values


Side = Annotated[int, Field(ge=8, le=4096)]
Means = Annotated[tuple[float, float, float], AfterValidator(_on_unit_scale)]
Deviations = Annotated[
    tuple[PositiveFloat, PositiveFloat, PositiveFloat], AfterValidator(_on_unit_scale)
]


class TrainingSettings(SettingsBlock):
    """What image models and sequence heads have in common."""

    title: Text | None = None
    recipe: Key | None = None
    source: Key | None = None
    labels: Key | None = None
    folds: OneOrMore[Text] = ()
    seeds: OneOrMore[NonNegativeInt] = ()
    repeats: OneOrMore[NonNegativeInt] = ()  # more seeds, for the seed spread only


class ModelSettings(TrainingSettings):
    backbone: Text | None = None
    code: CodeReference | None = None
    pretrained: bool = True
    weights: Text | None = None
    size: Side | None = None
    whole_frame: Literal[True] | None = None  # even if an earlier release stored it cropped
    state_key: Text | None = None  # which set of tensors in `weights` or `trained`

    probe: Literal["linear"] | None = None

    trained: Text | None = None
    classes: OneOrMore[Text] = ()  # in the order of the head's outputs
    mean: Means | None = None
    std: Deviations | None = None
    resize: Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"] | None = None
    crop_from: Side | tuple[Side, Side] | None = None  # the size before the centre crop
    trained_on: OneOrMore[Key] = ()  # datasets, for the leak audit

    predictions: Annotated[dict[Key, Text], Field(min_length=1)] | None = None  # by target
    scores: ScoreKind | None = None
    prediction_column: Text | None = None
    positive: OneOrMore[Text] = ()
    class_order: OneOrMore[Text] = ()
    corrected_labels: bool = False

    ensemble: Annotated[OneOrMore[Key], Field(min_length=1)] | None = None

    adapt: Annotated[OneOrMore[Key], Field(min_length=1)] | None = None  # models
    to: Key | None = None  # a target


class HeadSettings(TrainingSettings):
    encoder: Key
    kind: Literal["gru", "transformer"]
    window: PositiveInt = 23
    width: PositiveInt = 256
    layers: PositiveInt = 2
