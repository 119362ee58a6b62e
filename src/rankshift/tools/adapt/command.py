"""The `rankshift adapt` that follows on another tool."""

from typing import Any

from rankshift.config.requirements import Requirements
from rankshift.tools.adapt.checks import MIN_ANSWERS, MIN_GROUPS
from rankshift.tools.adapt.options import ONE_SIDED
from rankshift.tools.choose.scoring import CHOICE_FORMULAS
from rankshift.tools.command_line import command_line


def can_adapt(answers: int, groups: int, classes: int) -> bool:
    """Whether `adapt` takes so many answers, from so many patients and of so many classes."""
    return answers >= MIN_ANSWERS and groups >= MIN_GROUPS and classes > 1


def adapt_command(options: Requirements, metric: str, **inputs: Any) -> str:
    """With what it shares of that tool's `options`, apart from those that it can't take."""
    unshared = {"threshold": None, "prevalence": None, "exit_code": False}
    usable = metric if metric in CHOICE_FORMULAS and metric not in ONE_SIDED else None
    if getattr(options, "has_findings", False):
        usable = None  # Models are compared by their order, but adapted for their decisions.
    required = {
        name: level for name, level in options.good_enough.items() if name in CHOICE_FORMULAS
    }
    return command_line("adapt", options, metric=usable, good_enough=required, **unshared, **inputs)
