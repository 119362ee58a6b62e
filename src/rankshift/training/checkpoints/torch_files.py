"""Reading what `torch.save` wrote, as tensors and plain containers only.

Nothing that a file names is imported or called. `torch.load(weights_only=True)` is as strict, but
refuses a whole file for one object beside the weights, or for a pickle protocol other than 2.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

# By the class of a storage. A tensor on an untyped one names its own.
DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ComplexFloatStorage": torch.complex64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "UntypedStorage": torch.uint8,
}


class SkippedObject(dict[Any, Any]):
    """Stands in for any other class or function, and for what it would return."""

    state: Any = None  # for most classes, a dict of the attributes
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, *_: Any) -> None:
        pass

    __call__ = extend


class _TensorUnpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="latin1")  # of Python 2's strings
        self.storages: dict[str, Tensor] = {}  # empty, since their bytes follow the pickle

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if name == "getattr":  # how a nested class is named
            return lambda *_: SkippedObject
        if module.partition(".")[0] != "torch":
            return SkippedObject
        if isinstance(dtype := DTYPES.get(name, vars(torch).get(name)), torch.dtype):
            return dtype
        match name:
            case "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments[:4])
            case "_rebuild_tensor_v3":
                return lambda storage, *rest: _tensor(storage.view(rest[5]), *rest[:3])
            case "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "_rebuild_from_type_v2":  # a tensor with attributes, or of a subclass
                return lambda rebuild, _, arguments, __: rebuild(*arguments)
        return SkippedObject

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] != "storage":
            return SkippedObject  # the legacy format keeps the source of a module's class so
        _, dtype, key, _, length, *view = reference
        if key not in self.storages:
            self.storages[key] = torch.empty(length, dtype=dtype)
        if any(view):
            raise pickle.UnpicklingError("a view of a storage")
        return self.storages[key]


def _tensor(storage: Tensor, offset: int, shape: list[int], strides: list[int]) -> Tensor:
    return storage.as_strided(shape, strides, offset)


def read_torch_file(path: Path) -> Any:
    """The content of a zip archive or of the legacy format. A faulty file may raise anything."""
    with path.open("rb") as stream:
        is_archive = stream.read(2) == b"PK"
        stream.seek(0)
        return _read_archive(zipfile.ZipFile(stream)) if is_archive else _read_legacy(stream)


def _read_archive(archive: zipfile.ZipFile) -> Any:
    names = archive.namelist()
    root = names[0].partition("/")[0]
    if f"{root}/byteorder" in names and archive.read(f"{root}/byteorder") != b"little":
        raise pickle.UnpicklingError("big-endian numbers")
    unpickler = _TensorUnpickler(archive.open(f"{root}/data.pkl"))
    content = unpickler.load()
    for key, storage in unpickler.storages.items():
        _fill(storage, archive.open(f"{root}/data/{key}"))
    return content


def _read_legacy(stream: IO[bytes]) -> Any:
    for _ in ("magic number", "version", "system"):
        _TensorUnpickler(stream).load()
    unpickler = _TensorUnpickler(stream)
    content = unpickler.load()
    for key in _TensorUnpickler(stream).load():
        stream.read(8)  # its length, once more
        _fill(unpickler.storages.pop(key), stream)
    if unpickler.storages:
        raise EOFError
    return content


def _fill(storage: Tensor, stream: Any) -> None:
    if storage.nbytes and stream.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
        raise EOFError
