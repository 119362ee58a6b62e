"""The `rankshift adapt` that follows on another tool."""

from typing import Any

from rankshift.options import OptionModel
from rankshift.tools.adapt.checks import MIN_ANSWERS, MIN_GROUPS
from rankshift.tools.adapt.options import ONE_SIDED
from rankshift.tools.command_line import command_line


def can_adapt(answers: int, groups: int, classes: int) -> bool:
    """Whether `adapt` takes so many answers, from so many patients and of so many classes."""
    return answers >= MIN_ANSWERS and groups >= MIN_GROUPS and classes > 1


def adapt_command(options: OptionModel, metric: str, **inputs: Any) -> str:
    """With what it shares of that tool's `options`, apart from those that mean something else."""
    unshared = {"threshold": None, "prevalence": None, "exit_code": False}
    usable = None if metric in ONE_SIDED else metric
    return command_line("adapt", options, metric=usable, **unshared, **inputs)
