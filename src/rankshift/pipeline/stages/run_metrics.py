"""Which of a run's metrics are rankshift's scores, and which stage keeps them up to date."""

import math
from collections.abc import Iterable, Mapping

from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.files import content_hash
from rankshift.stats.metrics import KAPPA, METRICS
from rankshift.stats.yes_no import YES_NO_METRICS


def class_scores(names: Iterable[str]) -> list[str]:
    """TARGET/SPACE/METRIC, which `register` logs."""
    return [name for name in names if _is_score(name, METRICS) and not _is_yes_no(name)]


def asked_scores(names: Iterable[str]) -> list[str]:
    """The scores and thresholds that depend on what the study asks, which `publish` logs."""
    return [name for name in names if _is_yes_no(name) or _is_score(name, [KAPPA])]


def class_scores_hash(metrics: Mapping[str, float]) -> str:
    """Rounded, as some databases round. A NaN is a score that was taken away."""
    names = [name for name in class_scores(metrics) if not math.isnan(metrics[name])]
    return content_hash({name: f"{metrics[name]:z.6f}" for name in names})[:24]


def _is_score(name: str, metrics: Iterable[str]) -> bool:
    return name.count("/") == 2 and name.rpartition("/")[2] in metrics


def _is_yes_no(name: str) -> bool:
    is_threshold = name in (f"threshold/{PER_ITEM}", f"threshold/{PER_GROUP}")
    return is_threshold or (_is_score(name, YES_NO_METRICS) and f"/{PER_ITEM}" in name)
