"""Safetensors files that are written whole, repeat byte for byte and show any damage."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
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


class Damaged(Exception):
    """The file is not as `write_tensors` left it. The message says how."""


def checksum(notes: Mapping[str, Any], arrays: Iterable[tuple[str, NDArray[Any]]]) -> str:
    """Covers the notes and every array's name, type, shape and values."""
    parts = {
        name: [array.dtype.str, array.shape, hashlib.sha256(array.ravel().data).hexdigest()]
        for name, array in arrays
    }
    return files.content_hash([notes, parts])


def write_tensors(path: Path, arrays: Arrays, notes: Mapping[str, Any]) -> None:
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({**notes, "checksum": checksum(notes, packed.items())}, sort_keys=True)
    with files.atomic(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would make the file private to its owner
        try:
            save_file(packed, partial, metadata={METADATA_KEY: text})
        except SafetensorError as error:
            found = re.search(r"os error (\d+)", str(error))
            code = int(found[1]) if found else errno.EIO
            raise OSError(code, os.strerror(code), str(path)) from error
        partial.chmod(mode)
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())


def read_tensors(path: Path, supported_format: int) -> tuple[dict[str, Any], Arrays]:
    """The notes and the arrays. Raises Damaged, or InputError for a newer format."""
    path.open("rb").close()  # safetensors' own OSErrors carry no reason
    try:
        with safe_open(path, framework="np") as stored:
            text = (stored.metadata() or {}).get(METADATA_KEY)
            if text is None:
                raise Damaged("rankshift did not write it")
            notes = json.loads(text)
            files.check_format(notes["format"], supported_format, path)
            expected = notes.pop("checksum")
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except SafetensorError:
        raise Damaged("it is cut off, or no safetensors file") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Damaged("its metadata can't be read") from None
    if checksum(notes, arrays.items()) != expected:
        raise Damaged("its content does not match its checksum")
    return notes, arrays
