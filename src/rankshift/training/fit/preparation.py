"""Building a job's network on the device, and the loaders of its batches."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from rankshift.readers.array_cache import CachedArrays
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.backbones.sequences import (
    Embeddings,
    Encoder,
    SequenceModel,
    short_clip_warnings,
)
from rankshift.training.checkpoints.checkpoint import (
    Architecture,
    Card,
    SequenceShape,
    read_checkpoint,
)
from rankshift.training.checkpoints.restore import restore_backbone
from rankshift.training.checkpoints.tensor_files import Arrays
from rankshift.training.fit.job import Examples, ImageNetwork, Job, SequenceHead
from rankshift.training.fit.recipe import Indices, Labels
from rankshift.training.images.augment import augment, augments
from rankshift.training.images.frames import (
    as_images,
    cached_frames,
    measure_preprocessing,
    standardize,
)
from rankshift.training.images.preprocessing import Preprocessing
from rankshift.training.runtime.devices import Device, find_device, reseed
from rankshift.training.runtime.transfers import prefetched
from rankshift.training.study_code.calling import ItemLosses, load_augmentation, load_loss


@dataclass(frozen=True)
class BatchLoader:
    """`read` gives items' rows on the host, and `finish` makes inputs of them on the device."""

    labels: Labels
    read: Callable[[Indices], NDArray[Any]]
    finish: Callable[[Tensor, Generator | None], Tensor] = lambda rows, _: rows

    @contextmanager
    def inputs(
        self, batches: Iterable[Indices], device: Device, rng: Generator | None = None
    ) -> Iterator[Iterator[Tensor]]:
        """Each batch's inputs. They are augmented only with `rng`, and only once they are taken."""
        with closing(prefetched(self.read, batches, device.kind)) as rows:
            yield (self.finish(batch, rng) for batch in rows)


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
    custom_loss: ItemLosses | None = None
    warnings: tuple[str, ...] = ()


def training_device(job: Job) -> Device:
    if isinstance(job.network, SequenceHead):
        return find_device(job.recipe.precision)
    return find_device(job.recipe.precision, describe(job.network)[0].takes_channels_last)


def prepare(job: Job, cache: Path, device: Device) -> TrainingSetup:
    if isinstance(job.network, SequenceHead):
        setup = _for_clips(job, job.network, cache, device)
    else:
        setup = _for_images(job, job.network, cache, device)
    return replace(setup, custom_loss=load_loss(job.recipe, job.code))


def _subsets(job: Job) -> list[Examples]:
    return [examples for examples in (job.train, job.validation) if examples and examples.labels]


def _for_images(job: Job, backbone: ImageNetwork, cache: Path, device: Device) -> TrainingSetup:
    architecture, preprocessing = describe(backbone)
    reseed(job.seed, 0)
    network = device.move(build_backbone(backbone, len(job.classes)))
    custom = load_augmentation(job.recipe, job.code)
    frames = [cached_frames(part.media, preprocessing.resizing, cache) for part in _subsets(job)]
    if job.recipe.normalize == "training_set":
        preprocessing = measure_preprocessing(frames[0], preprocessing)

    def finish(pixels: Tensor, rng: Generator | None) -> Tensor:
        images = as_images(pixels, device)
        if rng is not None and augments(job.recipe):
            images = augment(images, job.recipe, rng, custom)
        return standardize(images, preprocessing)

    def loader(examples: Examples, rows: CachedArrays) -> BatchLoader:
        return BatchLoader(examples.targets(job.classes), rows.take, finish)

    return TrainingSetup(network, architecture, preprocessing, *map(loader, _subsets(job), frames))


def _for_clips(job: Job, head: SequenceHead, cache: Path, device: Device) -> TrainingSetup:
    card, weights = read_checkpoint(head.encoder)
    assert isinstance(card, Card), "an encoder is a fine-tuned model"
    device = replace(device, channels_last=card.network.takes_channels_last)
    encoder = Encoder(restore_backbone(card, weights, head.encoder), card.preprocessing, device)
    backbone = card.network.identity
    clips = [encoder.cached(part.media, head.window, backbone, cache) for part in _subsets(job)]
    shape = SequenceShape.of(head, encoder.features, len(card.classes))
    reseed(job.seed, 0)
    network = SequenceModel(shape, len(job.classes))
    network.standardize_by(clips[0])

    def loader(examples: Examples, embeddings: Embeddings) -> BatchLoader:
        return BatchLoader(examples.targets(job.classes), embeddings.take)

    paths = [path for examples in _subsets(job) for path in examples.media.paths]
    short = [flag for embeddings in clips for flag in embeddings.are_short()]
    warnings = short_clip_warnings(paths, short, head.window)
    if augments(job.recipe):
        warnings.append("a sequence model learns from fixed embeddings, so it is not augmented")
    return TrainingSetup(
        device.move(network),
        card.network.model_copy(update={"sequence": shape}),
        card.preprocessing,
        *map(loader, _subsets(job), clips),
        encoder=weights,
        encoder_parameters=sum(parameter.numel() for parameter in encoder.network.parameters()),
        warnings=tuple(warnings),
    )
