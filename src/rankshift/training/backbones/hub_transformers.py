"""`hf:NAME`: an installed transformers architecture, with no remote code and no kernels.

transformers gets a configuration and tensors, never a name, so it has nothing to fetch.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from rankshift.errors import InputError, first_line
from rankshift.installation import require_extra
from rankshift.progress import warn
from rankshift.training.backbones.hub import CONFIG, PREPROCESSOR_CONFIG, has_processor, read_config
from rankshift.training.backbones.layers import keep_frozen
from rankshift.training.checkpoints.checkpoint import Architecture
from rankshift.training.checkpoints.state_dicts import Mismatch, State
from rankshift.training.fit.job import Backbone
from rankshift.training.images.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing

HEAD = "classifier."
DEFAULT_SIZE = 224
# Keys that choose code, kernels or files, and those of the head, which is replaced.
DROPPED_KEYS = (
    *("auto_map", "_implementation", "_implementation_internal", "fusion_config"),
    *("transformers_weights", "_name_or_path", "dtype"),
    *("architectures", "id2label", "label2id", "num_labels", "problem_type"),
)
MAX_PIXEL_ERROR = 0.02  # of the range from black to white, on a smooth picture


class PooledClassifier(nn.Module):
    """A head for an architecture that transformers has no image classifier of, such as DINOv3."""

    def __init__(self, base: nn.Module, size: int, classes: int) -> None:
        super().__init__()
        self.base = base
        with torch.no_grad():
            self.classifier = nn.Linear(
                self._pooled(torch.zeros(1, 3, size, size)).shape[1], classes
            )

    def _pooled(self, images: Tensor) -> Tensor:
        return self.base(images).pooler_output.flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self._pooled(images))


def describe(
    backbone: Backbone, folder: Path, whole_frame: bool
) -> tuple[dict[str, Any], Preprocessing]:
    """What `create` needs, and the preprocessing of the model's image processor."""
    name, size = backbone.name, backbone.size
    is_known = (folder / PREPROCESSOR_CONFIG).exists() if backbone.legacy else has_processor(folder)
    config = _without_dropped_keys(read_config(folder / CONFIG))
    with _quiet_transformers() as transformers:
        settings = _configuration(transformers, Architecture(backbone=name, config=config), 2)
        image_size = getattr(settings, "image_size", None)
        if not is_known:
            warn(f"'{name}' has no {PREPROCESSOR_CONFIG}, so it gets ImageNet's mean and deviation")
            size = size or (image_size if isinstance(image_size, int) else DEFAULT_SIZE)
            return config, Preprocessing(size=size, mean=IMAGENET_MEAN, std=IMAGENET_STD)
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True
            )
            preprocessing = _preprocessing_of(processor)
            _compare_with(processor, preprocessing)
        except (ValueError, TypeError, KeyError, AttributeError, OSError, ImportError) as error:
            raise InputError(
                f"the preprocessing of the backbone '{name}' can't be reproduced: "
                f"{first_line(error)}\n  Choose another, or build it in a function with `code`."
            ) from None
    if whole_frame:
        preprocessing = Preprocessing(**preprocessing.model_dump(include={"size", "mean", "std"}))
    return config, preprocessing.at_size(size or preprocessing.size)


def create(architecture: Architecture, size: int, classes: int) -> nn.Module:
    """The network with random weights. It maps images to logits, as timm's do."""
    with _quiet_transformers() as transformers:
        settings = _configuration(transformers, architecture, classes)
        has_head = type(settings) in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
        auto = transformers.AutoModelForImageClassification if has_head else transformers.AutoModel
        model = auto.from_config(settings, trust_remote_code=False, dtype=torch.float32)
        return _as_classifier(architecture, model.eval(), size, classes)


