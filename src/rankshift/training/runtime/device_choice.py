"""Which device the user asks for. Importing this does not import torch."""

import os
from contextlib import AbstractContextManager

from rankshift.errors import InputError, suggest
from rankshift.process_settings import temporary_environment

DEVICE_VARIABLE = "RANKSHIFT_DEVICE"  # a variable, so that DVC's stages and workers see it too
DEVICE_NAMES = ("auto", "cpu", "cuda", "mps")


def wanted_device() -> str:
    """One of DEVICE_NAMES."""
    name = os.environ.get(DEVICE_VARIABLE) or "auto"
    if name not in DEVICE_NAMES:
        numbered = name.startswith("cuda:")
        fix = "Set it to cuda, and pick the GPU with CUDA_VISIBLE_DEVICES."
        raise InputError(
            f"{DEVICE_VARIABLE} is '{name}', which is none of {', '.join(DEVICE_NAMES)}\n"
            f"  {fix if numbered else suggest(name.lower(), DEVICE_NAMES)}"
        )
    return name


def using_device(name: str | None) -> AbstractContextManager[None]:
    """Asks for this device during the block, in child processes too. None changes nothing."""
    return temporary_environment({DEVICE_VARIABLE: name} if name else {})
