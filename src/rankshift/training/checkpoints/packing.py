"""Checkpoints that hold other models or backbones. Importing this does not import torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.training.checkpoints.checkpoint import (
    BACKBONE_PREFIX,
    MEMBER_PREFIX,
    AnyCard,
    Card,
    EnsembleCard,
    Member,
    ProbeShape,
    read_checkpoint,
    read_model_file,
    unusable,
    write_checkpoint,
)
from rankshift.training.checkpoints.tensor_files import (
    Arrays,
    checksum,
    strip_prefix,
    with_prefix,
    write_tensors,
)

BACKBONE_FORMAT = 2  # records hold the hash of such a file, so it must come out the same again


def members_of(card: AnyCard, weights: Arrays) -> list[tuple[Member, Arrays]]:
    """Each single model with its tensors. A checkpoint that is no ensemble has one."""
    if isinstance(card, Card):
        embedded = _embedded_backbones(card, weights)
        rest = {name: array for name, array in weights.items() if name not in embedded}
        return [(Member(card=card, weight=1), rest)]
    return [
        (member, strip_prefix(MEMBER_PREFIX.format(index), weights))
        for index, member in enumerate(card.members)
    ]


def pack_ensemble(
    members: Sequence[Path],
    out: Path,
    classes: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
) -> None:
    """Writes a checkpoint that gives the mean of the members' probabilities.

    `classes` are its outputs, by default the first member's. A member may order and spell them
    otherwise, and gives a probability of 0 to those that it lacks. `weights` has one number per
    member. A member that is an ensemble divides its weight among its members.
    """
    weights = weights or [1.0] * len(members)
    packed: list[Member] = []
    arrays: dict[str, Any] = {}
    for path, weight in zip(members, weights, strict=True):
        card, tensors = read_checkpoint(path)
        classes = classes or card.classes
        arrays |= _embedded_backbones(card, tensors)
        for member, member_tensors in members_of(card, tensors):
            arrays |= with_prefix(MEMBER_PREFIX.format(len(packed)), member_tensors)
            renamed = _with_names_from(classes, member.card, path)
            packed.append(Member(card=renamed, weight=member.weight * weight / sum(weights)))
    write_checkpoint(out, EnsembleCard(classes=tuple(classes or ()), members=tuple(packed)), arrays)


def _with_names_from(classes: Sequence[str], card: Card, path: Path) -> Card:
    spelling = {name_key(name): name for name in classes}
    renamed = [name if name in classes else spelling.get(name_key(name)) for name in card.classes]
    for name, new in zip(card.classes, renamed, strict=True):
        if new is None or renamed.count(new) > 1:
            raise InputError(
                f"{path} has the class '{name}', which its ensemble lacks\n"
                "  Combine models with the same classes."
            )
    return card.model_copy(update={"classes": tuple(renamed)})


def make_standalone(checkpoint: Path, out: Path, backbones: Path) -> None:
    """Copies a checkpoint, with each frozen backbone that it needs from the folder `backbones`."""
    card, weights = read_checkpoint(checkpoint)
    arrays = dict(weights)

    def with_backbone(single: Card) -> Card:
        if (probe := single.network.probe) is None:
            return single
        backbone = read_backbone(probe, arrays, backbones)
        arrays.update(with_prefix(BACKBONE_PREFIX.format(probe.weights), backbone))
        probe = probe.model_copy(update={"embedded": True})
        network = single.network.model_copy(update={"probe": probe})
        return single.model_copy(update={"network": network})

    if isinstance(card, Card):
        card = with_backbone(card)
    else:
        members = [Member(card=with_backbone(m.card), weight=m.weight) for m in card.members]
        card = EnsembleCard(classes=card.classes, members=tuple(members))
    write_checkpoint(out, card, arrays)


def store_backbone(weights: Arrays, features: int, backbones: Path) -> ProbeShape:
    """Puts a frozen backbone into the folder `backbones`, under the hash of its tensors."""
    probe = ProbeShape(weights=checksum({}, weights), features=features)
    if not (backbones / probe.file).is_file():
        write_tensors(backbones / probe.file, weights, {"format": BACKBONE_FORMAT})
    return probe


def read_backbone(probe: ProbeShape, weights: Arrays, backbones: Path) -> Arrays:
    """A probe's backbone: from its checkpoint's `weights`, or else from the folder `backbones`."""
    if embedded := strip_prefix(BACKBONE_PREFIX.format(probe.weights), weights):
        return embedded
    if not (path := backbones / probe.file).is_file():
        raise InputError(
            f"{path} is missing: it holds the backbone of a linear probe\n"
            "  Restore it from the study, or use the model that `rankshift finalize` writes."
        )
    backbone = read_model_file(path)[1]
    if checksum({}, backbone) != probe.weights:
        raise unusable(path, "it holds another backbone than its name says")
    return backbone


def _embedded_backbones(card: AnyCard, weights: Arrays) -> Arrays:
    probes = [single.network.probe for single in card.cards]
    prefixes = tuple(BACKBONE_PREFIX.format(probe.weights) for probe in probes if probe)
    return {name: array for name, array in weights.items() if name.startswith(prefixes)}
