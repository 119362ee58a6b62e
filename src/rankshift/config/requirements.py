"""`--good-enough`: the score that a model must reach, by metric."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from rankshift.config.base import Metric
from rankshift.config.events import FALSE_ALARMS, UPPER_LIMITS, VideoMetric
from rankshift.errors import suggest
from rankshift.options import Flag, OptionModel, as_list, option_model

YesNoMetric = Literal["auroc", "average_precision", "sensitivity", "specificity", "ppv", "npv"]
AnyMetric = Literal[Metric, "quadratic_kappa", "mean_average_precision", YesNoMetric, VideoMetric]
MOST_FALSE_ALARMS = 1e9


def _by_metric(given: Any) -> dict[str, float]:
    """From a mapping, or from texts such as "sensitivity=0.9"."""
    pairs: list[tuple[Any, Any]] = []
    for entry in as_list(given):
        pairs += entry.items() if isinstance(entry, Mapping) else [str(entry).partition("=")[::2]]
    required: dict[str, float] = {}
    for name, value in pairs:
        metric, known = str(name).strip(), (*get_args(AnyMetric), *UPPER_LIMITS)
        if metric not in known:
            raise ValueError(f"has the unknown metric '{metric}'\n  {suggest(metric, known)}")
        if metric in required:
            raise ValueError(f"names {metric} twice\n  Keep one")
        required[metric] = _score(metric, value)
    return required


def _score(metric: str, value: Any) -> float:
    most = MOST_FALSE_ALARMS if metric == FALSE_ALARMS else 1
    try:
        if not isinstance(value, bool) and 0 <= (score := float(value)) <= most:
            return score
    except (TypeError, ValueError):
        pass
    if metric == FALSE_ALARMS:
        raise ValueError(f"has '{value!s:.40}' for {metric}\n  For at most two, write {metric}=2")
    raise ValueError(
        f"needs a score from 0 to 1 for {metric}, and has '{value!s:.40}'\n"
        f"  For 90%, write {metric}=0.9"
    )


@option_model
class Requirements(OptionModel):
    good_enough: Annotated[
        Mapping[str, float],
        BeforeValidator(_by_metric),
        Flag("What a model must reach at each site.", "METRIC=VALUE", many=True),
    ] = Field(default=None, validate_default=True)
