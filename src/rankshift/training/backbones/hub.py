"""Pinning Hugging Face models to their content. Importing this does not import torch."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rankshift import files
from rankshift.errors import InputError, first_line
from rankshift.training.fit.job import Backbone, Pin

TRANSFORMERS = "hf:"
TIMM_HUB = "hf-hub:"
PIN_FORMAT = 1
CONFIG = "config.json"
PREPROCESSOR_CONFIG = "preprocessor_config.json"
PROCESSOR_CONFIG = "processor_config.json"  # since transformers 5, it may hold the former
# Whole or in shards, in order of preference. No other file of a model is fetched or read.
WEIGHT_PATTERNS = (
    ("model.safetensors", "model-*-of-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*-of-*.bin"),
)

HashOf = Callable[[Path], str]


def is_hub_name(name: str) -> bool:
    return name.startswith((TRANSFORMERS, TIMM_HUB))


def pin_backbone(name: str, base: Path, pins: Path, hash_of: HashOf = files.file_hash) -> Pin:
    """The content of `hf:NAME` or `hf-hub:NAME`: a folder below `base`, or else a hub model.

    A hub model is downloaded once, and its commit is noted in the folder `pins`. Later calls read
    only that note, so they need no network, and a new commit on the hub changes nothing.
    """
    location = name.partition(":")[2]
    if location and (folder := base / location).is_dir():
        content = _content_hash(name, folder, hash_of)
        return Pin(content, folder=folder.absolute(), processor=_processor_hash(folder))
    readable = re.sub(r"[^\w.-]+", "--", location, flags=re.ASCII).strip(".-")[:100]
    path = pins / f"{readable}-{files.content_hash(location)[:8]}.json"
    if not path.exists():
        folder = _download(name, location.partition("@")[2] or None)
        pin = {"revision": folder.name, "content": _content_hash(name, folder, files.file_hash)}
        processor = {"processor": _processor_hash(folder)}
        files.write_json(path, {"format": PIN_FORMAT, "name": location, **pin, **processor})
    try:
        stored = files.read_json(path)
        files.check_format(stored["format"], PIN_FORMAT, path)
        return Pin(stored["content"], stored["revision"], processor=stored.get("processor"))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged\n  Restore it, or delete it to pin '{name}' as it is today."
        ) from None


def model_folder(backbone: Backbone) -> Path:
    """The folder with the pinned content. It is downloaded unless the hub's cache has it."""
    name, pin = backbone.name, backbone.pin
    assert pin is not None, "a hub backbone is pinned when it is planned"

    def is_pinned(folder: Path) -> bool:
        same_processor = pin.processor is None or pin.processor == _processor_hash(folder)
        return same_processor and _hash_files(folder) == pin.content

    folder = local_folder(backbone)
    if pin.folder is None:
        # Earlier releases fetched no processor_config.json.
        needs_processor = name.startswith(TRANSFORMERS) and not backbone.legacy
        if folder and is_pinned(folder) and (has_processor(folder) or not needs_processor):
            return folder
        folder = _download(name, pin.revision)
    if folder is None or not is_pinned(folder):
        fix = "Run the study again." if pin.folder else "Delete that folder, and run again."
        raise InputError(f"{folder} has changed since '{name}' was pinned\n  {fix}")
    return folder


def local_folder(backbone: Backbone) -> Path | None:
    """The model's folder if this machine has it, with its content unchecked."""
    if (pin := backbone.pin) is None or pin.folder:
        return pin.folder if pin else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(_repository(backbone.name), CONFIG, revision=pin.revision)
    return Path(cached).parent if isinstance(cached, str) else None


def has_processor(folder: Path) -> bool:
    return (folder / PREPROCESSOR_CONFIG).is_file() or _processor_hash(folder) is not None


def class_names(folder: Path) -> tuple[str, ...]:
    """The outputs as transformers or timm names them. Empty if they are only numbered."""
    config = read_config(folder / CONFIG)
    names = config.get("id2label") or config.get("label_names") or []
    try:
        if isinstance(names, dict):
            names = [names[str(index)] for index in range(len(names))]
        names = tuple(map(str, names))
    except (KeyError, TypeError):
        raise InputError(
            f"{folder / CONFIG} does not number its classes from 0 without a gap\n"
            "  Correct its `id2label`."
        ) from None
    return () if all(name == f"LABEL_{index}" for index, name in enumerate(names)) else names


def weight_files(folder: Path) -> list[Path]:
    for pattern in (pattern for patterns in WEIGHT_PATTERNS for pattern in patterns):
        if found := sorted(folder.glob(pattern)):
            return found
    return []


def read_config(path: Path) -> dict[str, Any]:
    try:
        if isinstance(config := json.loads(path.read_bytes()), dict):
            return config
    except ValueError:
        pass
    raise InputError(f"{path} holds no JSON object\n  Replace it with the model's file.")


def _content_hash(name: str, folder: Path, hash_of: HashOf) -> str:
    if not (folder / CONFIG).is_file() or not weight_files(folder):
        raise InputError(
            f"the backbone '{name}' lacks {CONFIG} or model.safetensors in {folder}\n"
            "  Give a model as transformers or timm saves it."
        )
    return _hash_files(folder, hash_of)


def _hash_files(folder: Path, hash_of: HashOf = files.file_hash) -> str:
    paths = [folder / CONFIG, folder / PREPROCESSOR_CONFIG, *weight_files(folder)]
    return files.content_hash({path.name: hash_of(path) for path in paths if path.is_file()})


def _processor_hash(folder: Path) -> str | None:
    path = folder / PROCESSOR_CONFIG
    settings = read_config(path).get("image_processor") if path.is_file() else None
    return files.content_hash(settings) if settings else None


def _repository(name: str) -> str:
    return name.partition(":")[2].partition("@")[0]


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    repository = _repository(name)
    try:
        for patterns in WEIGHT_PATTERNS:
            wanted = [CONFIG, PREPROCESSOR_CONFIG, PROCESSOR_CONFIG, *patterns]
            folder = Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
            if weight_files(folder):
                break
        return folder
    except errors.GatedRepoError:
        fault = (
            f"is gated\n  Accept its terms at https://huggingface.co/{repository}, "
            "and run `hf auth login`."
        )
    except errors.RevisionNotFoundError:
        fault = f"has no revision '{revision}'\n  Give a branch, a tag or a commit."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fault = (
            "is neither a folder nor a model on the Hugging Face hub\n"
            "  Correct the name. For a private model, run `hf auth login`."
        )
    except Exception as error:  # the hub's clients raise many unrelated types
        fault = (
            f"can't be downloaded: {first_line(error)}\n"
            "  Check the name and the connection, or fetch it elsewhere and name its folder."
        )
    raise InputError(f"the backbone '{name}' {fault}")
