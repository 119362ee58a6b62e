"""From a job to a network on the device, and the inputs that feed it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from rankshift.errors import Faults, InputError
from rankshift.readers.array_cache import CachedArrays
from rankshift.training.augment import augment, augments
from rankshift.training.backbones import build_backbone, describe, size_of
from rankshift.training.checkpoint import (
    Architecture,
    Preprocessing,
    SequenceShape,
    read_checkpoint,
)
from rankshift.training.devices import Device, reseed
from rankshift.training.frames import cached_frames, measure_preprocessing, standardize, to_images
from rankshift.training.inference import restore_backbone
from rankshift.training.job import Backbone, Examples, Job, SequenceHead
from rankshift.training.recipe import Indices
from rankshift.training.sequences import Embeddings, Encoder, SequenceModel, short_clips_warning
from rankshift.training.tensor_files import Arrays


@dataclass(frozen=True)
class Feed:
    """`inputs` augments only when it is given a generator, which evaluation never does."""

    labels: Indices
    inputs: Callable[[Indices, Generator | None], Tensor]


@dataclass(frozen=True)
class Prepared:
    network: nn.Module
    support: Indices  # training items of each class
    architecture: Architecture
    preprocessing: Preprocessing
    train: Feed
    validation: Feed | None
    encoder: Arrays = field(default_factory=dict)  # a sequence model's fixed weights
    encoder_parameters: int = 0
    warnings: tuple[str, ...] = ()


def prepare(job: Job, cache: Path, device: Device) -> Prepared:
    _check(job)
    if isinstance(job.network, SequenceHead):
        return _for_clips(job, job.network, cache, device)
    return _for_images(job, job.network, cache, device)


def _check(job: Job) -> None:
    faults = Faults()
    if not job.train.labels:
        faults.add(f"{job.name} has no training items\n  Check its source and filters.")
    if job.recipe.needs_validation and not (job.validation and job.validation.labels):
        faults.add(
            f"{job.name} has no validation items, which `keep: best` and `patience` need\n"
            "  Give its source a validation part."
        )
    labels = {*job.train.labels, *(job.validation.labels if job.validation else ())}
    for label in sorted(labels - set(job.classes)):
        faults.add(f"{job.name}: the label '{label}' is none of its classes\n  Map or ignore it.")
    faults.raise_any()


def _class_numbers(job: Job, examples: Examples) -> Indices:
    numbers = {name: number for number, name in enumerate(job.classes)}
    return np.array([numbers[label] for label in examples.labels], np.int64)


def _sides(job: Job) -> list[Examples]:
    return [job.train, *([job.validation] if job.validation and job.validation.labels else [])]


def _for_images(job: Job, backbone: Backbone, cache: Path, device: Device) -> Prepared:
    described, size = describe(backbone.name), size_of(backbone)
    reseed(job.seed, 0)
    network = device.place(build_backbone(backbone, len(job.classes)))
    frames = [cached_frames(side.media, size, cache) for side in _sides(job)]
    if job.recipe.normalize == "training_set":
        preprocessing = measure_preprocessing(frames[0], size)
    else:
        preprocessing = Preprocessing(size=size, mean=described.mean, std=described.std)

    def feed(side: Examples, rows: CachedArrays) -> Feed:
        def inputs(indices: Indices, random: Generator | None) -> Tensor:
            images = to_images(rows.take(indices), device)
            if random is not None and augments(job.recipe):
                images = augment(images, job.recipe, random)
            return standardize(images, preprocessing)

        return Feed(_class_numbers(job, side), inputs)

    train, *validation = map(feed, _sides(job), frames)
    return Prepared(
        network,
        np.bincount(train.labels, minlength=len(job.classes)),
        Architecture(backbone=described.name),
        preprocessing,
        train,
        next(iter(validation), None),
    )


def _for_clips(job: Job, head: SequenceHead, cache: Path, device: Device) -> Prepared:
    card, weights = read_checkpoint(head.encoder)
    if card.media != "image":
        raise InputError(f"{job.name}: its encoder is a sequence model\n  Name an image model.")
    encoder = Encoder(restore_backbone(card, weights, head.encoder), card.preprocessing, device)
    backbone = card.network.backbone
    clips = [encoder.cached(side.media, head.window, backbone, cache) for side in _sides(job)]
    shape = SequenceShape(
        kind=head.kind,
        window=head.window,
        width=head.width,
        layers=head.layers,
        features=encoder.features,
        encoder_classes=len(card.classes),
    )
    reseed(job.seed, 0)
    network = SequenceModel(shape, len(job.classes))
    network.standardize_by(clips[0])

    def feed(side: Examples, embeddings: Embeddings) -> Feed:
        labels = _class_numbers(job, side)
        return Feed(labels, lambda indices, _: device.tensor(embeddings.take(indices)))

    paths = [path for side in _sides(job) for path in side.media.paths]
    short = [flag for side in clips for flag in side.are_short()]
    warnings = [short_clips_warning(paths, short, head.window)]
    if augments(job.recipe):
        warnings.append("a sequence model learns from fixed embeddings, so it is not augmented")
    train, *validation = map(feed, _sides(job), clips)
    return Prepared(
        device.place(network),
        np.bincount(train.labels, minlength=len(job.classes)),
        Architecture(backbone=backbone, sequence=shape),
        card.preprocessing,
        train,
        next(iter(validation), None),
        encoder=weights,
        encoder_parameters=sum(parameter.numel() for parameter in encoder.network.parameters()),
        warnings=tuple(filter(None, warnings)),
    )
