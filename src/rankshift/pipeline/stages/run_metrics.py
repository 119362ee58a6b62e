"""Which of a run's metrics are rankshift's scores, and which stage keeps them up to date."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from rankshift.analysis.run import score_cells
from rankshift.analysis.tasks.yes_no.views import PER_GROUP, PER_ITEM
from rankshift.config.events import OF_VIDEOS
from rankshift.errors import InputError
from rankshift.files import content_hash
from rankshift.pipeline.scoring import ScoredCell, to_evidence
from rankshift.stats.findings import FINDING_FORMULAS
from rankshift.stats.metrics import KAPPA, METRICS
from rankshift.stats.yes_no import YES_NO_METRICS


def own_scores(cell: ScoredCell) -> dict[str, float]:
    """Those of the cell alone, by name."""
    means = score_cells(to_evidence([cell])).groupby(["target", "space", "metric"])["value"].mean()
    return {"/".join(key): value for key, value in means.items() if math.isfinite(value)}


def threshold_free_scores(cell: ScoredCell) -> dict[str, float]:
    """Of a cell of findings. Alone, its fold may have no finding that can be scored."""
    wanted = [name for name, formula in FINDING_FORMULAS.items() if formula.of_scores]
    with suppress(InputError):
        return {name: value for name, value in own_scores(cell).items() if _is_score(name, wanted)}
    return {}


def class_scores(names: Iterable[str]) -> list[str]:
    """TARGET/SPACE/METRIC, which `register` logs."""
    return [name for name in names if _is_score(name, METRICS) and not _is_yes_no(name)]


def asked_scores(names: Iterable[str]) -> list[str]:
    """The scores and thresholds that depend on what the study asks, which `publish` logs."""
    return [name for name in names if _is_yes_no(name) or _is_score(name, [KAPPA, *OF_VIDEOS])]


def findings_scores(names: Iterable[str]) -> list[str]:
    """Those of a study of findings. All are `publish`'s, as they depend on its thresholds, and on
    which findings all its models share."""
    return [
        n
        for n in names
        if _is_score(n, [*FINDING_FORMULAS, *OF_VIDEOS]) or n.startswith("threshold/")
    ]


def threshold_name(space: str, finding: str) -> str:
    """MLflow takes few signs in a name."""
    return f"threshold/{space}" + ("/" + re.sub(r"[^\w-]", "_", finding[:100]) if finding else "")


def class_scores_hash(metrics: Mapping[str, float]) -> str:
    """Rounded, as some databases round. A NaN is a score that was taken away."""
    names = [name for name in class_scores(metrics) if not math.isnan(metrics[name])]
    return content_hash({name: f"{metrics[name]:z.6f}" for name in names})[:24]


def _is_score(name: str, metrics: Iterable[str]) -> bool:
    return name.count("/") == 2 and name.rpartition("/")[2] in metrics


def _is_yes_no(name: str) -> bool:
    is_threshold = name in (f"threshold/{PER_ITEM}", f"threshold/{PER_GROUP}")
    return is_threshold or (_is_score(name, YES_NO_METRICS) and f"/{PER_ITEM}" in name)
