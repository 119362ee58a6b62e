"""Making a run show what its study says now, though MLflow's API can only add to a run.

In a database that rankshift opens itself, the rows are changed, so that runs and versions keep
their addresses. Behind a server they can only be marked.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from mlflow.entities import Run
from mlflow.store.tracking.dbmodels import models as tables
from sqlalchemy import Executable, NullPool, create_engine, delete, select

from rankshift.tracking.connection import Connection
from rankshift.tracking.description import DatasetDescription, RunDescription
from rankshift.tracking.runs import DATASET_SOURCE, log_datasets

NOW = "now."  # on a server, before the name of a parameter whose value is outdated
HISTORY_TAGS = ("rankshift.origin", "dvc.experiment")  # who made the run, which stays true


def correct_run(store: Connection, run: Run, cell: RunDescription) -> None:
    """Brings its parameters, tags and datasets in line with `cell`. What users added stays."""
    shown, run_id = run.data.params, run.info.run_id
    params = {name: str(value) for name, value in cell.params.items()}
    outdated = {name: value for name, value in params.items() if shown.get(name, value) != value}
    tags = {name: value for name, value in cell.tags.items() if name not in HISTORY_TAGS}
    if store.is_server:
        tags |= {NOW + name: value for name, value in outdated.items()}
    elif outdated:
        rows = tables.SqlParam
        _execute(store, [delete(rows).where(rows.run_uuid == run_id, rows.key.in_(outdated))])
        shown = {name: value for name, value in shown.items() if name not in outdated}
    params = {name: value for name, value in params.items() if name not in shown}
    store.log(run, params=params, tags=dict(tags.items() - run.data.tags.items()))
    for name in run.data.tags.keys() - tags.keys():
        if name == "synthetic" or name.startswith(("dataset.", NOW)):
            store.client.delete_tag(run_id, name)
    _correct_datasets(store, run, cell.datasets)


def show_metrics(
    store: Connection, run: Run, metrics: Mapping[str, float], replaced: Collection[str]
) -> None:
    """Logs `metrics`, and takes away the others of the names `replaced`: on a server, by NaN."""
    shown = run.data.metrics
    changed = {name: value for name, value in metrics.items() if not _same(shown.get(name), value)}
    outdated = [name for name in replaced if name not in metrics]
    if store.is_server:
        changed |= {name: math.nan for name in outdated if not math.isnan(shown[name])}
    elif gone := [*outdated, *(changed.keys() & shown.keys())]:
        statements = [
            delete(rows).where(rows.run_uuid == run.info.run_id, rows.key.in_(gone))
            for rows in (tables.SqlMetric, tables.SqlLatestMetric)
        ]
        _execute(store, statements)
    store.log(run, {0: changed})


def _same(shown: float | None, value: float) -> bool:
    return shown is not None and (shown == value or (math.isnan(shown) and math.isnan(value)))


def _correct_datasets(
    store: Connection, run: Run, datasets: Collection[DatasetDescription]
) -> None:
    inputs = [used.dataset for used in run.inputs.dataset_inputs] if run.inputs else []
    shown = {(d.name, d.digest) for d in inputs if d.source == DATASET_SOURCE}
    outdated = shown - {(d.name, d.digest) for d in datasets}
    if outdated and not store.is_server:
        _execute(store, (s for name, digest in outdated for s in _unlink(run, name, digest)))
    if missing := [d for d in datasets if (d.name, d.digest) not in shown]:
        log_datasets(store, run, missing)


def _unlink(run: Run, name: str, digest: str) -> list[Executable]:
    datasets, inputs, tags = tables.SqlDataset, tables.SqlInput, tables.SqlInputTag
    dataset: Any = select(datasets.dataset_uuid).filter_by(name=name, digest=digest)
    link = (inputs.destination_id == run.info.run_id, inputs.source_id.in_(dataset))
    return [
        delete(tags).where(tags.input_uuid.in_(select(inputs.input_uuid).where(*link))),
        delete(inputs).where(*link),
    ]


def _execute(store: Connection, statements: Iterable[Executable]) -> None:
    with create_engine(store.uri, poolclass=NullPool).begin() as database:
        for statement in statements:
            database.execute(statement)
