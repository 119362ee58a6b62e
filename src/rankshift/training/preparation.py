"""Building a job's network on the device, and the loaders of its batches."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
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
from rankshift.training.sequences import Embeddings, Encoder, SequenceModel, short_clip_warnings
from rankshift.training.tensor_files import Arrays


@dataclass(frozen=True)
class BatchLoader:
    """`inputs` augments only when it is given a generator, which evaluation never does."""

    labels: Indices
    inputs: Callable[[Indices, Generator | None], Tensor]


@dataclass(frozen=True)
class TrainingSetup:
    network: nn.Module
    architecture: Architecture
    preprocessing: Preprocessing
    train: BatchLoader
    validation: BatchLoader | None = None
    _: KW_ONLY
    encoder: Arrays = field(default_factory=dict)  # a sequence model's fixed weights
    encoder_parameters: int = 0
    warnings: tuple[str, ...] = ()


def prepare(job: Job, cache: Path, device: Device) -> TrainingSetup:
    _check(job)
    if isinstance(job.network, SequenceHead):
        return _for_clips(job, job.network, cache, device)
    return _for_images(job, job.network, cache, device)


def _check(job: Job) -> None:
    faults = Faults()
    if not job.train.labels:
        faults.add(f"{job.name} has no training items\n  Check its source and filters.")
    if job.recipe.needs_validation and not job.has_validation:
        faults.add(
            f"{job.name} has no validation items, which `keep: best` and `patience` need\n"
            "  Give its source a validation part."
        )
    labels = {label for examples in _subsets(job) for label in examples.labels}
    for label in sorted(labels - set(job.classes)):
        faults.add(f"{job.name}: the label '{label}' is none of its classes\n  Map or ignore it.")
    faults.raise_any()


def _class_indices(job: Job, examples: Examples) -> Indices:
    index_of = {name: index for index, name in enumerate(job.classes)}
    return np.array([index_of[label] for label in examples.labels], np.int64)


def _subsets(job: Job) -> list[Examples]:
    return [examples for examples in (job.train, job.validation) if examples and examples.labels]


def _for_images(job: Job, backbone: Backbone, cache: Path, device: Device) -> TrainingSetup:
    info, size = describe(backbone.name), size_of(backbone)
    reseed(job.seed, 0)
    network = device.move(build_backbone(backbone, len(job.classes)))
    frames = [cached_frames(examples.media, size, cache) for examples in _subsets(job)]
    if job.recipe.normalize == "training_set":
        preprocessing = measure_preprocessing(frames[0], size)
    else:
        preprocessing = Preprocessing(size=size, mean=info.mean, std=info.std)

    def loader(examples: Examples, rows: CachedArrays) -> BatchLoader:
        def inputs(indices: Indices, rng: Generator | None) -> Tensor:
            images = to_images(rows.take(indices), device)
            if rng is not None and augments(job.recipe):
                images = augment(images, job.recipe, rng)
            return standardize(images, preprocessing)

        return BatchLoader(_class_indices(job, examples), inputs)

    architecture = Architecture(backbone=info.name)
    return TrainingSetup(network, architecture, preprocessing, *map(loader, _subsets(job), frames))


def _for_clips(job: Job, head: SequenceHead, cache: Path, device: Device) -> TrainingSetup:
    card, weights = read_checkpoint(head.encoder)
    if card.media != "image":
        raise InputError(f"{job.name}: its encoder is a sequence model\n  Name an image model.")
    encoder = Encoder(restore_backbone(card, weights, head.encoder), card.preprocessing, device)
    backbone = card.network.backbone
    clips = [encoder.cached(part.media, head.window, backbone, cache) for part in _subsets(job)]
    shape = SequenceShape.of(head, encoder.features, len(card.classes))
    reseed(job.seed, 0)
    network = SequenceModel(shape, len(job.classes))
    network.standardize_by(clips[0])

    def loader(examples: Examples, embeddings: Embeddings) -> BatchLoader:
        labels = _class_indices(job, examples)
        return BatchLoader(labels, lambda indices, _: device.tensor(embeddings.take(indices)))

    paths = [path for examples in _subsets(job) for path in examples.media.paths]
    short = [flag for embeddings in clips for flag in embeddings.are_short()]
    warnings = short_clip_warnings(paths, short, head.window)
    if augments(job.recipe):
        warnings.append("a sequence model learns from fixed embeddings, so it is not augmented")
    return TrainingSetup(
        device.move(network),
        Architecture(backbone=backbone, sequence=shape),
        card.preprocessing,
        *map(loader, _subsets(job), clips),
        encoder=weights,
        encoder_parameters=sum(parameter.numel() for parameter in encoder.network.parameters()),
        warnings=tuple(warnings),
    )
