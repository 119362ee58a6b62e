"""Which image classifier should I choose, and will that choice hold?"""

import os
from importlib import import_module
from typing import Any

from rankshift.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__", "compare"]

# Set on import, so that they precede the libraries' first use, in child processes too.
os.environ.update(
    DVC_NO_ANALYTICS="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # MLflow would fetch it from the web


def __getattr__(name: str) -> Any:
    # Loaded on demand: pandas and SciPy would slow every command's start.
    if name == "compare":
        return import_module("rankshift.comparison.api").compare
    raise AttributeError(f"module 'rankshift' has no attribute {name!r}")
