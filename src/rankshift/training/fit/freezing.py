"""A trained image network as a frozen backbone, on which another head can be fitted."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from rankshift.errors import StageError
from rankshift.training.backbones.building import create_network
from rankshift.training.backbones.layers import head_names
from rankshift.training.checkpoints.checkpoint import Card, read_checkpoint
from rankshift.training.checkpoints.packing import read_backbone, store_backbone
from rankshift.training.checkpoints.restore import PROBE_BACKBONE_CLASSES, restore_backbone
from rankshift.training.checkpoints.tensor_files import Arrays
from rankshift.training.checkpoints.weights import export_weights
from rankshift.training.fit.job import Media
from rankshift.training.inference.embedding import Features, FrozenBackbone, features_of
from rankshift.training.runtime.allocator import reusing_memory
from rankshift.training.runtime.devices import deterministic, oom_as_error
from rankshift.training.study_code.calling import showing_user_errors


def as_probe(checkpoint: Path, backbones: Path) -> Card:
    """The card of a probe on the checkpoint's network, which is stored in `backbones` if it was
    fine-tuned. This runs any code that the checkpoint carries."""
    card, weights = read_checkpoint(checkpoint)
    assert isinstance(card, Card)
    if card.network.probe:
        return card
    with showing_user_errors(StageError, str(checkpoint)), deterministic(), torch.no_grad():
        network = create_network(card.network, card.size, PROBE_BACKBONE_CLASSES).eval()
        features = features_of(network, torch.zeros(2, 3, card.size, card.size)).shape[1]
    probe = store_backbone(_without_head(network, weights), features, backbones)
    return card.model_copy(update={"network": card.network.model_copy(update={"probe": probe})})


def _without_head(network: nn.Module, weights: Arrays) -> Arrays:
    """The trained `weights` in the shapes of `network`, whose head is left at zero."""
    heads, own = tuple(f"{head}." for head in head_names(network)), export_weights(network)
    kept = {name: weights.get(name) for name in own if not name.startswith(heads)}
    if odd := [name for name, a in kept.items() if a is None or a.shape != own[name].shape]:
        raise StageError(
            f"the number of classes changes {odd[0]}, which is not the network's last layer, so "
            "its head can't be fitted again\n  Adapt an `ensemble` of this model instead."
        )
    return {name: weights[name] if name in kept else np.zeros_like(a) for name, a in own.items()}


def embed(card: Card, media: Media, cache: Path, backbones: Path) -> Features:
    """The features that a probe's head takes. Only images that `cache` lacks are embedded."""
    probe = card.network.probe
    assert probe is not None

    def load() -> nn.Module:
        return restore_backbone(card, read_backbone(probe, {}, backbones), backbones / probe.file)

    with (
        showing_user_errors(StageError, card.network.backbone),
        oom_as_error("the device ran out of memory\n  Choose a smaller backbone."),
        deterministic(),
        reusing_memory(),
    ):
        return FrozenBackbone(card.network, card.preprocessing, load).cached(media, cache)
