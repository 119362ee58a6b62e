"""Which GPUs the machine has, and why PyTorch can't use one.

Nothing here starts a CUDA context, which would take memory from the workers that share the GPU.
"""

import os
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from rankshift.errors import first_line

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"
SEE_DOCS = "see docs/install.md"


@cache
def is_usable(kind: str) -> bool:
    """Whether PyTorch can work on this kind of device: cuda, mps or cpu."""
    if kind == "cuda":
        return torch.cuda.is_available() and _has_kernels()
    return kind == "cpu" or torch.backends.mps.is_available()


def _has_kernels() -> bool:
    """`is_available` is also true of a GPU for which the build has none."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    capability = torch.cuda.get_device_capability()
    # A binary runs on the later GPUs of its generation, and PTX ("compute") on all later ones.
    return not built or any(
        (int(major), int(minor)) <= capability
        and (code == "compute" or int(major) == capability[0])
        for code, major, minor in built
    )


def why_unusable(kind: str) -> str:
    """For a device that isn't usable: the cause and, on a second line, the fix."""
    return _cuda_fault() if kind == "cuda" else _mps_fault()


def _cuda_fault() -> str:
    pytorch = f"PyTorch {torch.__version__}"
    if not torch.backends.cuda.is_built():
        return (
            f"{pytorch} was built without CUDA\n"
            f"  Install a CUDA build of torch and torchvision ({SEE_DOCS})."
        )
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability()
        return (
            f"{pytorch} has no kernels for compute capability {major}.{minor}\n"
            f"  Install a build of torch that has them ({SEE_DOCS})."
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES='{visible}' hides every GPU\n  Unset that variable."
    reason = "it finds no GPU"
    try:
        torch.cuda.init()  # unlike `is_available`, it gives the reason
    except RuntimeError as error:
        reason = first_line(error).partition(". ")[0]
    return (
        f"{pytorch} can't start CUDA: {reason}\n"
        "  Check the GPU and its driver with nvidia-smi, and install the build of torch that "
        f"suits them ({SEE_DOCS})."
    )


def _mps_fault() -> str:
    if torch.backends.mps.is_built():
        return f"PyTorch {torch.__version__} finds no Apple GPU that it supports\n  Update macOS."
    return (
        f"PyTorch {torch.__version__} was built without MPS\n"
        f"  MPS needs a Mac with Apple silicon, and Python for arm64 ({SEE_DOCS})."
    )


def installed_gpus() -> dict[str, str]:
    """What the machine has, whatever PyTorch says: a description for each kind of device."""
    if platform.system() == "Darwin":
        return {"mps": "Apple silicon"} if platform.machine() == "arm64" else {}
    names = _listed_by_driver() or _listed_on_bus()
    return {"cuda": "; ".join(dict.fromkeys(names))} if names else {}


def _listed_by_driver() -> list[str]:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.replace(", ", ", driver ") for line in listing.stdout.splitlines() if line]


def _listed_on_bus() -> list[str]:
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text().strip() for name in ("vendor", "class"))
            if vendor == NVIDIA_VENDOR and kind.startswith(DISPLAY_CLASS):
                return ["an NVIDIA card that nvidia-smi doesn't list"]
    return []


def describe_hardware() -> dict[str, str]:
    """A line of text for each subject."""
    build = "the CPU only"
    if torch.version.cuda:
        build = f"CUDA {torch.version.cuda}"
    elif torch.version.hip:
        build = f"ROCm {torch.version.hip}"
    elif torch.backends.mps.is_built():
        build = "MPS"
    return {
        "PyTorch": f"built for {build}",
        "GPUs": "; ".join(installed_gpus().values()) or "none from NVIDIA or Apple",
    }
