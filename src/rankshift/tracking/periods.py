"""A run whose steps are periods of time. Each job adds those that are new."""

from collections.abc import Mapping
from math import isclose

from rankshift.tracking.connection import Connection


def log_periods(
    store: Connection,
    key: str,
    name: str,
    params: Mapping[str, object],
    tags: Mapping[str, str],
    steps: Mapping[int, Mapping[str, float]],
) -> None:
    """`key` is a hash that finds the run again. A value that has changed, as when labels come
    late, is logged once more at its step."""
    if (run := next(iter(store.runs(f"tags.`rankshift.monitor` = '{key}'")), None)) is None:
        run = store.new_run(name, {**tags, "rankshift.monitor": key})
    logged = {
        (metric, point.step): point.value
        for metric in run.data.metrics
        for point in sorted(
            store.client.get_metric_history(run.info.run_id, metric), key=lambda p: p.timestamp
        )
    }
    due = {
        step: {
            metric: value
            for metric, value in values.items()
            if not isclose(logged.get((metric, step), float("nan")), value, rel_tol=1e-6)
        }
        for step, values in steps.items()
    }
    store.log(run, due, params, tags)
    store.client.set_terminated(run.info.run_id, "FINISHED")
