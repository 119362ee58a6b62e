"""Whether a study's model is good enough, as metrics.json has it: for MLflow and for CI jobs."""

from collections.abc import Mapping
from typing import Any

from rankshift.errors import NotGoodEnough, comma_list

GOOD_ENOUGH, GOOD_ENOUGH_AT = "good_enough", "good_enough_at"  # at all targets, and by target


def good_enough_tags(metrics: Mapping[str, Any]) -> dict[str, str]:
    if GOOD_ENOUGH not in metrics:
        return {}
    by_target = {
        f"{GOOD_ENOUGH}.{name}": status for name, status in metrics[GOOD_ENOUGH_AT].items()
    }
    return {GOOD_ENOUGH: metrics[GOOD_ENOUGH], **by_target}


def check_gate(metrics: Mapping[str, Any]) -> None:
    """For `--exit-code`."""
    if unmet := [f"{s} at {name}" for name, s in metrics[GOOD_ENOUGH_AT].items() if s != "met"]:
        raise NotGoodEnough(
            "the recommended model is not shown to be good enough\n"
            f"  The requirements are {comma_list(unmet)}."
        )
