"""Optional dependencies. Importing this does not import them."""

from importlib.util import find_spec
from typing import Literal

from rankshift.errors import InputError
from rankshift.installation import install_command

EXTRAS = {
    "huggingface": ("an `hf:` backbone", ("transformers",)),
    "onnx": ("writing an ONNX file", ("onnx", "onnxscript", "onnxruntime")),
}


def require_extra(extra: Literal["huggingface", "onnx"]) -> None:
    """Raises InputError, with the install command, unless the extra's packages are installed."""
    purpose, packages = EXTRAS[extra]
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"{purpose} needs the package {missing[0]}, which is not installed\n"
            f"  Run: {install_command(extra)}"
        )
