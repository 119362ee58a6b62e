"""What tells one model from another. Importing this does not import torch."""

from pathlib import Path

from rankshift.training.checkpoints.checkpoint import BACKBONE_PREFIX, AdaptedCard, read_checkpoint
from rankshift.training.checkpoints.packing import members_of
from rankshift.training.checkpoints.tensor_files import checksum


def model_identity(checkpoint: Path) -> str:
    """The same for a cell, its registry version and its final folder, whose files differ in
    whether they hold a probe's backbone. No key that a later release adds to the card counts."""
    card, weights = read_checkpoint(checkpoint)
    embedded = BACKBONE_PREFIX.partition("{")[0]
    own = {name: array for name, array in weights.items() if not name.startswith(embedded)}
    members = [
        [member.weight, member.card.size, (probe := member.card.network.probe) and probe.weights]
        for member, _ in members_of(card, {})
    ]
    adapter = card.adapter.to_json() if isinstance(card, AdaptedCard) else {}
    numbers = [adapter.get(name) for name in ("weights", "biases", "factors")]
    return checksum({"classes": card.classes, "members": members, "adapter": numbers}, own)[:24]
