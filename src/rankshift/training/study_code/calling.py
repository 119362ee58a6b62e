"""Calling a study's functions: its networks, losses and augmentations."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rankshift.config.recipes import Recipe
from rankshift.errors import Faults, InputError, RankshiftError, first_line, suggest
from rankshift.training.backbones.layers import keep_frozen
from rankshift.training.runtime.devices import deterministic, is_out_of_memory
from rankshift.training.study_code import importer
from rankshift.training.study_code.sources import Code

ItemLosses = Callable[[Tensor, Tensor], Tensor]
Augmentation = Callable[[Tensor], Tensor]


@contextmanager
def showing_user_errors(kind: type[RankshiftError], subject: str = "") -> Iterator[None]:
    """Turns an exception from a study's code into `kind`, with the traceback from there on."""
    try:
        yield
    except RankshiftError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if not any(map(_is_user_frame, frames)):
            raise
        report = traceback.TracebackException.from_exception(error)
        shown = report.stack[list(map(_is_user_frame, frames)).index(True) :]
        report.stack[:] = [frame for frame in shown if frame.filename != importer.__file__]
        lines = "".join(report.format()).rstrip().replace("\n", "\n  ")
        start = f"{subject}: " if subject else ""
        raise kind(f"{start}the study's code raised {type(error).__name__}\n  {lines}") from None


def _is_user_frame(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(importer.MODULE_PREFIX)


def load_function(code: Code, *parameters: str) -> Callable[..., Any]:
    """Runs the file, and returns its function, which must take these parameters by position."""
    module = importer.Importer(code).load(code.file.removesuffix(".py"))
    function: Any = getattr(module, code.function, None)
    if not callable(function):
        defined = [n for n, v in vars(module).items() if callable(v) and not n.startswith("_")]
        raise InputError(
            f"{code.file} has no function '{code.function}'\n  {suggest(code.function, defined)}"
        )
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError as error:
        raise InputError(
            f"{code.reference} can't be called: {error}\n"
            f"  Define it as {code.function}({', '.join(parameters)})."
        ) from None
    return function


def build_network(code: Code, size: int, classes: int) -> nn.Module:
    """Calls `build(classes)`, and runs the network once, to check it and to find its head."""
    network: Any = load_function(code, "classes")(classes)
    if not isinstance(network, nn.Module):
        raise _wrong_result(code, network, "a torch.nn.Module")
    called: list[nn.Module] = []
    with ExitStack() as hooks, torch.no_grad():
        for module in network.modules():
            if module is not network and list(module.parameters(recurse=False)):
                hooks.enter_context(module.register_forward_hook(lambda m, *_: called.append(m)))
        network.eval()
        check_logits(code, network, size, classes)
    if called and not hasattr(network, "get_classifier"):
        vars(network)["get_classifier"] = lambda: called[-1]  # as timm's networks name their head
    keep_frozen(network)
    return network


def check_logits(code: Code, network: nn.Module, size: int, classes: int) -> None:
    """Runs the network in its present mode. Raises InputError unless it returns logits."""
    try:
        with showing_user_errors(InputError):
            logits = network(torch.zeros(2, 3, size, size))
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"the network of {code.reference} can't take images of {size} px: {first_line(error)}\n"
            "  Correct the network, or set `size`."
        ) from None
    if not isinstance(logits, Tensor) or logits.shape != (2, classes):
        mode = " in training" if network.training else ""
        raise InputError(
            f"the network of {code.reference} returns {_described(logits)}{mode} for 2 images and "
            f"{classes} classes\n  Return logits of shape (images, classes)."
        )


def load_loss(recipe: Recipe, functions: Sequence[Code]) -> ItemLosses | None:
    """The recipe's `loss_code`, from logits (items, classes) and labels to losses (items,).

    With marks (items, findings) in place of labels, the losses have that shape.
    """
    if recipe.loss_code is None:
        return None
    code = _named(recipe.loss_code, functions)
    function = load_function(code, "logits", "labels")

    def item_losses(logits: Tensor, labels: Tensor) -> Tensor:
        losses = function(logits.float(), labels)
        if labels.ndim == 2 and getattr(losses, "shape", None) != labels.shape:
            wanted = "a loss per item and finding, so that unscored marks can be left out"
            raise _wrong_result(code, losses, wanted)
        if not isinstance(losses, Tensor) or losses.shape not in ((), labels.shape):
            raise _wrong_result(code, losses, f"the losses of {len(labels)} items, or their mean")
        if losses.ndim == 0 and recipe.class_weights:
            raise _wrong_result(code, losses, "one loss per item, which `class_weights` needs")
        if not losses.requires_grad:
            raise _wrong_result(code, losses, "a loss with a gradient, computed from the logits")
        return losses.expand(labels.shape)

    return item_losses


def load_augmentation(recipe: Recipe, functions: Sequence[Code]) -> Augmentation | None:
    """The recipe's `augment_code`, from images (items, 3, size, size) in 0..1 to the same."""
    if recipe.augment_code is None:
        return None
    code = _named(recipe.augment_code, functions)
    function = load_function(code, "images")

    def augmented(images: Tensor) -> Tensor:
        shape = tuple(images.shape)
        result = function(images.contiguous())
        if not (
            isinstance(result, Tensor) and result.shape == shape and result.is_floating_point()
        ):
            raise _wrong_result(code, result, f"a float tensor of shape {shape}, as it was given")
        return torch.empty_like(images).copy_(result.detach())

    return augmented


def check_recipe_code(
    recipe: Recipe, code: Sequence[Code], classes: int, size: int, of_findings: bool = False
) -> None:
    """Calls the recipe's functions on a small batch. Raises InputError if one fails."""
    faults = Faults()
    items = 4 if classes != 4 else 5  # so that a mean over the wrong axis shows
    with deterministic():
        with faults.collect(), showing_user_errors(InputError):
            if loss := load_loss(recipe, code):
                labels = torch.arange(items) % classes
                truth = torch.eye(classes)[labels] if of_findings else labels
                loss(torch.randn(items, classes, requires_grad=True), truth)
        with faults.collect(), showing_user_errors(InputError):
            if augmentation := load_augmentation(recipe, code):
                augmentation(torch.rand(items, 3, size, size))
    faults.raise_any()


def _named(reference: str, functions: Sequence[Code]) -> Code:
    return {code.reference: code for code in functions}[reference]


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def _wrong_result(code: Code, value: object, wanted: str) -> InputError:
    return InputError(f"{code.reference} returns {_described(value)}\n  Return {wanted}.")
