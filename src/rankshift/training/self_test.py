"""Trying training and prediction on the wanted device, with drawn data and no download."""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from PIL import Image

from rankshift.config.recipes import Recipe
from rankshift.errors import StageError, first_line
from rankshift.files import file_hash
from rankshift.training.fit.job import Backbone, Epoch, Examples, Job, Media, SequenceHead
from rankshift.training.fit.loop import train
from rankshift.training.images.decoding import Pixels
from rankshift.training.inference.prediction import predict
from rankshift.training.inference.scorers import Probabilities
from rankshift.training.runtime.device_choice import using_device

SIZE = 64
MIN_ACCURACY = 0.9
# Between log probabilities, since confident probabilities would all look alike.
MAX_DIFFERENCE = 0.01
RECIPE = Recipe(epochs=8, batch_size=16, lr=1e-3, schedule="cosine")
COLOURS = ("red", "green", "blue")
# Each frame's colour. Only their order tells the classes apart.
ORDERS = {"red first": (0, 0, 2, 1, 1), "green first": (1, 1, 2, 0, 0)}


@dataclass(frozen=True)
class CheckResult:
    claim: str
    holds: bool
    detail: str


class _Interrupted(Exception):
    pass


def run_checks() -> Iterator[CheckResult]:
    """Yields each result as it is made. A check that raises fails, and the others go on."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for job in _jobs(folder):
            for claim, check in CHECKS.items():
                yield _attempt(f"{job.name} {claim}", partial(check, job, folder))


def _attempt(claim: str, check: Callable[[], tuple[bool, str]]) -> CheckResult:
    try:
        with redirect_stderr(io.StringIO()):  # each job's progress
            return CheckResult(claim, *check())
    except Exception as error:  # a faulty driver or build can raise anything
        return CheckResult(claim, False, first_line(error))


def _jobs(folder: Path) -> list[Job]:
    images, new_images = (
        _draw_images(folder / f"images-{seed}", 48, SIZE, seed) for seed in (0, 1)
    )
    clips, new_clips = (_draw_clips(folder / f"clips-{seed}", 32, SIZE, seed) for seed in (0, 1))
    recipe = RECIPE.model_copy(update={"geometric": True, "photometric": "color_jitter"})
    resnet, vit = (Backbone(name, False, size=SIZE) for name in ("test_resnet", "test_vit"))
    convolutional = Job("convolutional net", resnet, recipe, 0, COLOURS, images, new_images)
    head = SequenceHead("gru", _checkpoint(convolutional, folder), window=5, width=64)
    return [
        convolutional,
        replace(convolutional, name="transformer", network=vit),
        Job("GRU", head, RECIPE, 0, tuple(ORDERS), clips, new_clips),
    ]


def _checkpoint(job: Job, folder: Path) -> Path:
    return folder / f"{job.name}.safetensors"


def _train(job: Job, folder: Path, on_epoch: Callable[[Epoch], None] | None = None) -> str:
    """Returns the warnings, as text to append."""
    if isinstance(job.network, SequenceHead) and not job.network.encoder.exists():
        raise StageError("its encoder was not trained")
    outcome = train(job, _checkpoint(job, folder), folder / job.name, folder / "cache", on_epoch)
    return "".join(f"; {warning}" for warning in outcome.warnings)


def _trained(job: Job, folder: Path) -> Path:
    if not (checkpoint := _checkpoint(job, folder)).exists():
        raise StageError("it was not trained")
    return checkpoint


def _predict(job: Job, folder: Path) -> tuple[Probabilities, Examples]:
    assert job.validation
    return predict(_trained(job, folder), job.validation.media, None), job.validation


def _learns(job: Job, folder: Path) -> tuple[bool, str]:
    warnings = _train(job, folder)
    probabilities, unseen = _predict(job, folder)
    right = np.array(job.classes)[probabilities.argmax(axis=1)] == np.array(unseen.labels)
    return right.mean() >= MIN_ACCURACY, f"{right.sum()} of {len(right)} new items right{warnings}"


def _predicts_as_the_cpu(job: Job, folder: Path) -> tuple[bool, str]:
    found, _ = _predict(job, folder)
    with _on_plain_cpu():
        expected, _ = _predict(job, folder)
    difference = np.abs(np.log(found) - np.log(expected)).max()
    return difference <= MAX_DIFFERENCE, f"log probabilities differ by at most {difference:.1e}"


@contextmanager
def _on_plain_cpu() -> Iterator[None]:
    """Without oneDNN, so that a CPU too is compared with other kernels than its usual ones."""
    onednn: Any = torch.backends.mkldnn
    before, onednn.enabled = onednn.enabled, False
    try:
        with using_device("cpu"):
            yield
    finally:
        onednn.enabled = before


def _resumes(job: Job, folder: Path) -> tuple[bool, str]:
    unbroken, stop = _trained(job, folder).read_bytes(), job.recipe.epochs // 2

    def interrupt(epoch: Epoch) -> None:
        if epoch.number == stop:
            raise _Interrupted

    again, resumed = replace(job, name=f"{job.name}, resumed"), list[Epoch]()
    with suppress(_Interrupted):
        _train(again, folder, interrupt)
    warnings = _train(again, folder, resumed.append)
    if resumed[0].number != stop + 1:
        return False, f"stopped after epoch {stop}, it went on with {resumed[0].number}{warnings}"
    is_same = _checkpoint(again, folder).read_bytes() == unbroken
    return (
        is_same,
        f"its weights {'equal' if is_same else 'differ from'} an unbroken run's{warnings}",
    )


CHECKS = {"learns": _learns, "predicts as on the CPU": _predicts_as_the_cpu, "resumes": _resumes}


def _draw_images(folder: Path, count: int, size: int, seed: int) -> Examples:
    """Noise, tinted in the colour that names the class."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    paths = [folder / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths):
        Image.fromarray(_tinted_noise(number % len(COLOURS), size, rng)).save(path)
    return _in_turn(paths, COLOURS)


def _draw_clips(folder: Path, count: int, size: int, seed: int) -> Examples:
    """Such images, in the order that names the class."""
    folder.mkdir()
    rng, orders = np.random.default_rng(seed), list(ORDERS.values())
    paths = [folder / f"{number}.mp4" for number in range(count)]
    for number, path in enumerate(paths):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", 15)  # every build of FFmpeg has this one
            stream.width = stream.height = size
            for colour in orders[number % len(orders)]:
                frame = av.VideoFrame.from_ndarray(_tinted_noise(colour, size, rng), "rgb24")
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return _in_turn(paths, tuple(ORDERS))


def _tinted_noise(channel: int, size: int, rng: np.random.Generator) -> Pixels:
    pixels = rng.integers(0, 160, (size, size, 3), np.uint8)
    pixels[..., channel] += 80
    return pixels


def _in_turn(paths: Sequence[Path], classes: Sequence[str]) -> Examples:
    labels = tuple(classes[number % len(classes)] for number in range(len(paths)))
    return Examples(Media(tuple(paths), tuple(map(file_hash, paths))), labels)
