"""What is installed, from the packages' metadata. This imports none of them."""

import platform
import shutil
from importlib import metadata

from rankshift import __version__

PACKAGES = {
    "training": ("torch", "torchvision", "timm", "numpy", "pillow", "av"),
    "studies": ("mlflow", "dvc", "distributed"),
    "extras": ("transformers", "onnx", "onnxscript", "onnxruntime"),
}


def describe_installation() -> dict[str, str]:
    """A line of text for each subject."""
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    lines = {"rankshift": f"{__version__}, on {system}"}
    lines |= {purpose: ", ".join(map(_with_version, names)) for purpose, names in PACKAGES.items()}
    lines["studies"] += ", git" if shutil.which("git") else ", no git"
    return lines


def _with_version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"
