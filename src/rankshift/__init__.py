"""Which image classifier should I choose, and will that choice hold?"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankshift.errors import InputError, StageError

if TYPE_CHECKING:
    from rankshift.api.results import load_results
    from rankshift.api.study import Study
    from rankshift.tools.adapt.tool import adapt
    from rankshift.tools.apply.tool import apply
    from rankshift.tools.audit.tool import audit
    from rankshift.tools.choose.tool import choose
    from rankshift.tools.compare.tool import compare
    from rankshift.tools.coverage.tool import coverage
    from rankshift.tools.monitor.tool import monitor
    from rankshift.tools.raters.tool import raters

__version__ = "0.3.0"
__all__ = ["InputError", "StageError", "Study", "__version__", "load_results"]
__all__ += ["adapt", "apply", "audit", "choose", "compare", "coverage", "monitor", "raters"]

# Each is a command, a function, and a folder in `tools`.
TOOLS = ("compare", "choose", "adapt", "monitor", "audit", "raters", "coverage")

# Loaded on demand: pandas and SciPy would slow every command's start.
_MODULES = {"Study": "api.study", "load_results": "api.results"}
_MODULES |= {name: f"tools.{name}.tool" for name in (*TOOLS, "apply")}

# Set on import, so that they precede the libraries' first use, in child processes too.
os.environ.update(
    DVC_NO_ANALYTICS="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
)
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")  # MLflow would fetch it from the web


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"rankshift.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'rankshift' has no attribute {name!r}")
