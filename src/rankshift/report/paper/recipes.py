"""A recipe in words, aspect by aspect, for the methods paragraph and its table alike."""

from collections.abc import Callable

from rankshift.analysis.training_facts import Training
from rankshift.config.recipes import Recipe
from rankshift.report.words import count, listing, metric_name

NONE = "none"
OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD with momentum"}
COLOURS = {
    "channel_affine": "a random gain and bias per colour channel",
    "color_jitter": "colour jitter",
    "sparse_mix": "occasional channel gains, colour jitter or channel dropout",
}

Aspect = Callable[[Recipe, Training], str]


def as_run(recipe: Recipe) -> Recipe:
    """If only the head ever learns, it does so at its own constant rate."""
    if recipe.head_epochs < recipe.epochs:
        return recipe
    rate = {"lr": recipe.head_lr or recipe.lr, "schedule": "constant"}
    return recipe.model_copy(update=rate | {"unfreeze": 0, "head_epochs": 0})


def schedule(recipe: Recipe, _: Training) -> str:
    shapes = {
        "constant": "constant",
        "cosine": "lowered along a cosine",
        "step": f"multiplied by {recipe.step_gamma:g} every {count(recipe.step_epochs, 'epoch')}",
    }
    warmup = f" after a warm-up of {count(recipe.warmup_epochs, 'epoch')}"
    return shapes[recipe.schedule] + warmup * bool(recipe.warmup_epochs)


def layers(recipe: Recipe, model: Training) -> str:
    if model.kind == "head":
        return "the sequence model alone"
    if not recipe.unfreeze and not _head_rate(recipe):
        return "the head alone"
    extremes = {0.0: "the head again", 1.0: "all layers"}
    later = extremes.get(recipe.unfreeze, f"the last {recipe.unfreeze:.0%} of layers")
    first = f"the head for {count(recipe.head_epochs, 'epoch')}{_head_rate(recipe)} and then "
    return first * bool(recipe.head_epochs) + later


def _head_rate(recipe: Recipe) -> str:
    has_own = recipe.head_epochs and recipe.head_lr
    return f" (at a learning rate of {recipe.head_lr:.3g})" if has_own else ""


def loss(recipe: Recipe, of_findings: bool) -> str:
    name = "binary cross-entropy" if of_findings else "cross-entropy"
    if recipe.loss == "focal":
        name = f"focal loss (gamma {recipe.focal_gamma:.3g})"
    smoothing = f" with label smoothing of {recipe.label_smoothing:.3g}"
    own = "a function of our own" if recipe.loss_code else name
    return own + smoothing * bool(recipe.label_smoothing)


def imbalance(recipe: Recipe, of_findings: bool) -> str:
    ways = ["inverse-frequency sampling"] * (recipe.sampling == "inverse_frequency")
    if of_findings and recipe.finding_balance:
        power = f" to the power of {recipe.finding_balance:.3g}" * (recipe.finding_balance != 1)
        ways.append(f"weighting each finding's positives by its negatives per positive{power}")
    elif recipe.class_weights and not of_findings:
        ways.append("inverse-frequency class weights")
    if recipe.loss == "focal":
        ways.append("the focal loss")
    return listing(ways) or ("left to our own loss" if recipe.loss_code else NONE)


def augmentation(recipe: Recipe, model: Training) -> str:
    ways = ["random flips and rotations"] * recipe.geometric
    ways += [COLOURS[recipe.photometric]] if recipe.photometric != "none" else []
    ways += ["a function of our own"] * bool(recipe.augment_code)
    ways = [] if model.kind == "head" else ways  # It learns from fixed embeddings.
    ways += [f"mixup (alpha {recipe.mixup:.3g})"] * bool(recipe.mixup)
    return " plus ".join(ways) or NONE


def standardising(recipe: Recipe, model: Training) -> str:
    is_measured = recipe.normalize == "training_set" or model.kind == "head"
    whose = "training set's" if is_measured else "network's default"
    return f"the {whose} mean and deviation"


def stopping(recipe: Recipe, _: Training) -> str:
    metric = f"validation {metric_name(recipe.monitor)}"
    kept = f"the epoch with the best {metric}" if recipe.keep == "best" else "the last epoch"
    if recipe.patience is None:
        return kept
    gain = "a gain" if recipe.keep == "best" else f"a gain in {metric}"
    return f"{kept} (stopping after {count(recipe.patience, 'epoch')} without {gain})"


def aspects(of_findings: bool) -> dict[str, Aspect]:
    """By the title of a column."""
    return {
        "Epochs": lambda recipe, _: str(recipe.epochs),
        "Batch": lambda recipe, _: str(recipe.batch_size),
        "Optimiser": lambda recipe, _: OPTIMISERS[recipe.optimizer],
        "Learning rate": lambda recipe, _: f"{recipe.lr:.3g}",
        "Weight decay": lambda recipe, _: f"{recipe.weight_decay:.3g}",
        "Schedule": schedule,
        "Layers": layers,
        "Loss": lambda recipe, _: loss(recipe, of_findings),
        "Imbalance": lambda recipe, _: imbalance(recipe, of_findings),
        "Augmentation": augmentation,
        "Standardised by": standardising,
        "Kept": stopping,
    }


def of_model(aspect: Aspect, model: Training) -> str:
    """Its folds may have been tuned to different values."""
    return " or ".join(dict.fromkeys(aspect(as_run(recipe), model) for recipe in model.recipes))
