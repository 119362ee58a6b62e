"""Fitting a linear probe. Its backbone is built, stored and run once for all cells."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

from rankshift import files
from rankshift.errors import StageError
from rankshift.progress import say, warn
from rankshift.training.backbones.building import build_backbone, describe
from rankshift.training.backbones.layers import head_names
from rankshift.training.checkpoints.checkpoint import Card, ProbeShape, write_checkpoint
from rankshift.training.checkpoints.packing import read_backbone, store_backbone
from rankshift.training.checkpoints.restore import PROBE_BACKBONE_CLASSES, restore_backbone
from rankshift.training.checkpoints.tensor_files import (
    DamagedFile,
    read_tensors,
    write_tensors,
)
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.job import PROBE_VERSION, Epoch, ImageNetwork, Outcome, ProbeJob
from rankshift.training.fit.regression import Regression, fit_regression
from rankshift.training.fit.resume import network_settings
from rankshift.training.fit.sigmoid_regression import fit_findings
from rankshift.training.inference.embedding import FrozenBackbone, features_of
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import deterministic, oom_as_error, reseed
from rankshift.training.study_code.calling import showing_user_errors

MEMO_FORMAT = 1


def fit_probe(job: ProbeJob, checkpoint: Path, cache: Path, backbones: Path) -> Outcome:
    """Fits `job`, and writes `checkpoint`, which refers to a file in the folder `backbones`.

    Both folders may be shared with other processes. `backbones` must be kept; `cache` need not.
    """
    started = time.monotonic()
    out_of_memory = f"{job.name}: the device ran out of memory\n  Choose a smaller backbone."
    with (
        showing_user_errors(StageError, job.name),
        oom_as_error(out_of_memory),
        deterministic(),
        reusing_memory(),
    ):
        architecture, preprocessing = describe(job.network)
        probe, parameters = _stored_backbone(job.network, preprocessing.size, cache, backbones)
        card = Card(
            network=architecture.model_copy(update={"probe": probe}),
            classes=job.classes,
            of_findings=job.train.of_findings,
            support=job.train.support(job.classes),
            preprocessing=preprocessing,
            kept_epoch=1,
        )

        def load() -> nn.Module:
            weights = read_backbone(probe, {}, backbones)
            return restore_backbone(card, weights, backbones / probe.file)

        backbone = FrozenBackbone(card.network, preprocessing, load)
        say(f"{job.name}: {backbone.device.describe()}")
        regression = _regression(job, backbone, cache)
    for message in regression.warnings:
        warn(f"{job.name}: {message}")
    write_checkpoint(checkpoint, card, regression.arrays)
    return Outcome(
        history=(Epoch(1, regression.metrics),),
        kept_epoch=1,
        parameters=parameters + (probe.features + 1) * len(job.classes),
        size=card.size,
        device=backbone.device.kind,
        precision="float32",
        seconds=time.monotonic() - started,
        warnings=regression.warnings,
    )


def _stored_backbone(
    network: ImageNetwork, size: int, cache: Path, backbones: Path
) -> tuple[ProbeShape, int]:
    """Stores the backbone unless that was done. Also returns its number of parameters."""
    settings = [PROBE_VERSION, [network_settings(network), timm.__version__, torch.__version__]]
    memo = cache / "probes" / f"v{MEMO_FORMAT}-{files.content_hash(settings)[:32]}.safetensors"
    with suppress(FileNotFoundError, DamagedFile):
        found = read_tensors(memo, MEMO_FORMAT)[0]
        probe = ProbeShape.model_validate(found["probe"])
        if (backbones / probe.file).is_file():
            return probe, found["parameters"]
    reseed(0, 0)
    module = build_backbone(network, PROBE_BACKBONE_CLASSES)
    module.eval()
    heads = tuple(f"{head}." for head in head_names(module))
    parameters = 0
    with torch.no_grad():
        features = features_of(module, torch.zeros(2, 3, size, size)).shape[1]
        for name, parameter in module.named_parameters():
            if name.startswith(heads):
                parameter.zero_()  # so that the hash is of the backbone alone
            else:
                parameters += parameter.numel()
    probe = store_backbone(export_weights(module), features, backbones)
    details = {"probe": probe.model_dump(), "parameters": parameters}
    write_tensors(memo, {}, {"format": MEMO_FORMAT, **details})
    return probe, parameters


def _regression(job: ProbeJob, backbone: FrozenBackbone, cache: Path) -> Regression:
    features = backbone.cached(job.train.media, cache)
    if not np.isfinite(features).all():
        raise StageError(
            f"{job.name}: its backbone gives features that are not numbers\n  Check its weights."
        )
    labels = job.train.targets(job.classes)
    if job.train.of_findings:
        return fit_findings(features, labels, job.groups)
    return fit_regression(features, labels, job.groups, len(job.classes))
