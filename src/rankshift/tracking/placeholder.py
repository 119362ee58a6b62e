"""The checkpoint of a model that is predictions only. Importing this does not import MLflow."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rankshift.errors import InputError
from rankshift.files import atomic

PLACEHOLDER_FORMAT = 1
KEY = "rankshift.predictions"


def write_placeholder(path: Path, files: Mapping[str, str]) -> None:
    """A safetensors file with no tensor. `files` has each target's file's SHA-256."""
    content = json.dumps({"format": PLACEHOLDER_FORMAT, "files": files}, sort_keys=True)
    with atomic(path) as partial:
        partial.write_bytes(save({}, {KEY: content}))


def is_placeholder(path: Path) -> bool:
    try:
        with safe_open(path, framework="np") as stored:
            return KEY in (stored.metadata() or {})
    except (SafetensorError, OSError):
        return False  # Reading it as a checkpoint names the fault.


def refuse_placeholder(path: Path, name: str) -> None:
    if is_placeholder(path):
        raise InputError(
            f"{name} was given to its study as prediction files, and holds no network\n"
            "  Choose another version."
        )
