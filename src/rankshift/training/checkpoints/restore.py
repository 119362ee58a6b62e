"""From a checkpoint's card and tensors back to networks."""

from collections.abc import Callable
from pathlib import Path

from torch import nn

from rankshift.errors import InputError, StageError, option
from rankshift.training.backbones.building import create_network
from rankshift.training.checkpoints.checkpoint import AnyCard, Card, read_checkpoint, unusable
from rankshift.training.checkpoints.tensor_files import Arrays, strip_prefix
from rankshift.training.checkpoints.weights import import_weights
from rankshift.training.runtime.devices import keeping_random_state
from rankshift.training.study_code.calling import showing_user_errors

PROBE_BACKBONE_CLASSES = 2  # a frozen backbone keeps a head, which is never read


def read_trusted(checkpoint: Path, trust_code: bool) -> tuple[AnyCard, Arrays]:
    """Reads a checkpoint to run it. One that carries code is refused without consent."""
    card, weights = read_checkpoint(checkpoint)
    if card.has_code and not trust_code:
        names = sorted({name for single in card.cards for name in single.network.sources or ()})
        raise InputError(
            f"this model carries Python code ({', '.join(names)}), which loading it would run\n"
            f"  If you trust whoever made it, give {option('--trust-code')}."
        )
    return card, weights


def restore_backbone(card: Card, weights: Arrays, path: Path) -> nn.Module:
    """The checkpoint's image network: a sequence model's encoder, or a probe's backbone."""
    classes = PROBE_BACKBONE_CLASSES if card.network.probe else len(card.classes)
    if sequence := card.network.sequence:
        classes, weights = sequence.encoder_classes, strip_prefix("encoder.", weights)
    return restore(lambda: create_network(card.network, card.size, classes), weights, path)


def restore(build: Callable[[], nn.Module], weights: Arrays, path: Path) -> nn.Module:
    """The network that `build` makes, with these weights from `path`, in evaluation mode."""
    try:
        with showing_user_errors(StageError, str(path)), keeping_random_state():
            network = build()
    except (RuntimeError, AssertionError, ValueError) as error:
        raise unusable(path, f"its network can't be built ({str(error)[:100]})") from None
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise unusable(path, "its weights don't fit the installed version of its network")
    import_weights(network, weights)
    network.eval()
    return network
