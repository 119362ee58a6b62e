"""Checkpoints that hold other models or backbones. Importing this does not import torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rankshift.analysis.adapting.adapter import Adapter
from rankshift.errors import InputError
from rankshift.readers.spelling import name_key
from rankshift.training.checkpoints.checkpoint import (
    BACKBONE_PREFIX,
    MEMBER_PREFIX,
    AdaptedCard,
    AdaptedMember,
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
        embedded = BACKBONE_PREFIX.format(card.network.probe.weights) if card.network.probe else ()
        rest = {name: array for name, array in weights.items() if not name.startswith(embedded)}
        return [(Member(card=card, weight=1), rest)]
    return [
        (member, strip_prefix(MEMBER_PREFIX.format(index), weights))
        for index, member in enumerate(card.members)
    ]


def pack_ensemble(members: Mapping[Path, float], classes: Sequence[str], out: Path) -> None:
    """Writes a checkpoint that gives the mean of single models' probabilities, by their weights.

    A member may order and spell the `classes` otherwise, and gives 0 to those that it lacks.
    """
    spelling = {name_key(name): name for name in classes}
    packed: list[Member] = []
    arrays: dict[str, Any] = {}
    for path, weight in members.items():
        card, tensors = read_checkpoint(path)
        arrays |= with_prefix(MEMBER_PREFIX.format(len(packed)), tensors)
        names = [name if name in classes else spelling[name_key(name)] for name in card.classes]
        renamed = Card.model_validate(card.model_dump() | {"classes": names})
        packed.append(Member(card=renamed, weight=weight / sum(members.values())))
    ensemble = EnsembleCard(classes=(*classes,), of_findings=card.of_findings, members=(*packed,))
    write_checkpoint(out, ensemble, arrays)


def pack_adapted(
    members: Sequence[tuple[AdaptedMember, Arrays]], adapter: Adapter, site: str, out: Path
) -> None:
    """Writes a checkpoint that gives what the `adapter` makes of its models' probabilities."""
    arrays: dict[str, Any] = {}
    for index, (_, tensors) in enumerate(members):
        arrays |= with_prefix(MEMBER_PREFIX.format(index), tensors)
    packed = tuple(member for member, _ in members)
    card = AdaptedCard(
        classes=adapter.classes,
        of_findings=packed[0].card.of_findings,
        members=packed,
        adapter=adapter,
        site=site,
    )
    write_checkpoint(out, card, arrays)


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
        members = [m.model_copy(update={"card": with_backbone(m.card)}) for m in card.members]
        card = card.model_copy(update={"members": tuple(members)})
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