def load(
    architecture: Architecture, size: int, classes: int, state: State
) -> tuple[nn.Module, Mismatch]:
    """The network with these tensors, which transformers renames from its older layouts."""
    with _quiet_transformers() as transformers:
        settings = _configuration(transformers, architecture, classes)
        classifier = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(settings), None)
        model_class = classifier or transformers.MODEL_MAPPING[type(settings)]
        model_class = model_class[0] if isinstance(model_class, tuple) else model_class
        model, info = model_class.from_pretrained(
            None,
            config=settings,
            state_dict=dict(state),
            dtype=torch.float32,
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        shapes = {key: (tuple(has), tuple(needs)) for key, has, needs in info["mismatched_keys"]}
        mismatch = Mismatch(sorted(info["missing_keys"]), sorted(info["unexpected_keys"]), shapes)
        return _as_classifier(architecture, model, size, classes), mismatch


def load_without_head(
    architecture: Architecture, size: int, classes: int, state: State
) -> tuple[nn.Module, str | None]:
    """The network with a new head, and why the tensors don't fit, if so.

    Those of other tasks, such as a text tower, are left out.
    """
    headless = {key: tensor for key, tensor in state.items() if not key.startswith(HEAD)}
    network, mismatch = load(architecture, size, classes, headless)
    missing = [key for key in mismatch.missing if not key.startswith(HEAD)]
    return network, Mismatch(missing, [], mismatch.shapes).cause


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    """Its loading reports are read here, and not printed."""
    require_extra("huggingface")
    import transformers

    logging: Any = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _without_dropped_keys(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_dropped_keys(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.endswith(DROPPED_KEYS)
    }


def _configuration(transformers: Any, architecture: Architecture, classes: int) -> Any:
    name, config = architecture.backbone, architecture.config or {}
    kind = config.get("model_type")
    if kind is None or kind.startswith("timm_"):
        raise InputError(
            f"the backbone '{name}' is no transformers model\n  Try `hf-hub:` for `hf:`."
        )
    if kind not in transformers.CONFIG_MAPPING or "quantization_config" in config:
        raise InputError(
            f"the backbone '{name}' needs code or kernels that transformers "
            f"{transformers.__version__} lacks, and remote ones are never run\n"
            "  Upgrade transformers, choose another, or build it in a function with `code`."
        )
    # Dropped again, since the configuration may come from a checkpoint.
    settings = transformers.CONFIG_MAPPING[kind].from_dict(_without_dropped_keys(config))
    settings.num_labels = classes
    if type(settings) not in transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        model_class = transformers.MODEL_MAPPING.get(type(settings), None)
        if getattr(model_class, "main_input_name", None) != "pixel_values":
            raise _no_image_encoder(name)
    return settings


def _as_classifier(architecture: Architecture, model: Any, size: int, classes: int) -> nn.Module:
    # The classifiers of CLIP and SigLIP average their image tower's tokens, and skip its pooling.
    tower = getattr(model, "vision_model", model) if hasattr(model, "classifier") else model
    if architecture.pooled and getattr(tower, "use_head", True):
        model = tower
    # Hooks, not a wrapper, so that the tensors keep the names that transformers gives them.
    options = {"return_dict": True}
    trained_size = getattr(tower.config, "image_size", size)
    can_interpolate = "interpolate_pos_encoding" in inspect.signature(tower.forward).parameters
    if can_interpolate and size != trained_size:
        options["interpolate_pos_encoding"] = True
    model.register_forward_pre_hook(lambda _, inputs, __: (inputs, options), with_kwargs=True)
    if hasattr(model, "classifier"):
        model.register_forward_hook(lambda _, __, output: output.logits)
    else:
        try:
            model = PooledClassifier(model, size, classes)
        except AttributeError:
            raise _no_image_encoder(architecture.backbone) from None
    keep_frozen(model)
    return model


def _no_image_encoder(name: str) -> InputError:
    return InputError(
        f"the backbone '{name}' neither classifies an image nor pools it into one vector\n"
        "  Choose another, or build it in a function with `code`."
    )


def _preprocessing_of(processor: Any) -> Preprocessing:
    target = processor.size
    side = target.get("shortest_edge")
    crop_from: int | tuple[int, int] | None = side or (target["height"], target["width"])
    if side and getattr(processor, "crop_pct", None):  # ConvNeXt's rule, which ResNet shares
        size, crop_from = side, int(side / processor.crop_pct) if side < 384 else None
    elif getattr(processor, "do_center_crop", False):
        size = processor.crop_size["height"]
    else:
        size, crop_from = target["height"], None
    scale = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean, std = (tuple((np.broadcast_to(v, 3) / scale).tolist()) for v in (mean, std))
    method: Any = Image.Resampling(processor.resample).name.lower()
    return Preprocessing(
        size=size,
        resize=method,
        crop_from=crop_from,
        floor_crop=bool(crop_from),
        mean=mean,
        std=std,
    )


def _compare_with(processor: Any, preprocessing: Preprocessing) -> None:
    """A few processors do more than their common settings say, such as swapping channels."""
    rows, columns = np.meshgrid(np.linspace(0, 1, 600), np.linspace(0, 1, 800), indexing="ij")
    gradients = np.stack([rows, columns, 1 - rows * columns], axis=-1)
    picture = Image.fromarray((255 * gradients).astype(np.uint8))
    expected = processor(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    expected = expected * preprocessing.std + preprocessing.mean
    found = np.asarray(preprocessing.resizing.apply(picture)) / 255
    if found.shape != expected.shape or np.abs(found - expected).max() > MAX_PIXEL_ERROR:
        raise ValueError(f"{type(processor).__name__} does more than resize, crop and normalise")
