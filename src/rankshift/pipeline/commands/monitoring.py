"""`monitor` in a study: the periods become the steps of an MLflow run per model."""

import re
from collections import defaultdict

import pandas as pd

from rankshift.config.params import load_params
from rankshift.errors import Faults, RankshiftError
from rankshift.files import content_hash
from rankshift.pipeline.provenance import common_tags
from rankshift.pipeline.workspace import Workspace
from rankshift.progress import say, warn
from rankshift.stats.monitoring.alarm import CHANGED, TOO_FEW
from rankshift.tools.monitor.results import Monitoring
from rankshift.tracking.address import tracking_uri
from rankshift.tracking.connection import connect
from rankshift.tracking.periods import log_periods


def track(found: Monitoring, workspace: Workspace) -> None:
    """A failing store only warns, so that it can't hide an alarm's exit status."""
    try:
        study = load_params(workspace.root, Faults()).settings.study
        with connect(tracking_uri(workspace.home), study.name) as store:
            for row in found.references.itertuples():
                periods = found.periods[found.periods["model"] == row.model]
                params = {"reference": row.key, "first_period": periods["period"].iloc[0]}
                params |= {n: getattr(found, n) for n in ("every", "horizon", "false_alarms")}
                params |= {"min_groups": found.min_groups, "subgroups": ", ".join(found.watched)}
                tags = common_tags(study.synthetic or found.synthetic, workspace)
                is_standing = row.model in set(found.standing["model"])
                tags |= {"kind": "monitor", "alarm": "standing" if is_standing else "none"}
                tags["last_period"] = periods["period"].iloc[-1]
                key, name = content_hash([row.model, params])[:24], f"monitor {row.model}"
                log_periods(store, key, name, params, tags, _steps(found, row.model, periods))
        say(f"Logged the periods to the MLflow experiment {study.name}")
    except (RankshiftError, OSError) as error:
        warn(f"The periods are not logged to MLflow: {str(error).splitlines()[0]}")


def _steps(found: Monitoring, model: str, periods: pd.DataFrame) -> dict[int, dict[str, float]]:
    """The first period is step 1."""
    by_period: dict[str, dict[str, float]] = defaultdict(dict)
    for row in periods.itertuples():
        by_period[row.period] = {"items": row.items, "groups": row.groups}
        if row.status != TOO_FEW:
            by_period[row.period] |= {"evidence": row.evidence, "changed": row.status == CHANGED}
    for row in found.signs[found.signs["model"] == model].itertuples():
        by_period[row.period][_metric_name("signs", row.sign, row.label)] = row.value
    for row in found.scores[found.scores["model"] == model].itertuples():
        by_period[row.period][f"scores/{row.metric}"] = row.value
    return {
        step: {name: float(value) for name, value in by_period[period].items() if pd.notna(value)}
        for step, period in enumerate(periods["period"], 1)
    }


def _metric_name(*parts: str) -> str:
    """MLflow takes few characters. A class whose name loses some gets a hash, to stay unique."""

    def safe(part: str) -> str:
        kept = re.sub(r"[^\w -]", "_", part, flags=re.ASCII)[:100]
        return part if kept == part else f"{kept}-{content_hash(part)[:6]}"

    return "/".join(map(safe, filter(None, parts)))
