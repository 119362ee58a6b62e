"""A quick measurement of what a job will cost, with no data and no download."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from rankshift.errors import InputError
from rankshift.training.backbones.building import create_network, describe
from rankshift.training.backbones.layers import enter_training_mode, freeze
from rankshift.training.backbones.sequences import SequenceModel
from rankshift.training.checkpoints.checkpoint import SequenceShape
from rankshift.training.fit.frozen import find_frozen_prefix
from rankshift.training.fit.job import Job, SequenceHead
from rankshift.training.fit.loop import out_of_memory_message
from rankshift.training.fit.preparation import training_device
from rankshift.training.fit.recipe import build_optimizer, trainable_fraction
from rankshift.training.images.augment import varies_inputs
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import Device, deterministic, oom_as_error
from rankshift.training.study_code.calling import showing_user_errors

CPU_BATCH = 4  # a CPU is about as fast per item on few as on many
LONG_ENOUGH_SECONDS = 0.2
ASSUMED_FEATURES = 768


def seconds_per_item(job: Job) -> tuple[float, int]:
    """Training seconds per item and epoch, averaged over all epochs, and the checkpoint's bytes.

    Decoding, validation and the embedding of clips are left out. A sequence model's bytes
    include its encoder only if that has been trained.
    """
    device = training_device(job)
    with (
        showing_user_errors(InputError, job.name),
        oom_as_error(out_of_memory_message(job, device)),
        deterministic(),
        reusing_memory(),
    ):
        return _measure(job, device)


def _measure(job: Job, device: Device) -> tuple[float, int]:
    recipe = job.recipe
    count = max(2, math.ceil(recipe.batch_size / recipe.accumulate))
    encoder_bytes = 0
    network: nn.Module
    if isinstance(job.network, SequenceHead):
        head = job.network
        if head.encoder.is_file():
            encoder_bytes = head.encoder.stat().st_size
        network = SequenceModel(SequenceShape.of(head, ASSUMED_FEATURES, 1), len(job.classes))
        inputs = torch.randn(count, head.window, ASSUMED_FEATURES, device=device.kind)
    else:
        architecture, preprocessing = describe(job.network)
        size = preprocessing.size
        network = create_network(architecture, size, len(job.classes), job.network)
        if device.kind == "cpu":
            count = min(count, max(CPU_BATCH, CPU_BATCH * 224**2 // size**2))
        inputs = torch.randn(count, 3, size, size).to(device.kind, memory_format=device.layout)
    network = device.move(network)
    phases = [(1, recipe.head_epochs), (recipe.head_epochs + 1, recipe.epochs - recipe.head_epochs)]
    seconds = sum(_time_phase(job, network, inputs, device, first, n) for first, n in phases if n)
    network_bytes = sum(tensor.nbytes for tensor in network.state_dict().values())
    return seconds / recipe.epochs, network_bytes + encoder_bytes


def _time_phase(
    job: Job, network: nn.Module, inputs: Tensor, device: Device, first: int, epochs: int
) -> float:
    fraction, count = trainable_fraction(job, first), len(inputs)
    freeze(network, fraction)
    forward: Callable[[Tensor], Tensor] = network
    precompute_seconds = 0.0
    precomputes = fraction < 1 and epochs > 1 and not varies_inputs(job.recipe)
    if precomputes and (prefix := find_frozen_prefix(network, inputs.shape[-1], device)):
        images = inputs
        with torch.no_grad(), device.autocast():
            inputs, forward = prefix.frozen_part(images), prefix.trainable_part
            precompute_seconds = _time(lambda: prefix.frozen_part(images), device)
    enter_training_mode(network, fraction)
    optimizer = build_optimizer(job.recipe, (p for p in network.parameters() if p.requires_grad))

    def backward() -> None:
        with device.autocast():
            logits = forward(inputs)
        logits.float().logsumexp(1).mean().backward()

    step = _time(backward, device) / count + _time(optimizer.step, device) / job.recipe.batch_size
    return precompute_seconds / count + epochs * step


def _time(work: Callable[[], object], device: Device) -> float:
    work()  # the first call sets kernels up
    device.wait()
    times: list[float] = []
    while sum(times) < LONG_ENOUGH_SECONDS and len(times) < 5:
        started = time.perf_counter()
        work()
        device.wait()
        times.append(time.perf_counter() - started)
    return min(times)
