"""One MLflow run per cell: found again when the cell resumes, and logged as it trains."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from mlflow.entities import Dataset, DatasetInput, InputTag, Run, ViewType

from rankshift.errors import RankshiftError
from rankshift.process_settings import delayed_interrupt
from rankshift.progress import warn
from rankshift.tracking.address import sqlite_file
from rankshift.tracking.connection import Connection, client_settings, store_errors
from rankshift.tracking.description import DatasetDescription, RunDescription
from rankshift.training.fit.job import Epoch

DATASET_SOURCE = '{"tags": {}}'
NOW = "now."  # a tag's prefix, before the name of a parameter whose value is outdated
HISTORY_TAGS = ("rankshift.origin", "dvc.experiment")  # who made the run, which stays true


def open_run(store: Connection, cell: RunDescription, checkpoint: str | None = None) -> Run:
    """The run that holds this checkpoint, or else this folder's unfinished one, or a new one."""
    runs = store.runs(f"tags.`rankshift.cell` = '{cell.key}'", ViewType.ALL)
    same_checkpoint = [
        run for run in runs if run.data.tags.get("rankshift.checkpoint") == checkpoint
    ]
    unregistered = [
        run
        for run in runs
        if "rankshift.checkpoint" not in run.data.tags
        and run.info.lifecycle_stage == "active"
        and run.data.tags.get("rankshift.origin") == cell.tags["rankshift.origin"]
    ]
    run = next(iter((same_checkpoint if checkpoint else []) + unregistered), None)
    run = run or store.new_run(cell.name, {**cell.tags, "rankshift.cell": cell.key})
    if run.info.lifecycle_stage != "active":
        store.client.restore_run(run.info.run_id)
    if not run.data.params:  # They are immutable, and a recipe may have been renamed since.
        store.log(run, params=cell.params)
    return run


def log_datasets(store: Connection, run: Run, datasets: Iterable[DatasetDescription]) -> None:
    inputs = [
        DatasetInput(
            Dataset(d.name, d.digest, "code", DATASET_SOURCE, profile=f'{{"num_rows": {d.items}}}'),
            [InputTag("mlflow.data.context", d.context)],
        )
        for d in datasets
    ]
    store.client.log_inputs(run.info.run_id, inputs)


def correct_run(store: Connection, run: Run, cell: RunDescription) -> None:
    """Makes it show `cell`. MLflow can't change a parameter, so a tag gives its new value."""
    shown, params = run.data.params, {name: str(value) for name, value in cell.params.items()}
    tags = {name: value for name, value in cell.tags.items() if name not in HISTORY_TAGS}
    tags |= {NOW + name: value for name, value in params.items() if shown.get(name, value) != value}
    params = {name: value for name, value in params.items() if name not in shown}
    store.log(run, params=params, tags=dict(tags.items() - run.data.tags.items()))
    for name in run.data.tags.keys() - tags.keys():
        if name == "synthetic" or name.startswith(("dataset.", NOW)):
            store.client.delete_tag(run.info.run_id, name)
    inputs = run.inputs.dataset_inputs if run.inputs else []
    listed = {(used.dataset.name, used.dataset.digest) for used in inputs}
    if missing := [d for d in cell.datasets if (d.name, d.digest) not in listed]:
        log_datasets(store, run, missing)


def show_metrics(
    store: Connection, run: Run, metrics: Mapping[str, float], replaced: Collection[str] = ()
) -> None:
    """Logs `metrics`. MLflow can't delete one, so the others of the names `replaced` become NaN."""
    wanted, shown = {**dict.fromkeys(replaced, math.nan), **metrics}, run.data.metrics
    store.log(run, {0: {k: value for k, value in wanted.items() if not _same(shown.get(k), value)}})


def _same(shown: float | None, value: float) -> bool:
    return shown is not None and (shown == value or (math.isnan(shown) and math.isnan(value)))


def logged_epochs(store: Connection, run: Run) -> set[int]:
    return {point.step for point in store.client.get_metric_history(run.info.run_id, "train_loss")}


def end_abandoned(store: Connection, origin: str, is_alive: Callable[[str], bool]) -> int:
    """Ends this folder's runs whose process was killed. Each names the lock that it held.

    Returns the number that are really running.
    """
    running = 0
    condition = f"attributes.status = 'RUNNING' and tags.`rankshift.origin` = '{origin}'"
    for run in store.runs(condition):
        if is_alive(run.data.tags.get("rankshift.lock", "")):
            running += 1
        else:
            store.client.set_terminated(run.info.run_id, "KILLED")
    return running


class LiveRun:
    """Logs during training. It only warns if the store fails: `register` fills the gaps later."""

    def __init__(self, uri: str | None, cell: RunDescription) -> None:
        self.uri, self.cell = uri, cell
        self.store: Connection
        self.run: Run
        self.epochs: set[int] = set()
        self._try(self._start)

    def epoch(self, epoch: Epoch) -> None:
        if epoch.number not in self.epochs:
            self._try(lambda: self.store.log(self.run, {epoch.number: epoch.metrics}))

    def log(self, metrics: Mapping[str, float], tags: Mapping[str, str]) -> None:
        self._try(lambda: self.store.log(self.run, {0: metrics}, tags=tags))

    def finish(self, state: str, objective: float | None) -> None:
        """Logs how a tuning trial ended."""
        self.log({} if objective is None else {"objective": objective}, {"trial_state": state})

    def discard_if_duplicate(self, checkpoint: str) -> None:
        """Deletes this run if another already holds the same cell with this checkpoint hash."""

        def discard() -> None:
            same = f"tags.`rankshift.checkpoint` = '{checkpoint}'"
            if self.store.runs(f"tags.`rankshift.cell` = '{self.cell.key}' and {same}"):
                self.store.client.set_terminated(self.run.info.run_id)
                self.store.client.delete_run(self.run.info.run_id)
                self.uri = None

        self._try(discard)

    def end(self, status: str) -> None:
        self._try(lambda: self.store.client.set_terminated(self.run.info.run_id, status))

    @property
    def run_id(self) -> str | None:
        return self.run.info.run_id if self.uri else None

    def _start(self) -> None:
        assert self.uri is not None
        self.store = Connection(self.uri, self.cell.study)
        self.run = open_run(self.store, self.cell)
        self.store.client.update_run(self.run.info.run_id, status="RUNNING")
        self.epochs = logged_epochs(self.store, self.run)
        log_datasets(self.store, self.run, self.cell.datasets)

    def _try(self, action: Callable[[], object]) -> None:
        if self.uri is None:
            return
        # An interrupted query would keep SQLite locked, and the run could not be ended.
        whole = delayed_interrupt() if sqlite_file(self.uri) else nullcontext()
        try:
            with whole, store_errors(self.uri):
                action()
        except (RankshiftError, OSError) as error:
            warn(f"{self.cell.name} goes on without live logging: {str(error).splitlines()[0]}")
            self.uri = None


@contextmanager
def live_run(uri: str | None, cell: RunDescription) -> Iterator[LiveRun]:
    """Yields the run, and ends it with the block's outcome. With no `uri`, nothing is logged."""
    with client_settings(uri or ""):
        run = LiveRun(uri, cell)
        try:
            yield run
        except BaseException as error:
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.end("FINISHED")
