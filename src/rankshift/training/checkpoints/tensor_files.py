"""Safetensors files that are written atomically and reproducibly, with a checksum."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rankshift import files

# One key only: safetensors writes several in a random order.
METADATA_KEY = "rankshift"

Arrays = Mapping[str, NDArray[Any]]


class DamagedFile(Exception):
    """The file is not as `write_tensors` left it. The message says how."""


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def strip_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def checksum(metadata: Mapping[str, Any], arrays: Arrays) -> str:
    """Covers the metadata and every array's name, type, shape and values."""
    digests = {
        name: [array.dtype.str, array.shape, hashlib.sha256(array.ravel().data).hexdigest()]
        for name, array in arrays.items()
    }
    return files.content_hash([metadata, digests])


def write_tensors(path: Path, arrays: Arrays, metadata: Mapping[str, Any]) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({**metadata, "checksum": checksum(metadata, contiguous)}, sort_keys=True)
    with files.atomic(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would make the file private to its owner
        try:
            save_file(contiguous, partial, metadata={METADATA_KEY: text})
        except SafetensorError as error:
            match = re.search(r"os error (\d+)", str(error))
            code = int(match[1]) if match else errno.EIO
            raise OSError(code, os.strerror(code), str(path)) from error
        partial.chmod(mode)
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())


def read_tensors(path: Path, supported_format: int) -> tuple[dict[str, Any], Arrays]:
    """The metadata and the arrays. Raises DamagedFile, or InputError for a newer format."""
    path.open("rb").close()  # the OSErrors of safetensors carry no reason
    try:
        with safe_open(path, framework="np") as stored:
            if (text := (stored.metadata() or {}).get(METADATA_KEY)) is None:
                raise DamagedFile("rankshift did not write it")
            metadata = json.loads(text)
            files.check_format(metadata["format"], supported_format, path)
            expected = metadata.pop("checksum")
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except SafetensorError:
        raise DamagedFile("it is cut off, or no safetensors file") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedFile("its metadata can't be read") from None
    if checksum(metadata, arrays) != expected:
        raise DamagedFile("its content does not match its checksum")
    return metadata, arrays
